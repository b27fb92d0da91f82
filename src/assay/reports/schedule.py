"""Recurrence rules (RFC 5545), read on a time zone's wall clock."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime, time, timedelta, tzinfo
from itertools import islice

from dateutil.rrule import rrulestr

_PARTS = frozenset(
    {
        *("FREQ", "INTERVAL", "COUNT", "UNTIL", "WKST", "BYSETPOS"),
        *("BYSECOND", "BYMINUTE", "BYHOUR", "BYDAY", "BYMONTHDAY", "BYYEARDAY", "BYWEEKNO", "BYMONTH"),
    }
)
_ADVICE = "Write a rule such as FREQ=DAILY;BYHOUR=9 or FREQ=WEEKLY;BYDAY=MO;BYHOUR=9;BYMINUTE=30"
# dateutil searches until the year 9999 for a rule that never matches. The calendar repeats every 400
# years, so the search is made this much later, where that end is near.
_YEARS_AHEAD = 7600
_LARGEST_CLOCK_CHANGE = timedelta(hours=3)


class Schedule:
    """Raises ValueError, with advice, for a rule that is malformed or comes more often than hourly."""

    def __init__(self, rule: str, start: datetime, zone: tzinfo) -> None:
        self._zone = zone
        parts = _parts(rule)
        _check_pace(parts)
        # RFC 5545 would take the missing minute from the start, but "at 9" means 09:00.
        if "BYHOUR" in parts:
            parts.setdefault("BYMINUTE", "0")
        if "BYMINUTE" in parts:
            parts.setdefault("BYSECOND", "0")
        try:
            self._until = _until(parts.pop("UNTIL"), zone) if "UNTIL" in parts else None
            self._rule = rrulestr(";".join(map("=".join, parts.items())), dtstart=self._ahead(start))
            self._first = next(iter(self._rule), None)
        except (ValueError, LookupError, OverflowError, TypeError):
            raise ValueError(f"A value in this rule is out of range or misspelt. {_ADVICE}") from None

    def after(self, instant: datetime) -> datetime | None:
        return next(self._occurrences(instant), None)

    def interval(self, instant: datetime) -> timedelta | None:
        """The time between the next two occurrences."""
        upcoming = list(islice(self._occurrences(instant), 2))
        return upcoming[1] - upcoming[0] if len(upcoming) == 2 else None

    def _occurrences(self, after: datetime) -> Iterator[datetime]:
        """A time that the clocks skip comes as much later, and one that they repeat comes once."""
        if not self._first:
            return
        for ahead in self._rule.xafter(self._ahead(after) - _LARGEST_CLOCK_CHANGE):
            instant = ahead.replace(year=ahead.year - _YEARS_AHEAD, tzinfo=self._zone).astimezone(UTC)
            if self._until and instant > self._until:
                return
            if instant > after:
                after = instant
                yield instant

    def _ahead(self, instant: datetime) -> datetime:
        local = instant.astimezone(self._zone)
        return local.replace(year=local.year + _YEARS_AHEAD, tzinfo=None, fold=0)


def _parts(rule: str) -> dict[str, str]:
    if "DTSTART" in rule.upper():
        raise ValueError("Give the start as `starts_at` and its zone as `timezone_name`, not as DTSTART")
    parts: dict[str, str] = {}
    for part in filter(None, "".join(rule.upper().split()).removeprefix("RRULE:").split(";")):
        name, _, value = part.partition("=")
        if name not in _PARTS or name in parts or not re.fullmatch(r"[A-Z0-9,+-]+", value):
            raise ValueError(f"{part[:40]!r} is unknown, repeated or has no value. {_ADVICE}")
        parts[name] = value
    if "FREQ" not in parts:
        raise ValueError(f"The rule has no FREQ. {_ADVICE}")
    for name in ("INTERVAL", "COUNT"):
        if not re.fullmatch(r"0*[1-9]\d{0,5}", parts.get(name, "1")):
            raise ValueError(f"{name} must be a whole number from 1 to 999999")
    return parts


def _check_pace(parts: dict[str, str]) -> None:
    frequency = parts["FREQ"]
    filtered = any(name.startswith("BY") for name in parts)
    steps_in_an_hour = {"MINUTELY": 60, "SECONDLY": 3600}.get(frequency)
    too_fine = steps_in_an_hour and (filtered or int(parts.get("INTERVAL", 1)) < steps_in_an_hour)
    if too_fine or "," in parts.get("BYMINUTE", "") + parts.get("BYSECOND", ""):
        raise ValueError("A report can come hourly at most. Use FREQ=HOURLY, or `frequency: every_n`")
    if "BYSETPOS" in parts and frequency in ("HOURLY", "DAILY"):
        raise ValueError("BYSETPOS needs a weekly, monthly or yearly rule. Use BYHOUR to choose hours")


def _until(text: str, zone: tzinfo) -> datetime:
    until = datetime.fromisoformat(text)
    until = until if "T" in text else datetime.combine(until, time.max)
    return until if until.tzinfo else until.replace(tzinfo=zone)
