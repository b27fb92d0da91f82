"""The stored rows behind a table, and which of them one reading of that table can leave out."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from assay.syntax.quoting import quoted


class Narrowing:
    """What a query's conditions have shown about the rows that it keeps from one reading of a table."""

    def __init__(self) -> None:
        self.wanted: dict[str, frozenset[str]] = {}
        """For some columns, the only texts that a kept row can have there."""

    def keep_only(self, column: str, texts: frozenset[str]) -> None:
        self.wanted[column] = texts & self.wanted.get(column, texts)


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
    name = quoted(f'"{key}":')
    return f"concat({name}, {json})"
