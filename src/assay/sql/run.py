"""Runs a user's HogQL for a project, and turns property filters into conditions for our own SQL."""

import re
import time
from collections.abc import Mapping, Sequence, Set
from contextlib import suppress
from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import ConfigDict, JsonValue
from pydantic.alias_generators import to_camel

from assay.errors import InvalidInput
from assay.evaluations.filters import Filter
from assay.hogql.compiler import MAX_ROWS, compile_condition, compile_query
from assay.hogql.engine_errors import explain
from assay.hogql.tables import Catalogue
from assay.model import Model
from assay.results.period import Period
from assay.sql.catalogue import BARE_CATALOGUE, BARE_EVENTS
from assay.store.accounts.projects import Project
from assay.store.clickhouse.driver import ClickHouse, ClickHouseError, Table
from assay.syntax import nodes
from assay.syntax.errors import SourceError
from assay.syntax.nodes import Expr
from assay.syntax.queries import parse_sql_expression

_TIME_TYPE = re.compile(r"DateTime(?:64)?(?:\((?:\d+, )?'([^']+)'\))?")
_UTC_TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(?:\.\d+)?Z")


class CamelModel(Model):
    """PostHog's query API spells its keys in camel case."""

    model_config = ConfigDict(alias_generator=to_camel, serialize_by_alias=True)


class DateRange(Model):
    date_from: str | None = None
    """ISO 8601, a distance back such as `-7d`, or `all`."""
    date_to: str | None = None
    """The same. A date without a time includes that whole day."""

    def period(self, zone: ZoneInfo, default_from: str = "all") -> Period:
        return Period.parse(self.date_from or default_from, self.date_to, zone)


class QueryFilters(CamelModel):
    """What `{filters}` stands for."""

    properties: list[Filter] | None = None
    date_range: DateRange | None = None
    filter_test_accounts: bool | None = None
    """Assay marks no account as a test account, so this leaves nothing out."""


class Timing(Model):
    k: str
    t: float
    """Seconds."""


class QueryResult(CamelModel):
    results: list[list[Any]]
    columns: list[str]
    types: list[tuple[str, str]]
    """Each column's name and ClickHouse type."""
    has_more: bool
    """The default or the largest limit left rows out."""
    limit: int
    offset: int
    hogql: str
    clickhouse: str
    """The SQL that ran."""
    timings: list[Timing]
    error: None = None


def run_query(
    clickhouse: ClickHouse,
    catalogue: Catalogue,
    project: Project,
    query: str,
    values: Mapping[str, JsonValue] | None = None,
    filters: QueryFilters | None = None,
    max_rows: int = MAX_ROWS,
) -> QueryResult:
    started, zone, filters = time.perf_counter(), project.zone, filters or QueryFilters()
    given = {name: _constant(value) for name, value in (values or {}).items()}
    from_filters = _filter_placeholders(filters, zone)
    compiled = compile_query(query, catalogue, zone, given | from_filters, max_rows)
    _check_used(filters, compiled.placeholders)
    printed = time.perf_counter()
    table = run_guarded(clickhouse, compiled.sql, compiled.labels)
    rows, has_more = compiled.page(table.rows)
    types = [(name, column.type) for name, column in zip(compiled.columns, table.columns, strict=False)]
    _show_times(rows, [type for _, type in types], zone)
    # ClickHouse's rows are valid JSON already, and checking each cell would take longer than the query.
    return QueryResult.model_construct(
        results=rows,
        columns=list(compiled.columns),
        types=types,
        has_more=has_more,
        limit=sum(compiled.limits),
        offset=compiled.offset,
        hogql=query,
        clickhouse=compiled.sql,
        timings=[Timing(k="compile", t=printed - started), Timing(k="run", t=time.perf_counter() - printed)],
    )


def run_guarded(clickhouse: ClickHouse, sql: str, labels: Mapping[str, str] | None = None) -> Table:
    """Run SQL that holds any part of a user's query or filter, under the limits for such queries."""
    try:
        return clickhouse.run_untrusted(sql)
    except ClickHouseError as failure:
        raise explain(failure.name, failure.message, labels or {}) from None


def events_condition(filters: Sequence[Filter], zone: ZoneInfo) -> str:
    """All of these filters as ClickHouse SQL over the stored `events` table, with unqualified column names.

    A `hogql` filter is the user's own expression, so run the query with `run_guarded`.
    """
    try:
        return compile_condition(_all_of(_conditions(filters, zone)), BARE_EVENTS, BARE_CATALOGUE, zone)
    except SourceError as error:
        raise InvalidInput(
            f"In a filter: {error.message}. {error.suggestion or ''}".rstrip(), attr="properties"
        ) from None


def _conditions(filters: Sequence[Filter], zone: ZoneInfo) -> list[Expr]:
    if any(each.type == "evaluation" for each in filters):
        raise InvalidInput(
            "An `evaluation` filter works only in an evaluation's conditions.", attr="properties"
        )
    return [parse_sql_expression(each.hogql(zone)) for each in filters]


def _all_of(conditions: Sequence[Expr]) -> Expr:
    if len(conditions) > 1:
        return nodes.Logical("and", tuple(conditions))
    return conditions[0] if conditions else nodes.Constant(True)


def _filter_placeholders(filters: QueryFilters, zone: ZoneInfo) -> dict[str, Expr | None]:
    dates = filters.date_range or DateRange()
    period = dates.period(zone)
    start, end = (
        nodes.Call("toDateTime", (nodes.Constant(bound.isoformat()),)) if given else None
        for given, bound in ((dates.date_from, period.start), (dates.date_to, period.end))
    )
    conditions = _conditions(filters.properties or [], zone)
    for operator, bound in ((">=", start), ("<", end)):
        if bound:
            conditions.append(nodes.Binary(operator, nodes.Name("timestamp"), bound))
    return {"filters": _all_of(conditions), "filters.dateRange.from": start, "filters.dateRange.to": end}


def _check_used(filters: QueryFilters, used: Set[str]) -> None:
    dates = filters.date_range or DateRange()
    ignores_dates = (dates.date_from or dates.date_to) and not any(
        name.startswith("filters") for name in used
    )
    if ignores_dates or (filters.properties and "filters" not in used):
        raise InvalidInput(
            "`filters` would do nothing here. Add `WHERE {filters}` to the query.", attr="filters"
        )


def _constant(value: JsonValue) -> Expr:
    if isinstance(value, dict):
        raise InvalidInput("A value is text, a number, a boolean, null or a list of these.", attr="values")
    return nodes.Array(tuple(map(_constant, value))) if isinstance(value, list) else nodes.Constant(value)


def _show_times(rows: list[list[Any]], types: Sequence[str], zone: ZoneInfo) -> None:
    """ClickHouse writes times in UTC. Each is shown in its column's zone, normally the project's."""
    for position, type in enumerate(types):
        if time_type := _TIME_TYPE.search(type):
            with suppress(ZoneInfoNotFoundError):  # ClickHouse also has zones such as `Fixed/UTC+05:00:00`.
                shown_in = ZoneInfo(time_type[1]) if time_type[1] else zone
                for row in rows:
                    row[position] = _in_zone(row[position], shown_in)


def _in_zone(cell: Any, zone: ZoneInfo) -> Any:
    if isinstance(cell, list):
        return [_in_zone(item, zone) for item in cell]
    if isinstance(cell, dict):
        return {key: _in_zone(item, zone) for key, item in cell.items()}
    if isinstance(cell, str) and _UTC_TIME.fullmatch(cell):
        with suppress(ValueError, OverflowError):  # ClickHouse has a year 0, and Python does not
            return datetime.fromisoformat(cell).astimezone(zone).isoformat().replace("+00:00", "Z")
    return cell
