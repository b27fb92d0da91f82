"""Counts the values in a body before any memory is spent on parsing it. What stands inside a text is none."""

from collections.abc import Mapping
from functools import cache
from typing import Any

JSON_MARKERS = b",[{"
"""Each is followed by a value."""
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"' + JSON_MARKERS))
_PIECE_SIZE = 1 << 18

PROTOBUF_MARKERS = b"\x0a\x12\x1a\x4a\x5a\x00"
"""The tags of the repeated fields that are read, and the zero that ends an empty or a padded one."""
_VARINT, _LENGTH_DELIMITED = 0, 2
_FIXED_SIZES = {1: 8, 5: 4}
_DEEPEST_MESSAGE = 200
"""Protobuf's parser gives up well before this."""


def json_values(document: bytes) -> int:
    # Without its escaped quotes, every second quote of a document ends a text.
    structure = document.replace(b"\\\\", b"").replace(b'\\"', b"").translate(None, _NOT_STRUCTURE)
    # Most texts are now empty. Dropping two quotes in a row moves nothing into or out of a text.
    structure = structure.replace(b'""', b"")
    count, starts_in_text = 0, False
    for start in range(0, len(structure), _PIECE_SIZE):
        between_quotes = structure[start : start + _PIECE_SIZE].split(b'"')
        outside_texts = between_quotes[1::2] if starts_in_text else between_quotes[::2]
        count += sum(map(len, outside_texts))
        if len(between_quotes) % 2 == 0:
            starts_in_text = not starts_in_text
    return count


def json_exceeds(document: bytes, most: int) -> bool:
    return _may_exceed(document, JSON_MARKERS, most) and json_values(document) > most


def protobuf_exceeds(body: bytes, descriptor: Any, most: int) -> bool:
    """Each field is a value. `descriptor` tells the fields that hold messages from those that hold text."""
    if not _may_exceed(body, PROTOBUF_MARKERS, most):
        return False
    return _protobuf_fields(body, 0, len(body), descriptor, most, depth=0) > most


def _may_exceed(body: bytes, markers: bytes, most: int) -> bool:
    """A quick estimate that takes texts for values too. It clears nearly every real request."""
    return len(body) > most and sum(map(body.count, markers)) > most


def _protobuf_fields(body: bytes, at: int, end: int, descriptor: Any, most: int, depth: int) -> int:
    """Of the message between `at` and `end`. Stops once past `most`, and where the message is broken."""
    messages, count = _message_fields(descriptor), 0
    while at < end and count <= most:
        count += 1
        tag, at = _varint(body, at, end)
        wire_type = tag & 7
        if wire_type == _LENGTH_DELIMITED:
            size, at = _varint(body, at, end)
            if size and at + size <= end and tag >> 3 in messages and depth < _DEEPEST_MESSAGE:
                count += _protobuf_fields(body, at, at + size, messages[tag >> 3], most - count, depth + 1)
            at += size
        elif wire_type == _VARINT:
            _, at = _varint(body, at, end)
        else:
            at += _FIXED_SIZES.get(wire_type, 0)
    return count


def _varint(body: bytes, at: int, end: int) -> tuple[int, int]:
    """The number, and the place after it. A broken number ends its message."""
    number = shift = 0
    while at < end and shift < 70:
        byte = body[at]
        at += 1
        if byte < 0x80:
            return number | byte << shift, at
        number |= (byte & 0x7F) << shift
        shift += 7
    return 0, end


@cache
def _message_fields(descriptor: Any) -> Mapping[int, Any]:
    return {field.number: field.message_type for field in descriptor.fields if field.message_type}
