"""A trace as it is shown: PostHog's keys, the tree of its events, and their messages in normal form."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime, tzinfo
from math import isfinite
from typing import Any

import msgspec
from pydantic import Field

from assay.events.event import GENERATION, MODEL_CALLS, TRACE, Event
from assay.events.exchange import Exchange
from assay.events.messages import Message
from assay.events.previews import preview_of_input, preview_of_output
from assay.events.strict_json import parse_or_keep
from assay.results.reading import Result
from assay.sql.run import CamelModel
from assay.times import DAY, SECOND, from_micros

MAX_TREE_DEPTH = 50


class TraceMessage(CamelModel):
    role: str
    text: str
    parts: list[dict[str, Any]]
    """Each has a `type`: text, reasoning, media, tool_call or tool_result."""

    @classmethod
    def of(cls, message: Message) -> "TraceMessage":
        return cls(role=message.role, text=message.text, parts=list(msgspec.to_builtins(message.parts)))


class TraceEvent(CamelModel):
    id: str
    event: str
    created_at: datetime
    started_at: datetime
    """OpenTelemetry stamps a span when it starts, and PostHog's SDKs when it ends."""
    properties: dict[str, Any]
    input_messages: list[TraceMessage] = Field([], exclude_if=lambda messages: not messages)
    output_messages: list[TraceMessage] = Field([], exclude_if=lambda messages: not messages)

    @classmethod
    def of(cls, event: Event, zone: tzinfo) -> "TraceEvent":
        exchange = Exchange(event.properties if event.event == GENERATION else {})
        before = 0 if event.origin == "otlp" else min(max(event.number("$ai_latency") or 0, 0), DAY / SECOND)
        return cls(
            id=event.uuid,
            event=event.event,
            created_at=from_micros(event.timestamp).astimezone(zone),
            started_at=from_micros(event.timestamp - int(before * SECOND)).astimezone(zone),
            properties=event.properties,
            input_messages=list(map(TraceMessage.of, exchange.input_messages)),
            output_messages=list(map(TraceMessage.of, exchange.output_messages)),
        )


class TraceNode(CamelModel):
    id: str
    """The event's id."""
    event: str
    name: str | None
    latency: float | None
    cost: float | None
    is_error: bool
    children: list["TraceNode"]


class TraceResult(Result):
    evaluation_name: str


class Trace(CamelModel):
    id: str
    ai_session_id: str | None
    created_at: datetime
    distinct_id: str
    trace_name: str | None
    input_preview: str
    """The start of what the user asked in the first generation."""
    output_preview: str
    """The start of the last generation's answer."""
    input_state: Any
    output_state: Any
    input_tokens: float | None
    output_tokens: float | None
    input_cost: float | None
    output_cost: float | None
    total_cost: float | None
    total_latency: float | None
    """Seconds."""
    error_count: int
    models: list[str]
    events: list[TraceEvent]
    """Oldest first, without the `$ai_trace` event."""
    tree: list[TraceNode]
    evaluations: list[TraceResult]
    """The current results for the trace and for its generations."""
    truncated: bool = Field(False, serialization_alias="_truncated")
    """The trace is too large, so its later events are left out."""
    url: str


def build_trace(
    id: str, events: Sequence[Event], results: list[TraceResult], zone: tzinfo, url: str, *, truncated: bool
) -> Trace:
    """`events` is not empty, and oldest first."""
    root = next((event for event in reversed(events) if event.event == TRACE), None)
    steps = [event for event in events if event.event != TRACE]
    calls = [event for event in steps if event.event in MODEL_CALLS]
    generations = [event for event in calls if event.event == GENERATION]
    by_authority = [root, *events] if root else events
    tree = _tree(steps)
    return Trace(
        id=id,
        ai_session_id=_first(event.session_id for event in by_authority),
        created_at=from_micros(events[0].timestamp).astimezone(zone),
        distinct_id=by_authority[0].distinct_id,
        trace_name=_first(
            event.text("$ai_span_name") or event.text("$ai_trace_name") for event in by_authority
        ),
        input_preview=preview_of_input(generations[0]) if generations else "",
        output_preview=preview_of_output(generations[-1]) if generations else "",
        input_state=_state(root, "$ai_input_state"),
        output_state=_state(root, "$ai_output_state"),
        input_tokens=_total(calls, "$ai_input_tokens"),
        output_tokens=_total(calls, "$ai_output_tokens"),
        input_cost=_total(calls, "$ai_input_cost_usd"),
        output_cost=_total(calls, "$ai_output_cost_usd"),
        total_cost=_total(calls, "$ai_total_cost_usd"),
        total_latency=_latency(tree, root),
        error_count=sum(event.is_error for event in events),
        models=sorted({event.text("$ai_model") for event in calls} - {""}),
        events=[TraceEvent.of(event, zone) for event in steps],
        tree=tree,
        evaluations=results,
        truncated=truncated,
        url=url,
    )


def _first(texts: Iterable[str]) -> str | None:
    return next(filter(None, texts), None)


def _state(root: Event | None, key: str) -> Any:
    state = root.properties.get(key) if root else None
    return parse_or_keep(state) if isinstance(state, str) else state


def _total(events: Iterable[Event], key: str) -> float | None:
    return _rounded(sum(event.number(key) or 0 for event in events), 10)


def _rounded(total: float | None, digits: int) -> float | None:
    """None for a sum of zero, and for one that overflowed."""
    return round(total, digits) if total and isfinite(total) else None


def _latency(tree: Sequence[TraceNode], root: Event | None) -> float | None:
    """A span's latency includes its children's, so each branch counts its highest event that has one."""

    def seconds(nodes: Sequence[TraceNode]) -> float:
        return sum(node.latency or seconds(node.children) for node in nodes)

    return _rounded(seconds(tree) or (root.number("$ai_latency") if root else None), 2)


def _tree(events: Sequence[Event]) -> list[TraceNode]:
    """An event stands at the top if its parent is missing, is its own descendant, or lies too deep."""
    owners = {key: event.uuid for event in events for key in _names_of(event)}
    children: dict[str | None, list[Event]] = defaultdict(list)
    for event in events:
        parent = event.text("$ai_parent_id")
        children[None if parent == event.trace_id else owners.get(parent)].append(event)
    placed: set[str] = set()

    def grow(event: Event, depth: int) -> TraceNode:
        placed.add(event.uuid)
        below = children[event.uuid] if depth < MAX_TREE_DEPTH else []
        return TraceNode(
            id=event.uuid,
            event=event.event,
            name=event.text("$ai_span_name") or event.text("$ai_model") or None,
            latency=event.number("$ai_latency"),
            cost=event.number("$ai_total_cost_usd"),
            is_error=event.is_error,
            children=[grow(child, depth + 1) for child in below if child.uuid not in placed],
        )

    return [grow(event, 1) for event in (*children[None], *events) if event.uuid not in placed]


def _names_of(event: Event) -> Iterable[str]:
    return filter(None, (event.uuid, event.text("$ai_generation_id"), event.text("$ai_span_id")))
