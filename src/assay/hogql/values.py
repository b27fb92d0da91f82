"""A resolved expression: its ClickHouse SQL, and what is known about its type."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from enum import Enum

from assay.hogql.sources import Narrowing, Source
from assay.syntax.nodes import Constant
from assay.syntax.quoting import quoted


class QueryFault(Exception):
    """A fault in the query. Whoever knows the node adds the place."""

    def __init__(self, message: str, suggestion: str | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.suggestion = suggestion


class ValueKind(Enum):
    TEXT = "text"
    NUMBER = "number"
    BOOL = "bool"
    TIME = "time"
    DATE = "date"
    UUID = "uuid"
    ARRAY = "array"
    MAP = "map"
    INTERVAL = "interval"
    DURATION = "duration"
    """An interval counted in hours or less, which turns a date into a time."""
    JSON = "json"
    """Text read from JSON. It takes paths, and becomes a number or a boolean where it meets one."""
    PROPERTIES = "properties"
    """A JSON object whose known keys have types."""
    NULL = "null"
    UNSET = "unset"
    """An end of the date range that the request left open."""
    ANY = "any"


TEXTUAL = (ValueKind.TEXT, ValueKind.JSON, ValueKind.PROPERTIES)

Origin = tuple[Narrowing, str]
"""A column: the reading of a table that it belongs to, and its name."""
Reading = Callable[[Source], str]
"""Gives the SQL of one value for whichever stored table holds the row."""
Reader = Callable[[Reading, str], str]
"""Takes a reading and the user's name for it, and gives SQL that stands for it in the query."""


@dataclass(frozen=True, slots=True)
class Value:
    sql: str
    kind: ValueKind = ValueKind.ANY
    nullable: bool = True
    constant: Constant | None = None
    items: tuple[Value, ...] | None = None
    """The members of an array or tuple that was written out."""
    stored: Value | None = None
    """A cheaper form, which indexes understand: text with '' for null, a time in UTC, a list as an array."""
    stored_is_partial: bool = False
    """The stored form answers some questions, but the value cannot be computed from it."""
    reader: Reader | None = None
    """On `properties`: reads single properties from the table, without building the whole object."""
    origin: Origin | None = None
    """On a table's own column: which one it is."""
    admits: Mapping[Origin, frozenset[str]] = field(default_factory=dict)
    """On a condition: the only texts in these columns that can satisfy it."""
    blank_is_null: bool = False
    """Empty text was stored as null, so comparing it with '' asks whether it is missing."""
    padded: bool = False
    """A column of an outer join, which holds its type's default where the join found no row."""

    @property
    def text(self) -> str | None:
        """The value of a string constant."""
        value = self.constant and self.constant.value
        return value if isinstance(value, str) else None

    @property
    def integer(self) -> int | None:
        value = self.constant and self.constant.value
        return value if type(value) is int else None


def quote(text: str) -> str:
    """A string literal. This is the only way in which a user's text enters the printed SQL."""
    try:
        text.encode()
    except UnicodeEncodeError:
        raise QueryFault("This text holds half of a surrogate pair") from None
    return quoted(text)


def constant(value: bool | float | str | None) -> Value:
    if value is None:
        sql = "NULL"
        kind = ValueKind.NULL
    elif isinstance(value, str):
        sql = quote(value)
        kind = ValueKind.TEXT
    else:
        sql = repr(value).lower()
        kind = ValueKind.BOOL if isinstance(value, bool) else ValueKind.NUMBER
    return Value(sql, kind, value is None, Constant(value))


def comma_separated(values: Iterable[Value]) -> str:
    return ", ".join(value.sql for value in values)


def call(
    name: str, *arguments: Value, kind: ValueKind = ValueKind.ANY, nullable: bool | None = None
) -> Value:
    """Like most of ClickHouse's functions, a call is null by default where an argument is."""
    if nullable is None:
        nullable = any(argument.nullable for argument in arguments)
    return Value(f"{name}({comma_separated(arguments)})", kind, nullable)


def common_kind(values: Iterable[Value]) -> ValueKind:
    kinds = {value.kind for value in values} - {ValueKind.NULL}
    if len(kinds) == 1:
        return kinds.pop()
    if kinds and kinds <= set(TEXTUAL):
        return ValueKind.JSON
    return ValueKind.NUMBER if kinds == {ValueKind.NUMBER, ValueKind.BOOL} else ValueKind.ANY
