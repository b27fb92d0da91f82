"""Resolves queries, clause by clause."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import combinations

from assay.hogql import comparisons
from assay.hogql.column_names import column_name
from assay.hogql.compilation import Compilation
from assay.hogql.conversions import stored_list
from assay.hogql.engine_errors import READ_AS_ARRAY
from assay.hogql.expressions import Resolver
from assay.hogql.properties import whole
from assay.hogql.relations import (
    CombinedRelation,
    OutputColumn,
    QueryRelation,
    Relation,
    SelectRelation,
    TableRead,
)
from assay.hogql.scope import Alias, Defined, Definitions, NameScope
from assay.hogql.sources import Narrowing, Source
from assay.hogql.tables import QueryTable, TableColumn
from assay.hogql.values import TEXTUAL, QueryFault, Value, ValueKind, comma_separated
from assay.syntax import nodes
from assay.syntax import query_nodes as sql
from assay.syntax.errors import did_you_mean
from assay.syntax.nodes import Expr

_MAX_SUBTOTAL_KEYS = 8


def resolve_query(compilation: Compilation, query: sql.Query, definitions: Definitions) -> QueryRelation:
    with compilation.blaming(query):
        compilation.spend("")
        if isinstance(query, sql.Select):
            return _Select(compilation, query, definitions).resolve()
        if isinstance(query, sql.With):
            return _with(compilation, query, definitions)
        parts = [resolve_query(compilation, part, definitions) for part in query.queries]
        if len(widths := {len(part.outputs) for part in parts}) > 1:
            counts = " and ".join(map(str, sorted(widths)))
            raise QueryFault(
                f"The queries of a {query.operators[0]} have {counts} columns, but need as many each"
            )
        return CombinedRelation(parts, query.operators)


def _with(compilation: Compilation, query: sql.With, definitions: Definitions) -> QueryRelation:
    own: Definitions = {}
    for definition in query.definitions:
        with compilation.blaming(definition):
            if definition.name in own:
                raise QueryFault(f"`{definition.name}` is defined twice")
            compilation.spend("".join(own))
        compilation.with_names.add(definition.name)
        own[definition.name] = Defined(definition, definitions | own)
    relation = resolve_query(compilation, query.query, definitions | own)
    for defined in reversed(own.values()):
        if not defined.used and not isinstance(defined.definition.value, Expr):
            resolve_query(compilation, defined.definition.value, defined.earlier)  # for its errors
    return relation


@dataclass
class _Joined:
    node: sql.From
    relation: Relation
    conditions: list[Value] = field(default_factory=list)
    array_joins: list[str] = field(default_factory=list)


class _Select:
    def __init__(self, compilation: Compilation, node: sql.Select, definitions: Definitions) -> None:
        self._compilation = compilation
        self._node = node
        self._scope = NameScope(compilation, definitions, windows=dict(node.windows))
        self._resolver = Resolver(self._scope, partial(resolve_query, compilation))
        self._joined: list[_Joined] = []
        self._outputs: list[OutputColumn] = []
        self._per_row_outputs: list[Value] = []

    def resolve(self) -> SelectRelation:
        self._compilation.open_scopes.append(self._scope)
        for source in self._node.sources:
            with self._compilation.blaming(source):
                if isinstance(source, sql.From):
                    self._add_table(source)
                else:
                    self._add_array_join(source)
        for column in self._node.columns:
            with self._compilation.blaming(column):
                self._add_column(column)
        relation = self._with_clauses()
        self._compilation.open_scopes.pop()
        return relation

    def _with_clauses(self) -> SelectRelation:
        node = self._node
        resolver = self._resolver
        tables = [self._print_table(table) for table in self._joined]
        clauses = [self._where()]
        if node.grouping:
            clauses.append(self._group_by(node.grouping))
        if node.having:
            clauses.append(f"HAVING {resolver.condition(node.having).sql}")
        if node.qualify:
            clauses.append(f"QUALIFY {resolver.condition(node.qualify).sql}")
        order_by = resolver.order_by(node.order_by, self._key)
        clauses.append(order_by)
        if node.limit_by:
            clauses.append(self._limit_by(node.limit_by))
        is_limited = bool(node.limit_by) or node.limit != sql.Limit()
        aggregates = bool(node.grouping or resolver.aggregates)
        return SelectRelation(
            self._compilation,
            self._outputs,
            node.distinct,
            tables,
            " ".join(filter(None, clauses)),
            aggregates=aggregates,
            only_filters=not (aggregates or len(tables) > 1 or is_limited),
            only_sorts_by=order_by if self._only_sorts() and not aggregates else "",
            count=self._whole_number(node.limit.count),
            offset=self._whole_number(node.limit.offset) or 0,
            with_ties=node.limit.with_ties,
        )

    def _only_sorts(self) -> bool:
        node = self._node
        if node.distinct or node.having or node.limit_by or len(node.sources) != 1 or self._resolver.unfolds:
            return False
        keys = (comparisons.instant_as_stored(self._key(each.key)) for each in node.order_by)
        return not any(each.fill for each in node.order_by) and all(key.origin for key in keys)

    def _add_table(self, node: sql.From) -> None:
        table = node.table
        if isinstance(table, sql.TableName):
            name = table.name.rpartition(".")[2]
            relation = self._named(table)
        else:
            name = f"subquery {len(self._joined) + 1}"
            relation = resolve_query(self._compilation, table, self._scope.definitions)
        name = node.alias or name
        lefts = [self._scope.column(column) for column in node.using]
        holders = [next(iter(self._scope.holders(column).values())) for column in node.using]
        self._scope.add_table(name, relation, node.join)
        added = _Joined(node, relation)
        self._joined.append(added)
        for column, left, holder in zip(node.using, lefts, holders, strict=True):
            if "FULL" in node.join:
                raise QueryFault("A FULL JOIN cannot take USING", "Write its condition with ON.")
            right = whole(self._scope.column_of(name, column))
            zone = self._compilation.zone
            added.conditions.append(comparisons.compare("equals", whole(left), right, zone, joining=True))
            self._scope.merged.add((holder if "RIGHT" in node.join else relation, column))

    def _named(self, node: sql.TableName) -> Relation:
        if node.arguments is not None:
            return TableRead(self._numbers(node.name, node.arguments), self._compilation)
        defined = self._scope.definitions.get(node.name)
        if defined and not isinstance(defined.definition.value, Expr):
            defined.used = True
            return resolve_query(self._compilation, defined.definition.value, defined.earlier)
        if table := self._compilation.catalogue.by_name().get(node.name):
            return TableRead(table, self._compilation)
        raise QueryFault(f"There is no table `{node.name}`", self._table_advice(node.name))

    def _table_advice(self, name: str) -> str:
        catalogue = self._compilation.catalogue
        visible = self._scope.definitions
        if name in self._compilation.with_names and name not in visible:
            return "A WITH query can read only those that stand before it, so it cannot be recursive."
        return (
            catalogue.advice.get(name)
            or did_you_mean(name, [*catalogue.by_name(), *visible])
            or f"The tables are {', '.join(table.name for table in catalogue.tables)}."
        )

    def _numbers(self, name: str, arguments: Sequence[Expr]) -> QueryTable:
        if name.lower() != "numbers" or len(arguments) not in (1, 2):
            raise QueryFault("The only table function is `numbers(count)`, or `numbers(first, count)`")
        rows = f"numbers({', '.join(str(self._whole_number(argument)) for argument in arguments)})"
        source = Source(lambda: rows, {"number": "number"})
        return QueryTable(
            name, "Whole numbers.", [TableColumn("number", ValueKind.NUMBER, "The number.")], [source]
        )

    def _add_array_join(self, node: sql.ArrayJoin) -> None:
        items = []
        for array in node.arrays:
            label = column_name(array, self._scope.tables)
            with self._resolver.per_row("ARRAY JOIN"):
                value = self._resolver.value(array.value if isinstance(array, sql.Aliased) else array)
            value = stored_list(value) or value
            if value.kind in TEXTUAL:
                raise QueryFault(f"`{label}` is text, not an array", READ_AS_ARRAY)
            name = self._compilation.new_name(label)
            self._scope.add_alias(label, Alias(Value(name)))
            items.append(f"{value.sql} AS {name}")
        self._joined[-1].array_joins.append(
            f"{'LEFT ' if node.keeps_empty else ''}ARRAY JOIN {', '.join(items)}"
        )

    def _add_column(self, node: Expr) -> None:
        before = self._resolver.aggregates
        if isinstance(node, sql.Star):
            columns = [(label, whole(value)) for label, value in self._scope.star(node.table)]
        else:
            value = self._resolver.value(node)
            columns = [(column_name(node, self._scope.tables), value)]
        for label, value in columns:
            self._compilation.spend(label)
            self._outputs.append(OutputColumn(label, self._compilation.new_name(label), value))
            if self._resolver.aggregates == before and not value.constant:
                self._per_row_outputs.append(value)

    def _print_table(self, table: _Joined) -> tuple[str, Relation, str]:
        if table.node.on:
            with self._resolver.per_row("ON"):
                table.conditions.append(self._resolver.condition(table.node.on))
        after = [f"AS {self._compilation.new_name(table.node.alias or 'table')}"]
        if table.conditions:
            condition = comparisons.all_of(table.conditions)
            after.append(f"ON {condition.sql}")
            drops_unmatched_rows = table.node.join in ("JOIN", "INNER JOIN", "LEFT JOIN")
            if drops_unmatched_rows and isinstance(table.relation, TableRead):
                _narrow(condition, only=table.relation.narrowing)
        return table.node.join or "FROM", table.relation, " ".join(after + table.array_joins)

    def _where(self) -> str:
        if not self._node.conditions:
            return ""
        with self._resolver.per_row("WHERE"):
            condition = comparisons.all_of(self._resolver.values(self._node.conditions))
        # These joins pick one row of several, so leaving rows out beforehand would change the pick.
        if not any(table.node.join.startswith(("ANY", "ASOF", "SEMI")) for table in self._joined):
            _narrow(condition)
        return f"WHERE {condition.sql}"

    def _key(self, node: Expr) -> Value:
        """A key to group or sort by: an expression, or the position of a column."""
        if isinstance(node, nodes.Constant) and type(node.value) is int:
            with self._compilation.blaming(node):
                if not 1 <= node.value <= len(self._outputs):
                    raise QueryFault(f"There is no column {node.value}; the query has {len(self._outputs)}")
                value = self._outputs[node.value - 1].value
                self._compilation.spend(value.sql)
        else:
            value = self._resolver.value(node)
        # ClickHouse would read a bare number as a position again.
        return value if value.integer is None else Value(f"identity({value.sql})")

    def _group_by(self, grouping: sql.Grouping) -> str:
        with self._resolver.per_row("GROUP BY"):
            keys = [self._key(key) for key in grouping.keys] or self._per_row_outputs
        if not grouping.subtotals:
            return f"GROUP BY {_grouped(keys)}" if keys else ""
        if len(keys) > _MAX_SUBTOTAL_KEYS:
            raise QueryFault(f"{grouping.subtotals} takes at most {_MAX_SUBTOTAL_KEYS} keys")
        sets = []
        for size in range(len(keys), -1, -1):
            for subset in combinations(keys, size) if grouping.subtotals == "CUBE" else [keys[:size]]:
                sets.append(f"({_grouped(subset)})")
                self._compilation.spend(sets[-1])
        return f"GROUP BY GROUPING SETS ({', '.join(sets)})"

    def _limit_by(self, limit: sql.Limit) -> str:
        count = self._whole_number(limit.count)
        offset = self._whole_number(limit.offset) or 0
        if limit.with_ties:
            raise QueryFault("LIMIT BY cannot take WITH TIES")
        return f"LIMIT {offset}, {count} BY {comma_separated(map(self._key, limit.by))}"

    def _whole_number(self, node: Expr | None) -> int | None:
        if node is None:
            return None
        number = self._resolver.value(node).integer
        with self._compilation.blaming(node):
            if number is None or not 0 <= number < 1 << 63:
                raise QueryFault("This must be a whole number, 0 or more")
        return number


def _narrow(condition: Value, only: Narrowing | None = None) -> None:
    """Tell the tables, or only one of them, which rows the condition rules out."""
    for (narrowing, column), texts in condition.admits.items():
        if only is None or narrowing is only:
            narrowing.keep_only(column, texts)


def _grouped(keys: Sequence[Value]) -> str:
    """Expressions over a key may use its stored form, so that is what to group by."""
    shown = [key for key in keys if key.stored_is_partial or not key.stored]
    return comma_separated([*shown, *(key.stored for key in keys if key.stored)])
