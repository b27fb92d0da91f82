"""OpenTelemetry's protocol over HTTP: requests in protobuf or JSON, and the replies to them."""

from typing import NamedTuple

import msgspec

from assay.capture import limits
from assay.capture.batch import Batch, Refusal, note_repairs
from assay.capture.otlp import json_encoding, protobuf
from assay.capture.otlp.conventions import TEXT_SETTINGS
from assay.capture.otlp.duplicate_spans import without_twins
from assay.capture.otlp.mapping import MISSING_TEXT, event_name, to_event
from assay.capture.otlp.span_users import span_user, without_repeats
from assay.capture.room import Room
from assay.capture.value_count import JSON_MARKERS, PROTOBUF_MARKERS, json_values
from assay.events.event import Event

__all__ = ["MISSING_TEXT", "Export", "read_logs", "read_traces"]

_JSON = "application/json"
_PROTOBUF = "application/x-protobuf"
_MOST_NOTES = 5
_GROWTH_OF_A_RESOURCE = 6
"""Its attributes get a place in each span's properties, and are packed and passed on with each."""
_LOGS_ADVICE = (
    "Assay stores spans, not logs. To have a model's text put on its spans, set"
    f" {TEXT_SETTINGS['opentelemetry.instrumentation.openai_v2']}."
)


class Export(NamedTuple):
    batch: Batch
    reply: bytes
    """The body of the 200, to be sent once the batch is stored."""
    media_type: str


def read_traces(body: bytes, content_type: str, received_at: int, room: Room | None = None) -> Export:
    """Of a span without AI, only the user that it names is kept. Raises InvalidInput or TooLarge."""
    is_json, room = _is_json(content_type), room or Room()
    _check_room(body, is_json, room)
    batch, pairs, span_users, copied = Batch(), [], [], 0
    measured, resource_size = None, 0
    may_be_big, room_for_values = len(body) > limits.MAX_EVENT_BYTES, limits.MAX_VALUES
    for span in (json_encoding if is_json else protobuf).read_spans(body):
        if isinstance(span, Refusal):
            batch.add(span)
        elif name := event_name(span):
            if span.resource is not measured:  # the spans of one resource come together
                measured, resource_size = span.resource, len(msgspec.json.encode(span.resource))
            copied += resource_size + len(span.scope)
            limits.check_copied_size(copied)
            room.check(copied * _GROWTH_OF_A_RESOURCE)
            if isinstance(event := to_event(span, name, received_at), Refusal):
                batch.add(event)
            else:
                if may_be_big:
                    room_for_values -= _fit_values(event, room_for_values)
                pairs.append((span, event))
        elif named := span_user(span, received_at):
            span_users.append(named)
    batch.events = without_twins(pairs) + without_repeats(span_users)
    notes = [refusal.detail for refusal in batch.refusals]
    notes += [event.text(MISSING_TEXT) for event in batch.events if MISSING_TEXT in event.properties]
    message = " ".join(list(dict.fromkeys(notes))[:_MOST_NOTES])
    return _export(batch, is_json, "rejectedSpans", len(batch.refusals), message)


def read_logs(body: bytes, content_type: str, room: Room | None = None) -> Export:
    """Rejects every record, in the way that tells an exporter why and not to try again."""
    is_json, room = _is_json(content_type), room or Room()
    _check_room(body, is_json, room)
    count = (json_encoding if is_json else protobuf).count_log_records(body)
    batch = Batch(refusals=[Refusal("", "", "logs_not_stored", _LOGS_ADVICE)] if count else [])
    return _export(batch, is_json, "rejectedLogRecords", count, _LOGS_ADVICE if count else "")


def _check_room(body: bytes, is_json: bool, room: Room) -> None:
    # The zero among protobuf's markers is left out: it is common, and only ends what another marker began.
    markers = JSON_MARKERS if is_json else JSON_MARKERS + PROTOBUF_MARKERS.rstrip(b"\0")
    room.check_parsing(body, markers=markers)


def _fit_values(event: Event, room: int) -> int:
    """Gives the number of values that the event holds, after making it fit into `room`.

    JSON text in attributes is no part of the request's count of values, yet mapping has unpacked it. Where
    that takes too much memory, it becomes text again, from which messages are read just as well.
    """
    used = 0
    for key, value in list(event.properties.items()):
        if type(value) in (list, dict) and key.startswith("$ai_"):
            text = msgspec.json.encode(value)
            if used + (count := json_values(text)) <= room:
                used += count
            else:
                event.properties[key] = text.decode()
                note_repairs(event, {"kept_as_text"})
    return used


def _is_json(content_type: str) -> bool:
    return "json" in content_type.lower()


def _export(batch: Batch, is_json: bool, counter: str, rejected: int, message: str) -> Export:
    if is_json:
        return Export(batch, json_encoding.reply(counter, rejected, message), _JSON)
    return Export(batch, protobuf.reply(rejected, message), _PROTOBUF)
