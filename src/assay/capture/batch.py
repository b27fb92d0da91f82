"""What a request held, and the steps that every wire format shares."""

from typing import Any, Literal

import msgspec

from assay.capture import limits
from assay.errors import InvalidInput
from assay.events import strict_json
from assay.events.cost import add_cost
from assay.events.event import EMBEDDING, GENERATION, HEAVY_PROPERTIES, Event
from assay.events.exchange import Exchange
from assay.events.ids import MAX_ID_LENGTH, shortened_id

REPAIRS = "$assay_repairs"
"""The property that names each kind of repair made to an event."""
SENT_TIMESTAMP = "$assay_sent_timestamp"
"""The property that keeps a timestamp that was replaced. It may be the server's clock that is wrong."""

Reason = Literal[
    "ai_event_too_big",  # this tag makes PostHog's SDKs send the event again without its content
    "invalid_event",
    "invalid_event_name",
    "invalid_properties",
    "invalid_span",
    "logs_not_stored",
    "reserved_event_name",
]

# What lists show, queries group by or results copy, with the repair that shortens it.
_LIMITED_PROPERTIES = {
    "$ai_trace_id": "long_id",
    "$ai_session_id": "long_id",
    "$ai_span_id": "long_id",
    "$ai_parent_id": "long_id",
    "$session_id": "long_id",
    "$ai_model": "long_name",
    "$ai_provider": "long_name",
    "$ai_span_name": "long_name",
    "$ai_trace_name": "long_name",
    "$ai_prompt_name": "long_name",
    "$ai_prompt_version": "long_name",
}

_TEXT_MESSAGE_KEYS = frozenset({"role", "content", "finish_reason"})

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


def all_refused(refusals: list[Refusal]) -> InvalidInput:
    """For a request of which no event is kept. It is a 400, since some SDKs send a 413 again."""
    causes = {refusal.reason: refusal.detail for refusal in refusals}
    return InvalidInput(f"No event was stored. {' '.join(causes.values())}", code=refusals[0].reason)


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
    _shorten(event, repairs)
    if repairs:
        note_repairs(event, repairs)
    if event.event == GENERATION:
        add_cost(event)
        _add_called_tools(event.properties)
        _add_parameters(event.properties)
    elif event.event == EMBEDDING:
        add_cost(event)
    _put_large_properties_last(event.properties)
    return event


def note_repairs(event: Event, repairs: set[str]) -> None:
    """An imported event may name repairs already, which were made as its file was read."""
    earlier = event.properties.get(REPAIRS)
    if type(earlier) is list:
        repairs = repairs | {name for name in earlier if type(name) is str}
    event.properties[REPAIRS] = sorted(repairs)
    _put_large_properties_last(event.properties)


def _shorten(event: Event, repairs: set[str]) -> None:
    properties = event.properties
    if len(event.distinct_id) > MAX_ID_LENGTH:
        event.distinct_id = shortened_id(event.distinct_id)
        repairs.add("long_id")
    for key in _LIMITED_PROPERTIES:
        if key in properties:
            text = value if type(value := properties[key]) is str else event.text(key)
            if len(text) > MAX_ID_LENGTH:
                properties[key] = shortened_id(text)
                repairs.add(_LIMITED_PROPERTIES[key])
    # Joining the keys is quicker than measuring each, and clears most events.
    if len("".join(properties)) > MAX_ID_LENGTH and max(map(len, properties)) > MAX_ID_LENGTH:
        event.properties = {shortened_id(key): value for key, value in properties.items()}
        repairs.add("long_key")


def _put_large_properties_last(properties: dict[str, Any]) -> None:
    """They come back from storage in this order, and live scoring must see the event that a backfill sees."""
    for key in HEAVY_PROPERTIES:
        if properties.get(key) is not None:
            properties[key] = properties.pop(key)


def _add_called_tools(properties: dict[str, Any]) -> None:
    if "$ai_tools_called" in properties or _is_only_text(properties.get("$ai_output_choices")):
        return
    if calls := Exchange(properties).tool_calls:
        properties["$ai_tools_called"] = ",".join([call.name for call in calls])
        properties.setdefault("$ai_tool_call_count", len(calls))


def _is_only_text(choices: Any) -> bool:
    """Recognizes the usual reply at a fifth of the cost of reading it. False says nothing."""
    if type(choices) is not list or len(choices) != 1:
        return False
    message = choices[0]
    if type(message) is not dict or not _TEXT_MESSAGE_KEYS.issuperset(message) or "role" not in message:
        return False
    content = message.get("content")
    if type(content) is list and len(content) == 1 and type(content[0]) is dict:
        return bool(content[0].get("type") == "text")
    return type(content) is str and content != ""


def _add_parameters(properties: dict[str, Any]) -> None:
    if type(parameters := properties.get("$ai_model_parameters")) is dict:
        for name, value in parameters.items():
            if name in _PARAMETERS and value is not None:
                properties.setdefault(_PARAMETERS[name], value)
