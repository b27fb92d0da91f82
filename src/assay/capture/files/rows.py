"""What the readers of all formats share."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from datetime import UTC, tzinfo
from functools import partial
from typing import Any, TextIO, final

import msgspec

MAX_ROW_LENGTH = 32 << 20
"""In characters. It bounds memory, and lies well above the largest event."""
NOT_TEXT = "The text is not in UTF-8. Name its encoding, as in --encoding cp1252 or --encoding utf-16."
TOO_LONG = f"The row has over {MAX_ROW_LENGTH:,} characters."


@dataclass(frozen=True, eq=False)
class Options:
    input: str | None = None
    output: str | None = None
    timestamp: str | None = None
    """These three name a column or key. A `timestamp` of '' says that the rows have none."""
    day_first: bool | None = None
    decimal_comma: bool | None = None
    zone: tzinfo = UTC
    encoding: str = "utf-8-sig"


@final
class Row(msgspec.Struct, gc=False):
    place: str
    """Such as `line 7`."""
    fields: Any
    separator: str = ""
    """Set in a table, where every value is text that someone may have typed."""
    repairs: Collection[str] = ()


@final
class Refused(msgspec.Struct, frozen=True):
    place: str
    """'' for the whole file."""
    detail: str


class BadRow(Exception):
    """Costs one row."""


class UnreadableFile(Exception):
    """Ends the reading: what follows cannot be trusted, or needs the same option."""

    def __init__(self, detail: str, place: str = "") -> None:
        super().__init__(detail)
        self.place = place


def lines_of(text: TextIO) -> Iterator[str]:
    """A line longer than MAX_ROW_LENGTH comes in pieces."""
    return iter(partial(text.readline, MAX_ROW_LENGTH), "")


def is_decoded(text: str) -> bool:
    """False where it holds bytes that the encoding could not read."""
    try:
        return text.isascii() or bool(text.encode())
    except UnicodeEncodeError:
        return False


def shown(value: object) -> str:
    return repr(value if len(str(value)) <= 40 else f"{str(value)[:40]}...")
