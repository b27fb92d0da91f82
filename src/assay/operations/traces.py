"""Reading one trace, and listing traces."""

from typing import Literal

from pydantic import AliasChoices, Field

from assay.errors import InvalidInput, NotFound
from assay.evaluations.filters import Filter
from assay.events.event import HEAVY_PROPERTIES
from assay.insights.trace_model import Trace, TraceEvent
from assay.insights.traces import Traces
from assay.model import Model
from assay.operations.context import Context
from assay.operations.operation import operation
from assay.sql.run import CamelModel, DateRange

Detail = Literal["full", "summary"]


def traces_of(context: Context) -> Traces:
    return Traces(context.clickhouse, context.services.evaluations, context.project, context.links)


class OneTrace(CamelModel):
    trace_id: str = Field(validation_alias=AliasChoices("traceId", "trace_id", "id"))
    """The trace's id, or the uuid of one of its generations."""
    date_range: DateRange | None = None
    """Not needed. With it, the trace is found only if it has an event in the range."""
    properties: list[Filter] | None = None


class ManyTraces(CamelModel):
    date_range: DateRange | None = None
    """The last 7 days unless given."""
    properties: list[Filter] | None = None
    """A trace is listed if one of its events matches all of these."""
    limit: int = Field(100, ge=1, le=500)
    offset: int = Field(0, ge=0, le=100_000)
    random_order: bool = False
    person_id: str | None = None
    """A `distinct_id`, since Assay has no person store."""
    filter_test_accounts: bool | None = None
    """Assay marks no account as a test account, so this leaves nothing out."""
    filter_support_traces: bool | None = None
    """Assay marks no trace as a support trace, so this leaves nothing out."""


class FoundTraces(CamelModel):
    results: list[Trace]
    has_more: bool = False
    limit: int = 1
    offset: int = 0
    url: str = Field(serialization_alias="_posthogUrl")


def find_one(context: Context, request: OneTrace) -> FoundTraces:
    context.catch_up()
    period = request.date_range.period(context.project.zone) if request.date_range else None
    trace = traces_of(context).read(request.trace_id, period, request.properties or [])
    return FoundTraces(
        results=[trace] if trace else [], url=context.links.trace(trace.id if trace else request.trace_id)
    )


def find_many(context: Context, request: ManyTraces) -> FoundTraces:
    traces, limit, filters = traces_of(context), request.limit, list(request.properties or [])
    period = (request.date_range or DateRange()).period(context.project.zone, "-7d")
    if request.person_id:
        filters.append(Filter(type="event_metadata", key="distinct_id", value=request.person_id))
    if not request.random_order:
        ids = traces.newest(period, filters, limit + 1, request.offset)
    elif request.offset:
        raise InvalidInput("A random order has no pages. Leave out `offset`.", attr="offset")
    else:
        ids = traces.at_random(period, filters, limit + 1)
    return FoundTraces(
        results=traces.outlines(ids[:limit]),
        has_more=len(ids) > limit,
        limit=limit,
        offset=request.offset,
        url=context.links.page("/ai-observability/traces"),
    )


class GetTrace(Model):
    id: str
    """The trace's id, or the uuid of one of its generations."""


@operation("GET traces/{id:path}/", scope="query:read")
def get_trace(context: Context, request: GetTrace) -> Trace:
    """One whole trace: its tree, messages, cost, latency and evaluation results."""
    if found := find_one(context, OneTrace(trace_id=request.id)).results:
        return found[0]
    raise NotFound(f"This project has no trace or generation with the id {request.id[:60]!r}.")


class QueryTrace(OneTrace):
    detail: Detail = "full"
    """`summary` leaves out messages and other large properties."""


@operation(scope="query:read", tool="query-llm-trace", effect="read")
def query_trace(context: Context, request: QueryTrace) -> FoundTraces:
    """Read one trace: its events with their messages, its tree, cost, latency and evaluation results.

    `traceId` may also be a generation's uuid. `results` holds the trace, or is empty.
    """
    found = find_one(context, request)
    if request.detail == "summary":
        for trace in found.results:
            trace.events = list(map(_without_content, trace.events))
            trace.input_state = trace.output_state = None
            trace.input_preview = trace.output_preview = ""
    return found


class QueryTraces(ManyTraces):
    detail: Detail = "summary"
    """`full` adds each trace's events and tree, without messages."""


@operation(scope="query:read", tool="query-llm-traces-list", effect="read")
def query_traces(context: Context, request: QueryTraces) -> FoundTraces:
    """List traces, newest first, with previews, cost, latency, errors and evaluation results."""
    found = find_many(context, request)
    if request.detail == "summary":
        for trace in found.results:
            trace.events, trace.tree = [], []
    return found


def _without_content(event: TraceEvent) -> TraceEvent:
    light = {key: value for key, value in event.properties.items() if key not in HEAVY_PROPERTIES}
    return event.model_copy(update={"properties": light, "input_messages": [], "output_messages": []})
