"""The catalogue: the tables that a query may read, and how each maps to what is stored."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from assay.hogql.sources import Source
from assay.hogql.values import ValueKind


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
