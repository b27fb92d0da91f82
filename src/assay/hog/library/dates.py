"""Built-ins for dates and times. A datetime is read in its own zone, and anything else in UTC."""

import re
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import Any

from dateutil.relativedelta import relativedelta

from assay.hog.errors import Failure
from assay.hog.execution import Execution
from assay.hog.library.registry import builtin
from assay.hog.values import Date, DateTime, Interval, describe, instant_of, zone_named

_FIELDS = ("year", "month", "day", "hour", "minute", "second")
_SECONDS = {"second": 1, "minute": 60, "hour": 3600, "day": 86_400, "week": 7 * 86_400}
_MONTHS = {"month": 1, "year": 12}
_STRFTIME = {code: f"%{code}" for code in "abdgGHIjmpSuVwyYz%"} | {
    "c": "%m",
    "C": "%y",
    "D": "%m/%d/%y",
    "F": "%Y-%m-%d",
    "h": "%I",
    "i": "%M",
    "k": "%H",
    "l": "%I",
    "M": "%B",
    "n": "\n",
    "r": "%I:%M %p",
    "R": "%H:%M",
    "s": "%S",
    "t": "\t",
    "T": "%H:%M:%S",
    "W": "%A",
}
_COMPUTED: dict[str, Callable[[datetime], object]] = {
    "e": lambda time: time.day,
    "f": lambda time: f"{time.microsecond // 1000:03}",
    "Q": lambda time: (time.month + 2) // 3,
}


def _instant(value: Any, zone: str | None = None) -> datetime:
    instant = instant_of(value, zone_named(zone or "UTC"))
    if instant is None:
        raise Failure(f"Cannot read {describe(value)} as a date or a time")
    return instant


def _value(instant: datetime) -> DateTime:
    return DateTime(_whole_if_possible(instant.timestamp()), str(instant.tzinfo))


def _whole_if_possible(seconds: float) -> float:
    return int(seconds) if seconds.is_integer() else seconds


def _checked(unit: str, known: tuple[str, ...]) -> str:
    if unit not in known:
        raise Failure(f"Unknown unit of time {unit[:40]!r}", f"Use one of: {', '.join(known)}.")
    return unit


@builtin("now")
def now(run: Execution, _zone: Any = None) -> DateTime:
    """The current time. In an evaluation it is the target's timestamp."""
    return DateTime(run.now)


@builtin("today")
def today(run: Execution) -> Date:
    """The date of `now()`, in UTC."""
    return Date(_instant(run.now))


@builtin("toDate")
def to_date(time: datetime) -> Date:
    """The date of a datetime, of ISO text or of seconds since 1970."""
    return Date(time)


@builtin("toDateTime")
def to_date_time(value: Any, zone: str | None = None) -> DateTime:
    """A datetime from ISO text or seconds since 1970. Text without an offset is read in `zone`, or UTC."""
    instant = _instant(value, zone)
    return to_time_zone(instant, zone) if zone else _value(instant)


@builtin("toTimeZone")
def to_time_zone(time: datetime, zone: str) -> DateTime:
    """The same instant in a zone such as `'Asia/Tokyo'`."""
    return _value(time.astimezone(zone_named(zone)))


@builtin("fromUnixTimestamp")
def from_unix_timestamp(seconds: float) -> DateTime:
    """A datetime from seconds since 1970."""
    return _value(_instant(seconds))


@builtin("fromUnixTimestampMilli")
def from_unix_timestamp_milli(milliseconds: float) -> DateTime:
    """A datetime from milliseconds since 1970."""
    return from_unix_timestamp(milliseconds / 1000)


@builtin("toUnixTimestamp")
def to_unix_timestamp(value: Any, zone: str | None = None) -> float:
    """Seconds since 1970. A date, or text without an offset, is read in `zone`."""
    return _whole_if_possible(_instant(value, zone).timestamp())


@builtin("toUnixTimestampMilli")
def to_unix_timestamp_milli(value: Any, zone: str | None = None) -> int:
    """Milliseconds since 1970."""
    return round(to_unix_timestamp(value, zone) * 1_000_000) // 1000


@builtin("dateAdd")
def date_add(unit: str, amount: float, value: Any) -> Any:
    """Adds a `second`, `minute`, `hour`, `day`, `week`, `month` or `year`. A month's end is clamped."""
    start = _instant(value)
    if _checked(unit, (*_SECONDS, *_MONTHS)) in _MONTHS:
        end = start + relativedelta(months=int(amount * _MONTHS[unit]))
    else:
        # Days follow the wall clock across a change to summer time, and hours do not.
        clock = start if unit in ("day", "week") else start.astimezone(UTC)
        end = (clock + timedelta(seconds=amount * _SECONDS[unit])).astimezone(start.tzinfo)
    return Date(end) if isinstance(value, Date) else _value(end)


@builtin("addDays")
def add_days(value: Any, days: float) -> Any:
    """`dateAdd('day', days, value)`."""
    return date_add("day", days, value)


@builtin("dateDiff")
def date_diff(unit: str, start: datetime, end: datetime) -> int:
    """Whole units from `start` to `end`. Months and years are counted by the calendar."""
    if _checked(unit, (*_SECONDS, *_MONTHS)) in _SECONDS:
        return int((end.timestamp() - start.timestamp()) // _SECONDS[unit])
    years = end.year - start.year
    return years if unit == "year" else years * 12 + end.month - start.month


@builtin("dateTrunc")
def date_trunc(unit: str, time: datetime, _zone: Any = None) -> DateTime:
    """The start of its `second`, `minute`, `hour`, `day`, `week`, `month` or `year`."""
    if _checked(unit, (*_FIELDS, "week")) == "week":
        return date_trunc("day", time - timedelta(days=time.weekday()))
    finer = _FIELDS[_FIELDS.index(unit) + 1 :]
    starts: dict[str, Any] = {field: 1 if field in ("month", "day") else 0 for field in finer}
    return _value(time.replace(microsecond=0, **starts))


@builtin("toStartOfHour")
def start_of_hour(time: datetime) -> DateTime:
    """`dateTrunc('hour', time)`."""
    return date_trunc("hour", time)


@builtin("toStartOfDay")
def start_of_day(time: datetime, _zone: Any = None) -> DateTime:
    """`dateTrunc('day', time)`."""
    return date_trunc("day", time)


@builtin("toStartOfWeek")
def start_of_week(time: datetime, _mode: Any = None) -> DateTime:
    """The start of its week's Monday."""
    return date_trunc("week", time)


@builtin("toStartOfMonth")
def start_of_month(time: datetime) -> DateTime:
    """`dateTrunc('month', time)`."""
    return date_trunc("month", time)


def _interval_of(unit: str) -> Callable[..., Interval]:
    def interval_of(amount: float) -> Interval:
        return Interval(amount, unit)

    return interval_of


for _unit in "minute", "hour", "day", "month":
    _doc = "An object that describes an interval. `+` cannot use it: write `dateAdd`."
    builtin(f"toInterval{_unit.title()}", doc=_doc)(_interval_of(_unit))


@builtin("extract")
def extract(part: str, time: datetime) -> int:
    """Its `year`, `month`, `day`, `hour`, `minute` or `second`."""
    return int(getattr(time, _checked(part, _FIELDS)))


@builtin("toYear")
def to_year(time: datetime) -> int:
    """Its year."""
    return time.year


@builtin("toMonth")
def to_month(time: datetime) -> int:
    """Its month, from 1 to 12."""
    return time.month


@builtin("toYYYYMM")
def to_year_and_month(time: datetime) -> int:
    """Its year and month as a number, such as 202701."""
    return time.year * 100 + time.month


@builtin("formatDateTime")
def format_date_time(run: Execution, time: datetime, format: str, zone: str | None = None) -> str:
    """Text by ClickHouse's codes, as in `'%Y-%m-%d %H:%i:%S'`. `%i` is minutes and `%M` the month's name."""
    local = time.astimezone(zone_named(zone)) if zone else time

    def expand(match: re.Match[str]) -> str:
        code = run.timed(match[1])
        return str(_COMPUTED[code](local)) if code in _COMPUTED else local.strftime(_STRFTIME.get(code, ""))

    run.reserve(format.count("%") * 64)
    return re.sub("%(.)", expand, format)
