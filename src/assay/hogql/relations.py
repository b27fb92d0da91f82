"""What a FROM clause reads. Each prints last, as a subquery of only the values that the query asked for."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from assay.hogql.compilation import Compilation
from assay.hogql.conversions import in_zone
from assay.hogql.properties import read_property
from assay.hogql.sources import Narrowing
from assay.hogql.tables import QueryTable
from assay.hogql.values import Reader, Reading, Value, ValueKind, common_kind


class Relation(ABC):
    names: Sequence[str]
    """Its columns. A subquery may repeat a name."""

    @abstractmethod
    def column(self, position: int) -> Value: ...

    @abstractmethod
    def sql(self) -> str: ...


class TableRead(Relation):
    """The project's rows are chosen inside the subquery, so no join or condition can reach past them."""

    def __init__(self, table: QueryTable, compilation: Compilation) -> None:
        self.names = [column.name for column in table.columns]
        self.narrowing = Narrowing()
        self._table = table
        self._compilation = compilation
        self._selected: dict[tuple[str, ...], str] = {}

    def read(self, reading: Reading, label: str) -> str:
        per_source = tuple(map(reading, self._table.sources))
        if per_source not in self._selected:
            self._selected[per_source] = self._compilation.new_name(label)
        return self._selected[per_source]

    def column(self, position: int) -> Value:
        column = self._table.columns[position]
        properties = Value("", ValueKind.PROPERTIES, False, reader=self.read)
        if column.kind is ValueKind.PROPERTIES:
            return properties
        if column.property:
            return read_property(properties, column.property, self._compilation)
        sql = self.read(lambda source: source.columns[column.name], column.name)
        value = Value(sql, column.kind, column.nullable, origin=(self.narrowing, column.name))
        return in_zone(value, self._compilation.zone) if column.kind is ValueKind.TIME else value

    def sql(self, first_rows: str = "") -> str:
        """`first_rows` holds clauses that pick rows from each source, before the sources are combined."""
        # If no source can match, the first is read all the same, to give the columns their types.
        selects = map(self._select, self._matching_sources() or [0])
        return " UNION ALL ".join(
            f"SELECT * FROM ({each}) {first_rows}" if first_rows else each for each in selects
        )

    @property
    def is_union(self) -> bool:
        return len(self._matching_sources()) > 1

    def _matching_sources(self) -> list[int]:
        wanted = self.narrowing.wanted
        return [index for index, source in enumerate(self._table.sources) if source.may_match(wanted)]

    def _select(self, index: int) -> str:
        values = ", ".join(f"{per_source[index]} AS {name}" for per_source, name in self._selected.items())
        return f"SELECT {values or 1} FROM {self._table.sources[index].rows()}"


class BareTable(TableRead):
    """A table that someone else's SQL reads: values are written in place, over its stored columns."""

    def read(self, reading: Reading, label: str) -> str:
        return reading(self._table.sources[0])


@dataclass(eq=False)
class OutputColumn:
    label: str
    name: str
    value: Value


@dataclass(eq=False)
class SelectRelation(Relation):
    """One resolved SELECT. An outer query may add hidden columns to it, to read a property or an index."""

    compilation: Compilation
    outputs: list[OutputColumn]
    distinct: bool
    tables: Sequence[tuple[str, Relation, str]]
    """Each relation, between the SQL that goes before it and after it."""
    clauses: str = ""
    """From WHERE to LIMIT BY."""
    aggregates: bool = False
    only_filters: bool = False
    """No row depends on another, so an outer condition may leave rows out beforehand."""
    only_sorts_by: str = ""
    """Its ORDER BY, if it does no more than filter one table and sort by plain columns."""
    count: int | None = None
    offset: int = 0
    with_ties: bool = False
    _hidden: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.names = [output.label for output in self.outputs]

    def expose(self, sql: str, label: str) -> str:
        if sql not in self._hidden:
            self._hidden[sql] = self.compilation.new_name(label)
        return self._hidden[sql]

    def column(self, position: int) -> Value:
        output = self.outputs[position]
        inner = output.value
        origin = inner.origin if self.only_filters else None
        value = Value(output.name, inner.kind, inner.nullable, origin=origin)
        value = replace(value, blank_is_null=inner.blank_is_null, padded=inner.padded)
        if inner.stored:
            stored = Value(
                self.expose(inner.stored.sql, output.label), inner.stored.kind, inner.stored.nullable
            )
            # The outer query may group by the stored form, and this name is no function of it.
            value = replace(value, stored=stored, stored_is_partial=True)
        if inner.reader and not self.aggregates:
            value = replace(value, reader=self._through(inner.reader))
        return value

    def _through(self, reader: Reader) -> Reader:
        return lambda reading, label: self.expose(reader(reading, label), label)

    def sql(self) -> str:
        columns = [f"{output.value.sql} AS {output.name}" for output in self.outputs]
        columns += [f"{sql} AS {name}" for sql, name in self._hidden.items()]
        parts = ["SELECT DISTINCT" if self.distinct else "SELECT", ", ".join(columns)]
        parts += [*self._rows(), self._limit()]
        sql = " ".join(filter(None, parts))
        self.compilation.spend(sql)
        return sql

    def _rows(self) -> list[str]:
        if self.only_sorts_by and self.count is not None and not self.with_ties:
            [(_, table, alias)] = self.tables
            if isinstance(table, TableRead) and table.is_union:
                # ClickHouse reads large columns for only the first rows of a table, but not of a union.
                first_rows = table.sql(f"{self.clauses} LIMIT {self.count + self.offset}")
                return [f"FROM ({first_rows}) {alias}", self.only_sorts_by]
        return [*(f"{before} ({table.sql()}) {after}" for before, table, after in self.tables), self.clauses]

    def _limit(self) -> str:
        offset = f"OFFSET {self.offset}" if self.offset else ""
        if self.count is None:
            return offset
        return f"LIMIT {self.count} {offset} {'WITH TIES' if self.with_ties else ''}".rstrip()


class CombinedRelation(Relation):
    """UNION, INTERSECT and EXCEPT. The first query names the columns."""

    def __init__(self, parts: Sequence["QueryRelation"], operators: Sequence[str]) -> None:
        self.parts = parts
        self.operators = operators
        self.names = parts[0].names
        self.outputs: list[OutputColumn] = []
        for across in zip(*(part.outputs for part in parts), strict=True):
            values = [output.value for output in across]
            value = Value(across[0].name, common_kind(values), any(value.nullable for value in values))
            self.outputs.append(replace(across[0], value=value))

    def column(self, position: int) -> Value:
        return self.outputs[position].value

    def sql(self) -> str:
        operators = ("", *self.operators)
        return " ".join(f"{word} ({part.sql()})" for word, part in zip(operators, self.parts, strict=True))


QueryRelation = SelectRelation | CombinedRelation
