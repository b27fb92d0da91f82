"""The catalogue: the tables that a query may read, and how each maps to what is stored."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from assay.hogql.values import ValueKind, quote


@dataclass(frozen=True)
class TableColumn:
    name: str
    kind: ValueKind
    description: str
    nullable: bool = False
    property: str | None = None
    """The column is another name for this property."""


@dataclass(frozen=True)
class PropertyType:
    kind: ValueKind
    blank_is_null: bool = False
    """Tables give this text with '' for missing, so that an index can serve it."""
    shortcut: ValueKind | None = None
    """Tables have a cheaper, partial form: whether it is true (BOOL), its members (ARRAY), or
    indexed text that equals it wherever it is set (TEXT)."""


@dataclass(frozen=True)
class Source:
    """Stored rows. All values are ClickHouse SQL over that table."""

    rows: Callable[[], str] = str
    """What follows FROM, with the condition that confines it to the project. Called only if it is read."""
    columns: Mapping[str, str] = field(default_factory=dict)
    properties: str = "'{}'"
    """A JSON object of the properties that are not in `members`."""
    members: Mapping[str, str] = field(default_factory=dict)
    """The properties that are stored apart, each as JSON text or null."""
    typed: Mapping[str, str] = field(default_factory=dict)
    """Properties that can be read in their type, without parsing JSON."""
    shortcuts: Mapping[str, str] = field(default_factory=dict)
    holds: Mapping[str, Callable[[str], bool]] = field(default_factory=dict)
    """For some columns: whether a value can occur here. A query that wants no such value skips it."""
    only_when_named: bool = False
    """It is read only if the query names an event that it holds."""

    def may_match(self, wanted: Mapping[str, frozenset[str]]) -> bool:
        if self.only_when_named and "event" not in wanted:
            return False
        return all(
            any(map(holds, wanted[column])) for column, holds in self.holds.items() if column in wanted
        )

    def object_with(self, key: str) -> str:
        """The cheapest JSON object that holds this property."""
        if key not in self.members:
            return self.properties
        return f"ifNull(concat('{{', {_member(key, self.members[key])}, '}}'), '{{}}')"

    def whole_object(self) -> str:
        if not self.members:
            return self.properties
        rest = f"nullIf(substring({self.properties}, 2, length({self.properties}) - 2), '')"
        members = ", ".join(_member(key, json) for key, json in self.members.items())
        return f"concat('{{', arrayStringConcat([{rest}, {members}], ','), '}}')"


def _member(key: str, json: str) -> str:
    name = quote(f'"{key}":')
    return f"concat({name}, {json})"


@dataclass(frozen=True)
class QueryTable:
    name: str
    description: str
    columns: Sequence[TableColumn]
    sources: Sequence[Source]
    other_names: Sequence[str] = ()


@dataclass(frozen=True)
class Catalogue:
    tables: Sequence[QueryTable]
    property_types: Mapping[str, PropertyType]
    advice: Mapping[str, str] = field(default_factory=dict)
    """What to say about tables and columns that users expect, but which do not exist."""
    stand_ins: Mapping[str, str] = field(default_factory=dict)
    """For a column that does not exist, the one that is read in its place."""

    def by_name(self) -> dict[str, QueryTable]:
        return {name: table for table in self.tables for name in (table.name, *table.other_names)}
