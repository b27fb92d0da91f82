"""The names that one SELECT can see."""

from dataclasses import dataclass, field, replace

from assay.hogql.compilation import Compilation
from assay.hogql.relations import Relation
from assay.hogql.values import QueryFault, Value
from assay.syntax import query_nodes as sql
from assay.syntax.errors import did_you_mean

_RESERVED_ALIASES = ("team_id", "true", "false", "null")


@dataclass(eq=False)
class Defined:
    """A definition of a WITH clause, which is resolved anew at each use."""

    definition: sql.WithItem
    earlier: "Definitions"
    used: bool = False


Definitions = dict[str, Defined]


@dataclass(frozen=True)
class Alias:
    value: Value
    aggregates: bool = False


@dataclass
class NameScope:
    compilation: Compilation
    definitions: Definitions = field(default_factory=dict)
    tables: dict[str, Relation] = field(default_factory=dict)
    """By alias, or else by name."""
    merged: set[tuple[Relation, str]] = field(default_factory=set)
    """Columns that USING has merged into their namesakes."""
    optional: set[Relation] = field(default_factory=set)
    """The tables in which an outer join may find no row."""
    aliases: dict[str, Alias] = field(default_factory=dict)
    windows: dict[str, sql.Window] = field(default_factory=dict)

    def __contains__(self, name: object) -> bool:
        return (
            name in self.tables
            or name in self.aliases
            or any(name in each.names for each in self.tables.values())
        )

    def add_table(self, name: str, relation: Relation, join: str) -> None:
        if name in self.tables:
            raise QueryFault(f"Two tables are called `{name}`", "Give each its own alias with AS.")
        if "RIGHT" in join or "FULL" in join:
            self.optional.update(self.tables.values())
        if "LEFT" in join or "FULL" in join:
            self.optional.add(relation)
        self.tables[name] = relation

    def add_alias(self, name: str, alias: Alias) -> None:
        if name.lower() in _RESERVED_ALIASES:
            raise QueryFault(f"`{name}` cannot be an alias")
        if self.aliases.setdefault(name, alias).value.sql != alias.value.sql:
            raise QueryFault(f"The alias `{name}` is defined twice")

    def holders(self, column: str) -> dict[str, Relation]:
        return {
            name: table
            for name, table in self.tables.items()
            if column in table.names and (table, column) not in self.merged
        }

    def column(self, name: str) -> Value:
        holders = self.holders(name) or self.holders(self._stand_in(name))
        if len(holders) > 1:
            spellings = " or ".join(f"`{table}.{name}`" for table in holders)
            raise QueryFault(f"More than one table has a column `{name}`", f"Write {spellings}.")
        if not holders:
            raise QueryFault(f"There is no column `{name}`", self._advice(name))
        return self.column_of(next(iter(holders)), name)

    def column_of(self, table: str, name: str) -> Value:
        relation = self.tables[table]
        held = name if name in relation.names else self._stand_in(name)
        if held not in relation.names:
            advice = self.compilation.catalogue.advice.get(name) or did_you_mean(name, relation.names)
            raise QueryFault(f"`{table}` has no column `{name}`", advice)
        return self._read(relation, relation.names.index(held))

    def _stand_in(self, name: str) -> str:
        return self.compilation.catalogue.stand_ins.get(name, name)

    def _read(self, relation: Relation, position: int) -> Value:
        value = relation.column(position)
        return replace(value, padded=True) if relation in self.optional else value

    def _advice(self, name: str) -> str | None:
        catalogue = self.compilation.catalogue
        columns = list(dict.fromkeys(column for table in self.tables.values() for column in table.names))
        if name in catalogue.advice:
            return catalogue.advice[name]
        if "properties" in columns:
            if name.startswith("$"):
                return f"Did you mean `properties.{name}`? Text goes in single quotes."
            if f"$ai_{name}" in catalogue.property_types:
                return f"Did you mean `properties.$ai_{name}`?"
        if any(name in outer for outer in self.compilation.open_scopes[:-1]):
            return "A subquery cannot read from the query around it. Use a JOIN, or `x IN (SELECT ...)`."
        known = did_you_mean(name, [*columns, *self.aliases, *self.tables, *self.definitions])
        listed = f"The columns are {', '.join(columns[:30])}. " if columns else ""
        return known or f"{listed}Text goes in single quotes."

    def star(self, table: str | None) -> list[tuple[str, Value]]:
        if table is not None and table not in self.tables:
            raise QueryFault(f"There is no table `{table}` here", did_you_mean(table, self.tables))
        if not self.tables:
            raise QueryFault("`*` needs a FROM clause")
        relations = self.tables.values() if table is None else [self.tables[table]]
        columns = []
        for relation in relations:
            for position, name in enumerate(relation.names):
                # A bare `*` shows a column of USING once, and `table.*` shows all that the table has.
                if table is not None or (relation, name) not in self.merged:
                    columns.append((name, self._read(relation, position)))
        return columns
