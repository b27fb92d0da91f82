"""Hog's values are Python's: None, bool, int, float, str, list, tuple, dict and functions.

Dates, intervals and errors are dicts with PostHog's keys, so `e.message` and their JSON form need no code.
They have classes of their own so that data cannot pass for one.
"""

from datetime import UTC, date, datetime, tzinfo
from types import FunctionType
from typing import Any
from zoneinfo import ZoneInfo

from assay.events.parts import text_of_parts
from assay.hog.errors import Failure
from assay.hog.execution import Execution

NUMBERS = (int, float, bool)
CONTAINERS = (list, tuple, dict)
TEXT_ADVICE = "The model's answer as a string is `reply_text`; `toString(x)` writes out any value."


class Record(dict[str, Any]):
    """A value that reads like an object but cannot be changed."""


class Date(Record):
    def __init__(self, day: date) -> None:
        super().__init__(__hogDate__=True, year=day.year, month=day.month, day=day.day)


class DateTime(Record):
    def __init__(self, seconds: float, zone: str = "UTC") -> None:
        super().__init__(__hogDateTime__=True, dt=seconds, zone=zone)


class Interval(Record):
    def __init__(self, amount: float, unit: str) -> None:
        super().__init__(__hogInterval__=True, value=amount, unit=unit)


class Error(Record):
    def __init__(self, kind: str, message: object = None, payload: object = None) -> None:
        super().__init__(
            __hogError__=True, type=kind, message=message or "An error occurred", payload=payload
        )


TYPE_NAMES: dict[type, str] = {
    type(None): "null",
    bool: "boolean",
    int: "integer",
    float: "float",
    str: "string",
    list: "array",
    tuple: "tuple",
    dict: "object",
    FunctionType: "function",
    Date: "date",
    DateTime: "datetime",
    Error: "error",
}


def type_name(value: object) -> str:
    return TYPE_NAMES.get(type(value), "object")


def describe(value: object) -> str:
    """A value's type, for the middle of a sentence."""
    return with_article(type_name(value))


def with_article(name: str) -> str:
    if name == "null":
        return name
    return f"an {name}" if name[0] in "aeiou" else f"a {name}"


def text_of(value: object) -> str | None:
    """A string, or the text of a message's content parts. None for any other value."""
    if isinstance(value, str):
        return value
    return "" if value == [] else text_of_parts(value)


def zone_named(name: str) -> tzinfo:
    try:
        return UTC if name == "UTC" else ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise Failure(f"Unknown time zone {name[:60]!r}", "Use a name such as 'Europe/Paris'.") from None


def instant_of(value: object, zone: tzinfo = UTC) -> datetime | None:
    """Read a datetime in its own zone; read a date, ISO text or seconds in `zone`. None for other types."""
    try:
        match value:
            case DateTime():
                return datetime.fromtimestamp(value["dt"], zone_named(value["zone"]))
            case Date():
                return datetime(value["year"], value["month"], value["day"], tzinfo=zone)
            case int() | float():
                return datetime.fromtimestamp(value, zone)
            case str():
                written = datetime.fromisoformat(value.strip())
                return written.astimezone(zone) if written.tzinfo else written.replace(tzinfo=zone)
    except (ValueError, OverflowError, OSError):
        advice = "Use seconds since 1970, or ISO text such as '2027-01-31T09:00:00Z'."
        raise Failure(f"{str(value)[:60]!r} is not a date or a time", advice) from None
    return None


def copied(run: Execution, value: Any) -> Any:
    """A deep copy, for a program that may change what it reads from a global."""
    if not isinstance(value, CONTAINERS):
        return value
    run.reserve(run.weigh(value))
    return _copy(value)


def _copy(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _copy(item) for key, item in value.items()}
    return type(value)(map(_copy, value)) if isinstance(value, (list, tuple)) else value


def exported(run: Execution, value: Any) -> Any:
    """A copy made of JSON's types alone, which shares nothing with the globals."""
    if isinstance(value, CONTAINERS):
        run.reserve(run.weigh(value))
    return as_plain(value)


def as_plain(value: Any) -> Any:
    """As `exported`, for a value that has been weighed."""
    if isinstance(value, (list, tuple)):
        return [as_plain(item) for item in value]
    if isinstance(value, dict):
        return {key: as_plain(item) for key, item in value.items()}
    return value.__doc__ if isinstance(value, FunctionType) else value


def function_label(name: str, parameter_count: int) -> str:
    """How a function prints. It is kept as the function's docstring."""
    return f"fn<{name}({parameter_count})>"
