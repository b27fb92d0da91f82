"""HogQL to ClickHouse SQL: parse, resolve against the catalogue, limit, and print."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any
from zoneinfo import ZoneInfo

from assay.hogql.compilation import Compilation, QueryError
from assay.hogql.expressions import Resolver
from assay.hogql.relations import BareTable, CombinedRelation, QueryRelation, SelectRelation
from assay.hogql.scope import Definitions, NameScope
from assay.hogql.selects import resolve_query
from assay.hogql.tables import Catalogue, QueryTable
from assay.hogql.values import QueryFault
from assay.syntax.nodes import Expr, Node
from assay.syntax.queries import parse_query
from assay.syntax.query_nodes import Query

DEFAULT_ROWS = 100
MAX_ROWS = 50_000

Row = list[Any]


@dataclass(frozen=True)
class Compiled:
    sql: str
    columns: Sequence[str]
    labels: Mapping[str, str]
    """The user's words for each name in `sql`."""
    limits: Sequence[int]
    """The most rows for each arm of a UNION ALL, or for the only SELECT."""
    offset: int
    placeholders: set[str]
    """Those that the query used."""

    def page(self, rows: list[Row]) -> tuple[list[Row], bool]:
        """The rows to show, and whether a limit of ours left some out."""
        if len(self.limits) == 1:
            return rows[: self.limits[0]], len(rows) > self.limits[0]
        arms: list[list[Row]] = [[] for _ in self.limits]
        for row in rows:
            arms[row.pop()].append(row)
        shown = [row for arm, limit in zip(arms, self.limits, strict=True) for row in arm[:limit]]
        return shown, len(shown) < len(rows)


def compile_query(
    source: str,
    catalogue: Catalogue,
    zone: ZoneInfo,
    placeholders: Mapping[str, Expr | None] | None = None,
    max_rows: int = MAX_ROWS,
) -> Compiled:
    query = parse_query(source)
    compilation = Compilation(source, catalogue, zone, placeholders or {})
    with _bounded(compilation, query):
        relation = resolve_query(compilation, query, {})
        arms = [_as_select(arm, compilation) for arm in _arms(relation)]
        limits = [_limit(arm, max_rows) for arm in arms]
        if len(arms) == 1:
            sql = arms[0].sql()
        else:
            # Arms run side by side, so each row says where it came from.
            for number, arm in enumerate(arms):
                arm.expose(str(number), "arm")
            sql = " UNION ALL ".join(f"({arm.sql()})" for arm in arms)
    return Compiled(
        sql, relation.names, compilation.labels, limits, arms[0].offset, compilation.used_placeholders
    )


def compile_condition(condition: Expr, table: QueryTable, catalogue: Catalogue, zone: ZoneInfo) -> str:
    """A condition over the stored columns of a table's first source, for use in other SQL."""
    compilation = Compilation("", catalogue, zone)
    resolver = Resolver(
        NameScope(compilation, tables={table.name: BareTable(table, compilation)}), _no_subquery
    )
    with _bounded(compilation, condition), resolver.per_row("a filter"):
        return resolver.condition(condition).sql


def _no_subquery(query: Query, definitions: Definitions) -> QueryRelation:
    raise QueryFault("A filter cannot hold a subquery")


@contextmanager
def _bounded(compilation: Compilation, tree: Node) -> Iterator[None]:
    """The parser bounds the height of the tree, but not how far WITH definitions build on each other."""
    try:
        with compilation.blaming(tree):
            yield
    except RecursionError:
        raise QueryError("This query is nested too deeply", compilation.source) from None


def _arms(relation: QueryRelation) -> list[QueryRelation]:
    if isinstance(relation, CombinedRelation) and set(relation.operators) == {"UNION ALL"}:
        return [arm for part in relation.parts for arm in _arms(part)]
    return [relation]


def _as_select(relation: QueryRelation, compilation: Compilation) -> SelectRelation:
    """A limit inside EXCEPT or INTERSECT would change the answer, so it goes around them."""
    if isinstance(relation, SelectRelation):
        return relation
    outputs = [replace(output, name=compilation.new_name(output.label)) for output in relation.outputs]
    return SelectRelation(compilation, outputs, False, [("FROM", relation, "")])


def _limit(select: SelectRelation, max_rows: int) -> int:
    """Where the limit is ours, ask for one row more, to learn whether any was left out."""
    if select.count is not None and select.count <= max_rows:
        return max_rows
    limit = min(DEFAULT_ROWS, max_rows) if select.count is None else max_rows
    select.count = limit + 1
    select.with_ties = False
    return limit
