"""The globals that a Hog evaluator sees. Each is computed when first read, once for all evaluations."""

from collections.abc import Callable, Sequence
from typing import Any

import msgspec

from assay.evaluations.kinds import KINDS, Kind, TargetKind
from assay.events.event import HEAVY_PROPERTIES, MODEL_CALLS, TRACE, Event
from assay.events.exchange import Exchange
from assay.times import from_micros

SINGLE_KINDS = frozenset(name for name, kind in KINDS.items() if not kind.is_group)


class HogGlobals(dict[str, Any]):
    __slots__ = ("_exchange", "events", "id", "kind")

    def __init__(self, kind: TargetKind, id: str, events: Sequence[Event]) -> None:
        self.kind, self.id, self.events = kind, id, events
        self._exchange: Exchange | None = None
        if kind in SINGLE_KINDS:
            self["properties"] = events[0].properties

    def __missing__(self, name: str) -> Any:
        value = self[name] = GLOBALS[self.kind][name](self)
        return value

    @property
    def exchange(self) -> Exchange:
        if self._exchange is None:
            self._exchange = Exchange(self.events[0].properties)
        return self._exchange


def _event(scope: HogGlobals) -> dict[str, Any]:
    event = scope.events[0]
    return _identity(event) | {"properties": event.properties}


def _identity(event: Event) -> dict[str, Any]:
    return {
        "uuid": event.uuid,
        "event": event.event,
        "distinct_id": event.distinct_id,
        "timestamp": from_micros(event.timestamp).isoformat(),
    }


def _as_text(payload: object) -> str:
    if payload is None or isinstance(payload, str):
        return payload or ""
    # PostHog's spacing, which patterns written for it rely on.
    return msgspec.json.format(msgspec.json.encode(payload), indent=0).decode()


def _tool_calls(exchange: Exchange) -> list[dict[str, Any]]:
    return [{"id": call.id, "name": call.name, "arguments": call.arguments} for call in exchange.tool_calls]


_OF_EXCHANGE: dict[str, Callable[[Exchange], object]] = {
    "input": lambda exchange: _as_text(exchange.raw_input),
    "output": lambda exchange: _as_text(exchange.raw_output),
    "input_text": lambda exchange: exchange.input_text,
    "output_text": lambda exchange: exchange.output_text,
    "reply_text": lambda exchange: exchange.reply_text,
    "user_text": lambda exchange: exchange.user_text,
    "tool_calls": _tool_calls,
}


def _evaluation_events(scope: HogGlobals) -> list[dict[str, Any]]:
    return [_item(event) for event in scope.events if event.event != TRACE]


def _item(event: Event) -> dict[str, Any]:
    exchange = Exchange(event.properties)
    light = {key: value for key, value in event.properties.items() if key not in HEAVY_PROPERTIES}
    return (
        _identity(event)
        | {name: read(exchange) for name, read in _OF_EXCHANGE.items()}
        | {"properties": light}
    )


def _target(scope: HogGlobals) -> dict[str, Any]:
    calls = [event for event in scope.events if event.event in MODEL_CALLS]

    def total(key: str) -> float | None:
        numbers = [number for event in calls or scope.events if (number := event.number(key)) is not None]
        return sum(numbers) if numbers else None

    return {
        "type": scope.kind,
        "id": scope.id,
        "total_cost_usd": total("$ai_total_cost_usd"),
        "total_latency_seconds": total("$ai_latency"),
    }


def _group(scope: HogGlobals) -> dict[str, Any]:
    return {"id": scope.id, "event_count": len(scope["evaluation_events"])}


Reader = Callable[[HogGlobals], object]


def _of_the_event(read: Callable[[Exchange], object]) -> Reader:
    return lambda scope: read(scope.exchange)


def _globals_of(kind: Kind) -> dict[str, Reader]:
    common: dict[str, Reader] = {"target": _target, "evaluation_events": _evaluation_events}
    if kind.is_group:
        return {**common, "events": lambda scope: scope["evaluation_events"], kind.name: _group}
    return {
        **common,
        "properties": lambda scope: scope.events[0].properties,
        "event": _event,
        **{name: _of_the_event(read) for name, read in _OF_EXCHANGE.items()},
    }


GLOBALS = {name: _globals_of(kind) for name, kind in KINDS.items()}
