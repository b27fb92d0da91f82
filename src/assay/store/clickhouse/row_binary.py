"""ClickHouse's RowBinary encoding, which it reads at twice the speed of MsgPack or JSON."""

import struct
from collections.abc import Sequence
from functools import lru_cache

_nullable_float = struct.Struct("<xd").pack
_ONE_BYTE_LENGTHS = [bytes([size]) for size in range(0x80)]

uint32 = struct.Struct("<I").pack
int64 = struct.Struct("<q").pack
float64 = struct.Struct("<d").pack
NULL = b"\x01"
NULLABLE_BOOL = {None: NULL, False: b"\0\0", True: b"\0\1"}


@lru_cache(maxsize=1 << 14)
def length(size: int) -> bytes:
    """LEB128."""
    return bytes([size]) if size < 0x80 else bytes([size & 0x7F | 0x80]) + length(size >> 7)


def blob(data: bytes) -> bytes:
    return length(len(data)) + data


def string(text: str) -> bytes:
    data = text.encode("utf-8", "replace")
    size = len(data)
    return (_ONE_BYTE_LENGTHS[size] if size < 0x80 else length(size)) + data


def uuid(text: str) -> bytes:
    """Two little-endian halves, the high one first."""
    backwards = bytes.fromhex(text.replace("-", ""))[::-1]
    return backwards[8:] + backwards[:8]


def nullable_float(number: float | None) -> bytes:
    return NULL if number is None else _nullable_float(number)


def strings(texts: Sequence[str]) -> bytes:
    return length(len(texts)) + b"".join(map(string, texts))


def uint32s(numbers: Sequence[int]) -> bytes:
    return length(len(numbers)) + struct.pack(f"<{len(numbers)}I", *numbers)
