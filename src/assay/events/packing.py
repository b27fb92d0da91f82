"""Events as the inbox keeps them. MessagePack copies text, where JSON would search it for what to escape."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import msgspec

from assay.events.event import Event

ENTRY_SIZE = 2 << 20
"""The most bytes in one entry of the inbox, unless it holds a single event."""

_encode = msgspec.msgpack.Encoder().encode
_unopened = msgspec.msgpack.Decoder(list[msgspec.Raw]).decode

unpack = msgspec.msgpack.Decoder(list[Event]).decode


class Packed(NamedTuple):
    body: bytes
    event_count: int


def pack(events: Sequence[Event]) -> Packed:
    return Packed(_encode(events), len(events))


def pack_for_inbox(events: Sequence[Event]) -> list[Packed]:
    return split(pack(events), len(events), ENTRY_SIZE) if events else []


def split(packed: Packed, most_events: int, most_bytes: int) -> list[Packed]:
    """In order, without decoding them. An event that is larger than `most_bytes` stands alone."""
    if packed.event_count <= most_events and len(packed.body) <= most_bytes:
        return [packed]
    groups = in_groups(_unopened(packed.body), most_events, most_bytes)
    return [Packed(_encode(group), len(group)) for group in groups]


def in_groups(events: list[msgspec.Raw], most_events: int, most_bytes: int) -> Iterator[list[msgspec.Raw]]:
    group: list[msgspec.Raw] = []
    size = 0
    for event in events:
        if group and (len(group) == most_events or size + len(event) > most_bytes):
            yield group
            group, size = [], 0
        group.append(event)
        size += len(event)
    if group:
        yield group
