"""From a request's bytes to what the inbox keeps and the client hears. It is pure, so a worker can do it."""

import io
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from assay.capture import limits, otlp, posthog
from assay.capture.batch import Batch, Refusal, all_refused
from assay.capture.encoding import is_compressed, unpack_up_to, unpacked_pieces
from assay.capture.room import NeedsRoom, Room
from assay.errors import InvalidInput
from assay.events import prices
from assay.events.packing import Packed, pack_for_inbox

Protocol = Literal["posthog_v0", "posthog_v1", "otlp_traces", "otlp_logs"]

_JSON = "application/json"
_COPIES_OF_SENT = 2
"""The owner's and the worker's."""
_COPIES_OF_UNPACKED = 2
"""Itself, and its events once they are packed."""
_COPIES_IN_PASSING = 2
"""While the body goes to the worker or the events come back. Nothing is being parsed then."""


class RawRequest(NamedTuple):
    protocol: Protocol
    body: bytes
    content_encoding: str
    content_type: str
    received_at: int


class HttpAnswer(NamedTuple):
    body: bytes
    media_type: str
    headers: dict[str, str] | None = None


@dataclass
class Prepared:
    answer: HttpAnswer | InvalidInput
    """To give once the entries are kept. An error, where a 200 would pass for "kept" although nothing was."""
    entries: list[Packed]
    token: str | None = None
    """The project's token, where the body carries it."""
    refused: Counter[str] = field(default_factory=Counter)
    """By reason."""
    details: dict[str, str] = field(default_factory=dict)
    """Of each reason's last refusal."""


def prepare(sent: RawRequest, room_size: int) -> Prepared | int:
    """Gives the room that it needs, where `room_size` bytes are too few. Raises InvalidInput or TooLarge."""
    room = Room(room_size)
    try:
        return _READERS[sent.protocol](sent, _unpacked(sent, room), room)
    except NeedsRoom as needed:
        return needed.size


def least_room(sent_size: int, unpacked_size: int) -> int:
    return _COPIES_OF_SENT * sent_size + (_COPIES_OF_UNPACKED + _COPIES_IN_PASSING) * unpacked_size


def warm_up() -> None:
    """Does ahead of time what would make the first request slow."""
    posthog.read_batch(b'{"batch": []}', 0)
    otlp.read_traces(b"", "", 0)
    prices.load()


def _unpacked(sent: RawRequest, room: Room) -> bytes:
    body: bytes | None = sent.body
    if is_compressed(sent.content_encoding):
        body = unpack_up_to(io.BytesIO(sent.body), sent.content_encoding, room.left // least_room(0, 1))
    if body is None:
        size = sum(map(len, unpacked_pieces(io.BytesIO(sent.body), sent.content_encoding)))
        raise NeedsRoom(least_room(len(sent.body), size))
    room.check(least_room(len(sent.body), len(body)))
    room.take(_COPIES_OF_SENT * len(sent.body) + _COPIES_OF_UNPACKED * len(body))
    return body


def _posthog(sent: RawRequest, body: bytes, room: Room) -> Prepared:
    is_v1 = sent.protocol == "posthog_v1"
    token, entries, refusals = None, list[Packed](), list[Refusal]()
    results: dict[str, object] = {}
    for number, part in enumerate(posthog.read_in_parts(body, sent.received_at, room)):
        if number == 0:
            token = part.token
        entries += pack_for_inbox(part.events)
        refusals += part.refusals
        if is_v1:
            results |= posthog.v1_results(part.events)
        part.events.clear()  # before the next part is parsed

    # Version 1 refuses by uuid within a 200, and the SDKs need that to send a large event again.
    names_refusals = is_v1 and any(refusal.uuid for refusal in refusals)
    answer: HttpAnswer | InvalidInput
    if refusals and not entries and not names_refusals:
        answer = all_refused(refusals)
    elif is_v1:
        headers = {limits.MAX_EVENT_BYTES_HEADER: str(limits.MAX_EVENT_BYTES)}
        answer = HttpAnswer(posthog.v1_answer(results, refusals), _JSON, headers)
    else:
        answer = HttpAnswer(posthog.v0_answer(refusals), _JSON)
    return _with_refusals(Prepared(answer, entries, token), refusals)


def _otlp_traces(sent: RawRequest, body: bytes, room: Room) -> Prepared:
    batch, reply, media_type = otlp.read_traces(body, sent.content_type, sent.received_at, room)
    if batch.refusals and not batch.events:
        return _of_batch(batch, all_refused(batch.refusals))
    return _of_batch(batch, HttpAnswer(reply, media_type))


def _otlp_logs(sent: RawRequest, body: bytes, room: Room) -> Prepared:
    batch, reply, media_type = otlp.read_logs(body, sent.content_type, room)
    return _of_batch(batch, HttpAnswer(reply, media_type))


def _of_batch(batch: Batch, answer: HttpAnswer | InvalidInput) -> Prepared:
    return _with_refusals(Prepared(answer, pack_for_inbox(batch.events)), batch.refusals)


def _with_refusals(prepared: Prepared, refusals: list[Refusal]) -> Prepared:
    for refusal in refusals:
        prepared.refused[refusal.reason] += 1
        prepared.details[refusal.reason] = refusal.detail
    return prepared


_READERS: dict[Protocol, Callable[[RawRequest, bytes, Room], Prepared]] = {
    "posthog_v0": _posthog,
    "posthog_v1": _posthog,
    "otlp_traces": _otlp_traces,
    "otlp_logs": _otlp_logs,
}
