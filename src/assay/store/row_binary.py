"""ClickHouse's RowBinary encoding, which it reads at twice the speed of MsgPack or JSON."""

import struct
from collections.abc import Sequence

_float = struct.Struct("<d").pack
_SHORT_LENGTHS = [bytes([length]) for length in range(128)]

uint32 = struct.Struct("<I").pack
int64 = struct.Struct("<q").pack
float64 = _float
NULL = b"\x01"
NULLABLE_BOOL = {None: NULL, False: b"\0\0", True: b"\0\1"}


def length(size: int) -> bytes:
    """LEB128."""
    if size < 0x80:
        return _SHORT_LENGTHS[size]
    if size < 0x4000:
        return (size & 0x7F | 0x80 | size >> 7 << 8).to_bytes(2, "little")
    return bytes([size & 0x7F | 0x80]) + length(size >> 7)


def blob(data: bytes) -> bytes:
    return length(len(data)) + data


def string(text: str) -> bytes:
    data = text.encode(errors="replace")
    size = len(data)
    return (_SHORT_LENGTHS[size] if size < 0x80 else length(size)) + data


def uuid(text: str) -> bytes:
    """Two little-endian halves, the high one first."""
    backwards = bytes.fromhex(text.replace("-", ""))[::-1]
    return backwards[8:] + backwards[:8]


def nullable_float(number: float | None) -> bytes:
    return NULL if number is None else b"\0" + _float(number)


def strings(texts: Sequence[str]) -> bytes:
    return length(len(texts)) + b"".join(map(string, texts))


def uint32s(numbers: Sequence[int]) -> bytes:
    return length(len(numbers)) + struct.pack(f"<{len(numbers)}I", *numbers)
