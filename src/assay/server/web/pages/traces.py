"""The list of traces, one trace, and one session."""

from collections import defaultdict
from contextlib import suppress
from urllib.parse import unquote

from starlette.responses import Response

from assay.errors import NotFound
from assay.evaluations.kinds import KINDS, TRIGGERS
from assay.events.event import GENERATION
from assay.insights.trace_model import Trace, TraceEvent, TraceResult
from assay.operations.results import explain_generation
from assay.operations.runs import run_evaluation
from assay.operations.sql import query
from assay.operations.traces import FoundTraces, get_trace, traces_of
from assay.server.web.filters import property_filters
from assay.server.web.forms import Fields
from assay.server.web.page_request import PageRequest
from assay.server.web.routing import page

_PREFIXES = ("/ai-observability", "/llm-analytics", "/llm-observability")
_PAGE_SIZE = 50
_ERRORS = {"key": "$ai_is_error", "value": "true"}


def _under_every_prefix(path: str) -> list[str]:
    return [prefix + path for prefix in _PREFIXES]


@page(*_under_every_prefix("/traces"), *_PREFIXES)
def traces(request: PageRequest) -> Response:
    if id := request.query("id").strip():
        return request.redirect(request.links.trace(id))
    filters = property_filters(request.http.query_params)
    found = _list(request, request.period, [*filters, _ERRORS] if request.query("errors") else filters)
    return request.render("traces.html", found=found, filters=filters, size=_PAGE_SIZE)


def _list(request: PageRequest, period: Fields, filters: list[Fields]) -> FoundTraces | None:
    asked = {"kind": "TracesQuery", "dateRange": period, "properties": filters, "limit": _PAGE_SIZE}
    found = request.ask_with_filters(query, query=asked | request.given("offset"))
    return found if isinstance(found, FoundTraces) else None


@page(*_under_every_prefix("/traces/{id:any_text}"))
def trace(request: PageRequest) -> Response:
    found = _read(request, request.path("id"))
    event = _chosen_event(found, request.query("event") or request.path("id"))
    results: dict[tuple[str, str], list[TraceResult]] = defaultdict(list)
    for result in found.evaluations:
        graded = result.target if KINDS[result.target].is_group else "event"
        results[graded, result.target_id].append(result)
    is_trigger = event and event.event in TRIGGERS
    explained = event and is_trigger and request.ask_if_allowed(explain_generation, generation_id=event.id)
    return request.render("trace.html", trace=found, event=event, results=results, explained=explained)


def _read(request: PageRequest, id: str) -> Trace:
    """The id as it stands comes first. PostHog's MCP links encode it twice, and others end in a slash."""
    *earlier, last = dict.fromkeys([id, unquote(id), id.removesuffix("/") or id])
    for spelling in earlier:
        with suppress(NotFound):
            return request.ask(get_trace, id=spelling)
    return request.ask(get_trace, id=last)


def _chosen_event(trace: Trace, id: str) -> TraceEvent | None:
    """The named event, or else the last generation, which holds most of the conversation."""
    named = [event for event in trace.events if event.id == id]
    generations = [event for event in trace.events if event.event == GENERATION]
    return next(iter(named or generations[-1:] or trace.events), None)


@trace.on("run")
def _run(request: PageRequest) -> Response:
    generation = request.posted.text("subject")
    run = request.ask(
        run_evaluation, evaluation_id=request.posted.text("evaluation"), target_event_id=generation
    )
    told = f"was skipped: {run.result.reasoning}" if run.result.outcome == "skipped" else "has run."
    return request.redirect(request.here(event=generation), f"{run.evaluation.name} {told}")


@page(*_under_every_prefix("/sessions/{id:any_text}"))
def session(request: PageRequest) -> Response:
    id = request.path("id")
    found = _list(request, {"date_from": "all"}, [{"key": "$ai_session_id", "value": id}])
    if not (found and found.results):
        raise NotFound(f"This project has no trace in a session with the id {id[:60]!r}.")
    results = traces_of(request.context).results_of_session(id)
    return request.render("session.html", id=id, found=found, results=results, size=_PAGE_SIZE)
