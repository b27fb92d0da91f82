"""One span makes one event."""

import hashlib
from typing import Any

from assay.capture import limits
from assay.capture.batch import SENT_TIMESTAMP, Refusal, enrich, is_plausible, too_big
from assay.capture.otlp import conventions
from assay.capture.otlp.content import HIDDEN, add_content, parsed
from assay.capture.otlp.span import Attributes, Span, unreadable
from assay.events.event import EMBEDDING, GENERATION, MODEL_CALLS, SPAN, TRACE, Event
from assay.events.exchange import Exchange

MISSING_TEXT = "$assay_missing_text"
"""The property that says how to get text where the instrumentation sent none."""


class _Table:
    """A table of `conventions`, by attribute."""

    def __init__(self, sources: dict[str, tuple[str, ...]]) -> None:
        self._ranked = {key: (name, rank) for name, keys in sources.items() for rank, key in enumerate(keys)}

    def take(self, attributes: Attributes) -> dict[str, Any]:
        """Move values out of `attributes`, except those that a better one outranks."""
        taken = {}
        for key in sorted(attributes.keys() & self._ranked.keys(), key=self._ranked.__getitem__):
            if (name := self._ranked[key][0]) not in taken and attributes[key] != "":
                taken[name] = attributes.pop(key)
        return taken


_CALL = _Table(conventions.CALL_PROPERTIES)
_CALL_JSON = _Table(conventions.CALL_JSON_PROPERTIES)
_STATE = _Table(conventions.STATE_PROPERTIES)


def event_name(span: Span) -> str | None:
    """None for a span that has nothing to do with AI."""
    attributes = span.attributes
    other = SPAN if span.parent_id.strip("0") else TRACE
    for marker, events in conventions.CONVENTIONS:
        if type(operation := attributes.get(marker)) is str:
            return events.get(operation.rpartition(".")[2].lower(), other)
    if "gen_ai.request.model" in attributes:  # spans written by hand often name no operation
        return GENERATION
    return other if any(key.startswith(conventions.AI_PREFIXES) for key in attributes) else None


def to_event(span: Span, name: str, received_at: int) -> Event | Refusal:
    if not has_ids(span):
        return unreadable("it has no trace id or no span id")
    if span.size > limits.MAX_EVENT_BYTES:
        return too_big(uuid_of(span), name, span.size)
    attributes = {**span.resource, **span.attributes}
    for _, details in span.events:  # older conventions put the text on events
        attributes |= {key: value for key, value in details.items() if key.startswith("gen_ai.")}
    for key in conventions.DISCARDED:
        if key in attributes:
            del attributes[key]
    mapped = _call(attributes, name) if name in MODEL_CALLS else _states(attributes)
    if session_id := first_id(attributes, conventions.SESSION_ID):
        mapped["$ai_session_id"] = session_id
    properties = {**mapped, **_span_properties(span), **attributes}
    distinct_id = first_id(attributes, conventions.DISTINCT_ID) or span.trace_id
    event = Event(uuid_of(span), name, distinct_id, span.start // 1000, properties, received_at, "otlp")
    if not is_plausible(event.timestamp, received_at):
        event.timestamp, event.stamped_on_arrival = received_at, True
        span.repairs.add("unusable_timestamp")
        properties[SENT_TIMESTAMP] = span.start
    if name == GENERATION and not span.failed and not has_text(event):
        properties[MISSING_TEXT] = text_advice(span.scope)
    return enrich(event, span.repairs)


def has_text(event: Event) -> bool:
    choices = event.properties.get("$ai_output_choices")
    first = choices[0] if type(choices) is list and choices and type(choices[0]) is dict else {}
    if first.get("role") == "assistant" and type(reply := first.get("content")) is str and reply:
        return True  # the usual case, at a tenth of the cost
    exchange = Exchange(event.properties)
    return bool(exchange.reply_text or exchange.tool_calls or exchange.user_text)


def text_advice(scope: str) -> str:
    setting = next(text for start, text in conventions.TEXT_SETTINGS.items() if scope.startswith(start))
    return f"The instrumentation put no text on its spans. In the application, set {setting}."


def has_ids(span: Span) -> bool:
    return bool(span.trace_id.strip("0") and span.span_id.strip("0"))


def uuid_of(span: Span) -> str:
    """The same for every retry. Shaped as version 8, which is for uuids of one's own making."""
    digits = hashlib.blake2s(f"{span.trace_id}/{span.span_id}".encode(), digest_size=15).hexdigest()
    return f"{digits[:8]}-{digits[8:12]}-8{digits[12:15]}-8{digits[15:18]}-{digits[18:]}"


def first_id(attributes: Attributes, keys: tuple[str, ...]) -> str:
    for key in keys:
        if key in attributes and type(value := attributes[key]) in (str, int) and value != "":
            return str(value)
    return ""


def _span_properties(span: Span) -> dict[str, Any]:
    properties: dict[str, Any] = {
        "$ai_trace_id": span.trace_id,
        "$ai_span_id": span.span_id,
        "$ai_span_name": span.name,
        "$ai_lib": span.scope,
    }
    if span.parent_id.strip("0"):
        properties["$ai_parent_id"] = span.parent_id
    if 0 < span.start <= span.end:
        properties["$ai_latency"] = (span.end - span.start) / 1e9
    if span.failed:
        raised = [details.get("exception.message") for name, details in span.events if name == "exception"]
        properties["$ai_is_error"] = True
        properties["$ai_error"] = (raised and raised[-1]) or span.status_message
    return properties


def _states(attributes: Attributes) -> dict[str, Any]:
    return {name: parsed(value) for name, value in _STATE.take(attributes).items() if value != HIDDEN}


def _call(attributes: Attributes, name: str) -> dict[str, Any]:
    is_vercel = "ai.operationId" in attributes
    properties = _CALL.take(attributes)
    for key, value in _CALL_JSON.take(attributes).items():
        # The output is parsed later, and only if it holds messages: an answer in JSON must stay text.
        properties[key] = value if key == "$ai_output_choices" else parsed(value)
    if name == EMBEDDING:
        attributes.pop("output.value", None)  # the vectors
    add_content(attributes, properties)
    if name == EMBEDDING and (texts := [message.text for message in Exchange(properties).input_messages]):
        properties["$ai_input"] = texts[0] if len(texts) == 1 else texts
    if type(parameters := properties.get("$ai_model_parameters")) is dict and "model" in parameters:
        properties.setdefault("$ai_model", parameters["model"])
    if type(provider := properties.get("$ai_provider")) is str:
        # Vercel adds the API to the provider's name, as in `openai.chat`.
        properties["$ai_provider"] = (provider.partition(".")[0] if is_vercel else provider).lower()
    if type(reasons := properties.get("$ai_stop_reason")) is list:
        properties["$ai_stop_reason"] = reasons[0] if reasons else None
    properties["$ai_cache_reporting_exclusive"] = False  # every convention counts cached tokens in
    return properties
