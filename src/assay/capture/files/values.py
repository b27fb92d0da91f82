"""Times and numbers as people and spreadsheets write them. What has two readings is never guessed."""

import math
import re
import unicodedata
from contextlib import suppress
from datetime import UTC, datetime, tzinfo
from typing import Any

from dateutil import parser, tz

from assay.capture.files.rows import BadRow, Options, UnreadableFile, shown

_BLANKS = frozenset({"", "-", "na", "n/a", "nan", "null", "none"})
_COMPACT_DATE = re.compile(r"(?:19|20)\d{6}(?:\d{4}|\d{6})?")
_DAY_NUMBER = re.compile(r"4\d{4}(?:[.,]\d+)?")
_UNIX_TIME = re.compile(r"[1-9]\d{8,18}(?:\.\d+)?")
_DAY_AND_MONTH = re.compile(r"(?<![\d:./-])(\d\d?)([-/.]) ?(\d\d?)\2 ?(\d{4}|\d\d)(?![\d:])")
# dateutil reads GMT+1 with the sign of POSIX, which is the opposite of everyone else's.
_BEFORE_OFFSET = re.compile(r"(?:GMT|UTC)(?=[+-]\d)")
_DEFAULTS = (datetime(2000, 1, 1), datetime(2004, 3, 3))  # noqa: DTZ001
_GROUPED = re.compile(r"[1-9]\d{0,2}([.,])\d{3}(?:\1\d{3})*")
_PLAIN_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,14})(?:([.,])[0-9]+)?")


def is_blank(value: Any) -> bool:
    return value is None or (type(value) is str and value.strip().lower() in _BLANKS)


def read_time(value: Any, options: Options) -> str:
    """ISO 8601 in UTC, or the digits of a Unix time."""
    text = str(value).strip()
    if _UNIX_TIME.fullmatch(text) and not _COMPACT_DATE.fullmatch(text):
        return text
    try:
        instant = _instant(text, options)
        return instant.replace(tzinfo=instant.tzinfo or options.zone).astimezone(UTC).isoformat()
    except (ValueError, OverflowError):
        if _DAY_NUMBER.fullmatch(text):
            raise BadRow(
                f"{shown(value)} is not a date, but may be a spreadsheet's number for one. Format the column"
                " as dates, and save the file again."
            ) from None
        raise BadRow(
            f"{shown(value)} is not a date. Write it as 2026-01-31 09:30:00 or 2026-01-31T09:30:00+01:00, or"
            " choose another column with --timestamp."
        ) from None


def _instant(text: str, options: Options) -> datetime:
    if not text.isdigit():
        with suppress(ValueError):
            return datetime.fromisoformat(text)
    if len(text) > 100 or (text.replace(".", "", 1).isdigit() and not _COMPACT_DATE.fullmatch(text)):
        raise ValueError
    text = _DAY_AND_MONTH.sub(lambda date: _year_first(date, options.day_first), text)
    # A part that the text lacks would be taken from the default, and so differ.
    one, other = (parser.parse(_BEFORE_OFFSET.sub(" ", text), default=at, tzinfos=_zone) for at in _DEFAULTS)
    if one != other:
        raise ValueError
    return one


def _year_first(date: re.Match[str], day_first: bool | None) -> str:
    first = int(date[1])
    second = int(date[3])
    year = date[4]
    if day_first is None:
        if len(year) == 2 or (first != second and max(first, second) <= 12):
            raise UnreadableFile(
                f"{date[0]!r} can be read in more than one way. Import again with --day-first or"
                " --month-first; no row is added twice."
            )
        day_first = first > 12
    day, month = (first, second) if day_first else (second, first)
    return datetime(int(year if len(year) == 4 else f"20{year}"), month, day, tzinfo=UTC).strftime("%Y-%m-%d")


def _zone(name: str | None, offset: int | None) -> tzinfo | None:
    if name and offset is None:
        raise ValueError("an abbreviation such as CST names several zones")
    return None if offset is None else tz.tzoffset(name, offset)


def read_number(value: Any, column: str, options: Options, *, whole: bool) -> float:
    number = value
    if type(value) is str:
        text = "".join(unicodedata.normalize("NFKC", value).split()).replace("'", "").removeprefix("$")
        with suppress(ValueError):
            number = float(_with_decimal_point(text, options.decimal_comma, whole))
    if type(number) not in (int, float) or not math.isfinite(number) or (whole and number % 1):
        kind = "whole number" if whole else "number"
        raise BadRow(f"`{column}` is {shown(value)}, which is not a {kind}. Correct it or leave it empty.")
    return int(number) if whole and abs(number) < 2**53 else float(number)


def _with_decimal_point(text: str, decimal_comma: bool | None, whole: bool) -> str:
    if grouped := _GROUPED.fullmatch(text):
        mark = grouped[1]
        if decimal_comma is None and mark == "," and not whole and text.count(mark) == 1:
            raise UnreadableFile(
                f"{text!r} can be read in two ways. Import again with --decimal-comma or --decimal-point;"
                " no row is added twice."
            )
        if whole or text.count(mark) > 1 or (mark == ".") == bool(decimal_comma):
            return text.replace(mark, "")
    if text.rfind(",") > text.rfind("."):
        return text.replace(".", "").replace(",", ".")
    return text.replace(",", "")


def read_cell(text: str, separator: str, options: Options) -> str | float | bool:
    """A number only where no digit is lost, so that 007 and 3.10 stay as they are."""
    if not (number := _PLAIN_NUMBER.fullmatch(text)):
        return {"true": True, "false": False}.get(text.lower(), text) if len(text) <= 5 else text
    if not (mark := number[1]):
        return int(text)
    if options.decimal_comma is None:  # spreadsheets that write decimal commas separate with semicolons
        is_decimal = mark == "." or (separator == ";" and not _GROUPED.fullmatch(text.removeprefix("-")))
    else:
        is_decimal = (mark == ",") == options.decimal_comma
    digits = text.replace(",", ".")
    return float(digits) if is_decimal and str(float(digits)) == digits else text
