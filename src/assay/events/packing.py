"""Events as the inbox keeps them. MessagePack copies text, where JSON would search it for what to escape."""

from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from assay.events.event import Event

_encode = msgspec.msgpack.Encoder().encode
_unopened = msgspec.msgpack.Decoder(list[msgspec.Raw]).decode

unpack = msgspec.msgpack.Decoder(list[Event]).decode


class Packed(NamedTuple):
    body: bytes
    event_count: int


def pack(events: Sequence[Event]) -> Packed:
    return Packed(_encode(events), len(events))


def split(packed: Packed, most_events: int, most_bytes: int) -> list[Packed]:
    """In order, without decoding them. An event that is larger than `most_bytes` stands alone."""
    if packed.event_count <= most_events and len(packed.body) <= most_bytes:
        return [packed]
    groups: list[list[msgspec.Raw]] = []
    size = 0
    for event in _unopened(packed.body):
        size += len(event)
        if not groups or len(groups[-1]) == most_events or size > most_bytes:
            groups.append([])
            size = len(event)
        groups[-1].append(event)
    return [Packed(_encode(group), len(group)) for group in groups]
