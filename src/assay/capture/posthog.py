"""PostHog's capture protocol: v1 and v0 batches, a bare list of events, or a single event."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime
from functools import cache
from typing import Any
from uuid import UUID, uuid4, uuid5

import msgspec

from assay.capture import limits
from assay.capture.batch import (
    REPAIRS,
    SENT_TIMESTAMP,
    Batch,
    Refusal,
    enrich,
    is_plausible,
    parse_body,
    too_big,
)
from assay.capture.room import Room, most_values
from assay.errors import InvalidInput
from assay.events.event import EVALUATION, Event, Origin
from assay.events.packing import ENTRY_SIZE, in_groups
from assay.events.strict_json import parse_or_keep, plain_type, repair
from assay.times import SECOND, to_micros

__all__ = ["Refusal", "read_batch", "read_event", "read_in_parts", "v0_answer", "v1_answer", "v1_results"]

_MOST_REFUSALS_LISTED = 100
_CANONICAL_UUID = re.compile(r"[0-9a-f]{8}-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{12}")
_UNIX_TIME = re.compile(r"[1-9][0-9]{8,18}(\.[0-9]+)?")
_NIL_UUID = str(UUID(int=0))
_OWN_IDS = UUID("8d0c5f0e-6c1b-4b53-9a55-3f6f1c2a7e41")
_TOKEN_KEYS = ("api_key", "token", "$token")
_BYTES_FOR_AN_UNPARSED_EVENT = 64
_OK = msgspec.Raw(b'{"result":"ok"}')
_REPAIRED = msgspec.Raw(b'{"result":"warning","details":"repaired"}')


class _Envelope(msgspec.Struct):
    batch: list[msgspec.Raw]
    api_key: str | None = None
    token: str | None = None
    dollar_token: str | None = msgspec.field(default=None, name="$token")


_open_envelope = msgspec.json.Decoder(_Envelope | list[msgspec.Raw]).decode


def read_in_parts(body: bytes, received_at: int, room: Room) -> Iterator[Batch]:
    """Only one part of a large body need be in memory at a time. The first has the token."""
    envelope = _envelope(body, room) if len(body) > ENTRY_SIZE else None
    if envelope is None or not envelope.batch:
        yield read_batch(body, received_at, room)
        return
    for events in in_groups(envelope.batch, limits.MAX_BATCH_EVENTS, ENTRY_SIZE):
        part = read_batch(msgspec.json.encode({"batch": events}), received_at, room)
        part.token = envelope.api_key or envelope.token or envelope.dollar_token or part.token
        yield part


def _envelope(body: bytes, room: Room) -> _Envelope | None:
    """None for a single event, and for JSON that only the forgiving parser reads."""
    limits.check_json_values(body)
    room.check(most_values(body) * _BYTES_FOR_AN_UNPARSED_EVENT)
    try:
        opened = _open_envelope(body)
    except (ValueError, RecursionError):
        return None
    envelope = opened if isinstance(opened, _Envelope) else _Envelope(opened)
    limits.check_event_count(len(envelope.batch))
    return envelope


def read_batch(body: bytes, received_at: int, room: Room | None = None) -> Batch:
    """Raises InvalidInput or TooLarge only for a fault of the whole body. An odd event costs only itself."""
    room = room or Room()
    limits.check_json_values(body)
    room.check_parsing(body)
    try:
        plain = _plain_batch_decoder().decode(body)
    except (ValueError, RecursionError):
        room.check_parsing(body, copies=2)  # repairing copies each value
        return _read_any_batch(body, received_at)
    _check_counts(plain.batch, body)
    batch = Batch(plain.api_key or plain.token or _token(plain.batch[:1]))
    may_be_big = len(body) > limits.MAX_EVENT_BYTES
    for fields in plain.batch:
        batch.add(_event(fields, received_at, "sdk", set(), may_be_big))
    return batch


def read_event(value: object, received_at: int, origin: Origin = "sdk") -> Event | Refusal:
    """One event from any JSON value, such as `strict_json.loads` gives."""
    repairs: set[str] = set()
    fields = repair(value, repairs)
    if type(fields) is not dict:
        return Refusal(
            "", "", "invalid_event", "An event must be a JSON object with `event` and `properties`."
        )
    return _event(fields, received_at, origin, repairs, may_be_big=True)


def v0_answer(refusals: list[Refusal]) -> bytes:
    """The body of the 200 on `/batch/` and its like."""
    return msgspec.json.encode({"status": 1, **_refused(refusals)})


def v1_results(events: list[Event]) -> dict[str, object]:
    return {event.uuid: _REPAIRED if REPAIRS in event.properties else _OK for event in events}


def v1_answer(results: dict[str, object], refusals: list[Refusal]) -> bytes:
    """The body of the 200 on the `/i/v1/` paths. The SDKs take a 200 without `results` for a failure."""
    dropped = {}
    for refusal in refusals:
        if refusal.uuid:
            limit = {"limit": limits.MAX_EVENT_BYTES} if refusal.reason == "ai_event_too_big" else {}
            dropped[refusal.uuid] = {"result": "drop", "details": refusal.reason, **limit}
    return msgspec.json.encode({"results": results | dropped, **_refused(refusals)})


def _refused(refusals: list[Refusal]) -> dict[str, object]:
    if not refusals:
        return {}
    return {"refused": len(refusals), "refusals": refusals[:_MOST_REFUSALS_LISTED]}


def _check_counts(events: list[Any], body: bytes) -> None:
    limits.check_event_count(len(events))
    if len(body) > limits.MAX_EVENT_BYTES:
        # Properties that come as JSON text are the one text that must be unpacked.
        sent = [fields.get("properties") for fields in events if type(fields) is dict]
        texts = [properties for properties in sent if type(properties) is str]
        limits.check_json_values("".join(texts).encode(errors="replace"))


@cache
def _plain_batch_decoder() -> "msgspec.json.Decoder[Any]":
    """Reads what the SDKs send nearly always: a batch in which nothing needs repair."""
    events: Any = list[dict[str, plain_type()]]  # type: ignore[misc]
    fields: list[Any] = [("batch", events), ("api_key", str, ""), ("token", str, "")]
    return msgspec.json.Decoder(msgspec.defstruct("PlainBatch", fields))


def _read_any_batch(body: bytes, received_at: int) -> Batch:
    document = parse_body(body)
    values = document.get("batch", [document]) if type(document) is dict else document
    if type(values) is not list:
        raise InvalidInput('Send {"batch": [...]} with a list of events, or a single event.', attr="batch")
    _check_counts(values, body)
    batch = Batch(_token([document, *values[:1]]))
    for value in values:
        batch.add(read_event(value, received_at))
    return batch


def _token(holders: list[Any]) -> str | None:
    objects = [holder for holder in holders if type(holder) is dict]
    for holder in [*objects, *(holder.get("properties") for holder in objects)]:
        for key in _TOKEN_KEYS:
            if type(holder) is dict and type(token := holder.get(key)) is str and token:
                return str(repair(token, set()))
    return None


def _event(
    fields: dict[str, Any], received_at: int, origin: Origin, repairs: set[str], may_be_big: bool
) -> Event | Refusal:
    uuid, name = _uuid(fields.get("uuid")), fields.get("event")
    if type(name) is not str or not 0 < len(name) <= limits.MAX_NAME_LENGTH:
        detail = (
            f"`event` must be a name of 1 to {limits.MAX_NAME_LENGTH} characters, such as $ai_generation."
        )
        return Refusal(uuid, "", "invalid_event_name", detail)
    if name == EVALUATION:
        detail = f"Only Assay writes {EVALUATION} events, since anyone may hold the capture token."
        return Refusal(uuid, name, "reserved_event_name", detail)
    if may_be_big and (size := len(msgspec.json.encode(fields))) > limits.MAX_EVENT_BYTES:
        return too_big(uuid, name, size)
    properties = _properties(fields)
    if properties is None:
        return Refusal(uuid, name, "invalid_properties", "`properties` must be a JSON object.")
    event = Event(uuid or str(uuid4()), name, "", received_at, properties, received_at, origin)
    event.distinct_id = _distinct_id(fields.get("distinct_id"), event)
    if is_plausible(timestamp := _micros(sent := fields.get("timestamp")), received_at):
        event.timestamp = timestamp
    else:
        event.stamped_on_arrival = bool(uuid)
        if sent not in (None, ""):
            repairs.add("unusable_timestamp")
            properties[SENT_TIMESTAMP] = sent
    return enrich(event, repairs)


def _properties(fields: dict[str, Any]) -> dict[str, Any] | None:
    properties = fields.get("properties") or {}
    if type(properties) is str:
        properties = parse_or_keep(properties)
    if type(properties) is not dict:
        return None
    if session := fields.get("session_id"):  # v1 lifts it out of the properties
        properties.setdefault("$session_id", session)
    return properties


def _uuid(sent: object) -> str:
    """'' where the client gave none. The nil uuid is an unset field, not an id that all events share."""
    if type(sent) is str and _CANONICAL_UUID.fullmatch(sent):
        return "" if sent == _NIL_UUID else sent
    if type(sent) not in (str, int) or not sent:
        return ""
    try:
        return _uuid(str(UUID(str(sent))))
    except ValueError:
        return str(uuid5(_OWN_IDS, str(sent)))


def _distinct_id(sent: object, event: Event) -> str:
    if type(sent) in (str, int, float) and sent != "":
        return str(sent)
    return event.text("distinct_id") or event.trace_id or event.uuid


def _micros(sent: object) -> int:
    """ISO 8601, in UTC unless it says otherwise, or Unix time in any usual unit. 0 for anything else."""
    if type(sent) is str:
        if _UNIX_TIME.fullmatch(sent):  # some of these would also pass for a compact ISO date
            return _micros(msgspec.json.decode(sent))
        try:
            instant = datetime.fromisoformat(sent)
        except ValueError:
            return 0
        return to_micros(instant if instant.tzinfo else instant.replace(tzinfo=UTC))
    if (type(sent) is int or type(sent) is float) and 0 < sent < 1e20:
        # 10**11 seconds is the year 5138, and 10**11 milliseconds is 1973.
        per_second = next(unit for unit in (1, 10**3, 10**6, 10**9) if sent < unit * 10**11)
        return int(sent * SECOND // per_second)
    return 0
