"""SQL over a project's events, results and evaluations."""

from typing import Annotated, Literal

import msgspec
from pydantic import Field, JsonValue, RootModel, field_validator

from assay.evaluations.directories import Directories
from assay.hogql.tables import Catalogue, QueryTable
from assay.hogql.values import ValueKind
from assay.model import Editable, Model
from assay.operations.context import Context
from assay.operations.operation import operation
from assay.operations.requests import Nothing
from assay.operations.traces import FoundTraces, ManyTraces, OneTrace, find_many, find_one
from assay.sql.catalogue import project_catalogue
from assay.sql.run import CamelModel, QueryFilters, QueryResult, run_query

_MAX_TOOL_ROWS = 500
_MAX_JSON_CELL = 500


class HogQLQuery(CamelModel):
    kind: Literal["HogQLQuery"]
    query: str
    values: dict[str, JsonValue] | None = None
    """A constant for each `{placeholder}` in the query."""
    filters: QueryFilters | None = None
    name: str | None = None
    """A label for the caller's own use."""


class TraceQuery(OneTrace):
    kind: Literal["TraceQuery"]


class TracesQuery(ManyTraces):
    kind: Literal["TracesQuery"]


class RunQuery(Editable):
    # PostHog's clients label their queries and steer its cache. Assay has no cache: every answer is fresh.
    read_only = frozenset({"name", "client_query_id", "refresh"})

    query: Annotated[HogQLQuery | TraceQuery | TracesQuery, Field(discriminator="kind")]

    @field_validator("query", mode="before")
    @classmethod
    def _hogql_by_default(cls, query: object) -> object:
        return {"kind": "HogQLQuery"} | query if isinstance(query, dict) else query


@operation("POST query/", scope="query:read", effect="read")
def query(context: Context, request: RunQuery) -> QueryResult | FoundTraces:
    """Run HogQL (`HogQLQuery`), read one trace (`TraceQuery`) or list traces (`TracesQuery`)."""
    match request.query:
        case TraceQuery() as one:
            return find_one(context, one)
        case TracesQuery() as many:
            return find_many(context, many)
        case HogQLQuery(query=text, values=values, filters=filters):
            return run_query(context.clickhouse, _catalogue(context), context.project, text, values, filters)


def _catalogue(context: Context) -> Catalogue:
    directories = Directories(context.store.database, context.project.id)
    return project_catalogue(
        context.clickhouse, context.services.evaluations, directories, context.project.id
    )


class ExecuteSql(Model):
    query: str
    """One HogQL SELECT."""
    truncate: bool = True
    """Cut cells that hold JSON at 500 characters."""


class TextTable(RootModel[str]):
    """A line of column names, then a line for each row, with `|` between cells."""


@operation(scope="query:read", tool="execute-sql", effect="read")
def execute_sql(context: Context, request: ExecuteSql) -> TextTable:
    """Run HogQL: ClickHouse SQL with `properties.$ai_model` for properties and null-safe comparisons.

    `events` holds captured events, and results as `event = '$ai_evaluation'` with the properties
    `$ai_evaluation_id`, `$ai_evaluation_result`, `$ai_evaluation_reasoning`, `$ai_target_event_id` and
    `$ai_trace_id`. Name the event and a time range to keep it fast. Other tables: `ai_events`,
    `evaluations`, `evaluation_versions` and `superseded_results`; `sql-schema` lists their columns.
    It gives 100 rows unless the query has a LIMIT, and 500 at most.
    """
    result = run_query(
        context.clickhouse, _catalogue(context), context.project, request.query, max_rows=_MAX_TOOL_ROWS
    )
    rows = result.results[:_MAX_TOOL_ROWS]
    lines = [
        "|".join(_cell(cell, truncate=request.truncate) for cell in row) for row in (result.columns, *rows)
    ]
    if result.has_more or len(rows) < len(result.results):
        lines.append(f"(More rows exist. Use LIMIT, up to {_MAX_TOOL_ROWS}, and OFFSET.)")
    return TextTable("\n".join(lines))


def _cell(cell: object, *, truncate: bool) -> str:
    if cell is None:
        return "(null)"
    text = cell if isinstance(cell, str) else msgspec.json.encode(cell).decode()
    if truncate and len(text) > _MAX_JSON_CELL and text.startswith(("{", "[")):
        text = f"{text[:_MAX_JSON_CELL]}...truncated"
    # A stranger's text must not pass for another row or column.
    return "\\n".join(text.splitlines()).replace("|", "\\|")


class ColumnView(Model):
    name: str
    type: str
    nullable: bool
    description: str


class TableView(Model):
    name: str
    other_names: list[str]
    description: str
    columns: list[ColumnView]


class Schema(Model):
    tables: list[TableView]
    property_types: dict[str, str]
    """Properties that are read as numbers or booleans. All others are read as text."""


@operation("GET query/schema/", scope="query:read", tool="sql-schema")
def get_sql_schema(context: Context, request: Nothing) -> Schema:
    """List the tables and columns that SQL can read, and the properties that have a type."""
    catalogue = _catalogue(context)
    types = {key: _type_name(type.kind) for key, type in catalogue.property_types.items()}
    return Schema(
        tables=list(map(_table_view, catalogue.tables)),
        property_types={key: name for key, name in types.items() if name != "text"},
    )


def _table_view(table: QueryTable) -> TableView:
    columns = [
        ColumnView(
            name=each.name, type=_type_name(each.kind), nullable=each.nullable, description=each.description
        )
        for each in table.columns
    ]
    return TableView(
        name=table.name, other_names=list(table.other_names), description=table.description, columns=columns
    )


def _type_name(kind: ValueKind) -> str:
    return {ValueKind.JSON: "text", ValueKind.PROPERTIES: "json"}.get(kind, kind.value)
