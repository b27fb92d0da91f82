"""What a request held, and the steps that every wire format shares."""

import hashlib
from typing import Any, Literal

import msgspec

from assay.capture import limits
from assay.errors import InvalidInput
from assay.events import strict_json
from assay.events.cost import add_cost
from assay.events.event import EMBEDDING, GENERATION, Event
from assay.events.exchange import Exchange

REPAIRS = "$assay_repairs"
"""The property that names each kind of repair made to an event."""

Reason = Literal[
    "ai_event_too_big",  # this tag makes PostHog's SDKs send the event again without its content
    "invalid_event",
    "invalid_event_name",
    "invalid_properties",
    "invalid_span",
    "logs_not_stored",
    "reserved_event_name",
]

_PARAMETERS = {
    "temperature": "$ai_temperature",
    "stream": "$ai_stream",
    "max_tokens": "$ai_max_tokens",
    "max_completion_tokens": "$ai_max_tokens",
    "max_output_tokens": "$ai_max_tokens",
}


class Refusal(msgspec.Struct, frozen=True):
    """An event that was not stored. `uuid` and `event` are '' where it had none."""

    uuid: str
    event: str
    reason: Reason
    detail: str


class Batch(msgspec.Struct):
    token: str | None = None
    """The project's token, where the body carries it."""
    events: list[Event] = []
    refusals: list[Refusal] = []

    def add(self, outcome: Event | Refusal) -> None:
        if isinstance(outcome, Event):
            self.events.append(outcome)
        else:
            self.refusals.append(outcome)


def parse_body(body: bytes) -> Any:
    """The body's JSON value, not yet repaired."""
    try:
        return strict_json.loads(body)
    except ValueError as error:
        raise InvalidInput(
            f"The body is not JSON: {error}. If it is compressed, name the method in Content-Encoding.",
            code="invalid_json",
        ) from None


def too_big(uuid: str, name: str, size: int) -> Refusal:
    detail = (
        f"The event has {size:,} bytes, and the limit is {limits.MAX_EVENT_BYTES:,}."
        " Send it without its images or files."
    )
    return Refusal(uuid, name, "ai_event_too_big", detail)


def is_plausible(timestamp: int, received_at: int) -> bool:
    return 0 < timestamp <= received_at + limits.MAX_CLOCK_LEAD


def enrich(event: Event, repairs: set[str]) -> Event:
    """Add what is computed on arrival. A value that the client sent is kept."""
    for key in ("$ai_trace_id", "$ai_session_id"):
        if len(id := event.text(key)) > limits.MAX_ID_LENGTH:
            event.properties[key] = f"{id[:100]}...{hashlib.sha256(id.encode()).hexdigest()}"
            repairs.add("long_id")
    if repairs:
        event.properties[REPAIRS] = sorted(repairs)
    if event.event == GENERATION:
        add_cost(event)
        _add_called_tools(event.properties)
        _add_parameters(event.properties)
    elif event.event == EMBEDDING:
        add_cost(event)
    return event


def _add_called_tools(properties: dict[str, Any]) -> None:
    if "$ai_tools_called" not in properties and (calls := Exchange(properties).tool_calls):
        properties["$ai_tools_called"] = ",".join([call.name for call in calls])
        properties.setdefault("$ai_tool_call_count", len(calls))


def _add_parameters(properties: dict[str, Any]) -> None:
    if type(parameters := properties.get("$ai_model_parameters")) is dict:
        for name, value in parameters.items():
            if name in _PARAMETERS and value is not None:
                properties.setdefault(_PARAMETERS[name], value)
