"""Reads JSON as clients really write it, and gives values that every later step can encode and query."""

import json
import math
import re
from functools import cache
from typing import Annotated, Any

import msgspec

MAX_DEPTH = 100
"""Levels kept in one value. ClickHouse reads no key of a document that is 1,024 levels deep."""
TOO_DEEP = "[nested too deeply]"

_PLAIN_DEPTH = 11
_INTEGERS = range(-(2**63), 2**64)
_SURROGATE = re.compile("[\ud800-\udfff]")
# The closing quote is optional so that an unfinished string is scanned once, not once per quote in it.
_STRING_OR_BRACKET = re.compile(r'"(?:[^"\\]++|\\.)*+"?|[\[\]{}]', re.DOTALL)


@cache
def plain_type() -> Any:
    """A msgspec type for values that need no repair, so that decoding them is also the check.

    The type doubles in size with each level, so the rare deeper value is left to `repair`.
    """
    scalar: Any = Annotated[int, msgspec.Meta(ge=-(2**63), le=2**63 - 1)] | float | str | bool | None
    value = scalar
    for _ in range(_PLAIN_DEPTH):
        value = scalar | list[value] | dict[str, value]  # type: ignore[valid-type]
    return value


@cache
def plain_decoder() -> "msgspec.json.Decoder[Any]":
    return msgspec.json.Decoder(plain_type())


def parse_or_keep(text: str) -> Any:
    """The repaired list or object that `text` spells, or else `text` itself."""
    if not text.lstrip().startswith(("[", "{")):
        return text
    try:
        return plain_decoder().decode(text)
    except ValueError:
        try:
            return repair(loads(text), set())
        except ValueError:
            return text


def loads(data: bytes | str) -> Any:
    """Parse JSON that may hold NaN, broken text, huge numbers or any nesting. Pass the value to `repair`.

    Raises ValueError where the data is not JSON at all.
    """
    try:
        return msgspec.json.decode(data)
    except (ValueError, RecursionError):
        text = data if isinstance(data, str) else data.decode("utf-8-sig", "surrogateescape")
    try:
        return json.loads(text, strict=False, parse_int=_integer)
    except RecursionError:
        return json.loads(_without_depths(text), strict=False, parse_int=_integer)


def repair(value: Any, repairs: set[str], depth: int = 0) -> Any:
    """A copy of a JSON value that is strict JSON. Adds the name of each kind of repair to `repairs`."""
    kind = type(value)
    if kind is str:
        if value.isascii() or not _SURROGATE.search(value):
            return value
        repairs.add("invalid_text")
        return _SURROGATE.sub("\ufffd", value)
    if kind is dict or kind is list:
        if depth >= MAX_DEPTH:
            repairs.add("too_deep")
            return TOO_DEEP
        if kind is list:
            return [repair(item, repairs, depth + 1) for item in value]
        return {repair(key, repairs): repair(item, repairs, depth + 1) for key, item in value.items()}
    if kind is float and not math.isfinite(value):
        repairs.add("not_finite")
        return None
    if kind is _Digits or (kind is int and value not in _INTEGERS):
        repairs.add("huge_integer")
        return str(value)
    return value


class _Digits(str):
    """An integer left as text, since Python refuses to convert one of thousands of digits."""


def _integer(digits: str) -> int | _Digits:
    return int(digits) if len(digits) <= 20 else _Digits(digits)


def _without_depths(text: str) -> str:
    """Put null for what lies far below `MAX_DEPTH`, which a recursive parser could not reach."""
    floor = 2 * MAX_DEPTH
    kept = []
    depth = start = 0
    for token in _STRING_OR_BRACKET.finditer(text):
        first = text[token.start()]
        if first in "[{":
            depth += 1
            if depth == floor:
                kept.append(text[start : token.start()])
        elif first != '"':
            if depth == floor:
                start = token.end()
            depth -= 1
    if depth:
        raise ValueError("its brackets do not match")
    return "null".join([*kept, text[start:]])
