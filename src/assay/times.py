"""Instants. The write path counts microseconds since the epoch; everything else uses aware datetimes."""

import re
import time
from datetime import UTC, datetime, timedelta, tzinfo

from dateutil.relativedelta import relativedelta

SECOND = 1_000_000
MINUTE = 60 * SECOND
DAY = 24 * 60 * MINUTE

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_RELATIVE = re.compile(r"(?:-(\d{1,4}))?([Mhdwmy])(Start|End)?")
_UNITS = {
    "M": relativedelta(minutes=1),
    "h": relativedelta(hours=1),
    "d": relativedelta(days=1),
    "w": relativedelta(weeks=1),
    "m": relativedelta(months=1),
    "y": relativedelta(years=1),
}
_HOUR_START = relativedelta(minute=0, second=0, microsecond=0)
_DAY_START = _HOUR_START + relativedelta(hour=0)
_STARTS = {
    "M": relativedelta(second=0, microsecond=0),
    "h": _HOUR_START,
    "d": _DAY_START,
    "w": _DAY_START + relativedelta(days=-6, weekday=0),
    "m": _DAY_START + relativedelta(day=1),
    "y": _DAY_START + relativedelta(month=1, day=1),
}


def now() -> datetime:
    return datetime.now(UTC)


def now_micros() -> int:
    return time.time_ns() // 1000


def to_micros(instant: datetime) -> int:
    return (instant - _EPOCH) // _MICROSECOND


def from_micros(micros: int) -> datetime:
    return _EPOCH + micros * _MICROSECOND


def parse_instant(text: str, zone: tzinfo, at: datetime) -> datetime:
    """Read ISO 8601, or a distance back from `at` such as `-7d`, `-12h`, `-1mStart`, `-1dEnd` or `now`.

    A time without an offset is read in `zone`. Raises ValueError, with advice, on anything else.
    """
    text = text.strip()
    try:
        if text == "now":
            return at.astimezone(zone)
        if (relative := _RELATIVE.fullmatch(text)) and (relative[1] or relative[3]):
            instant = at.astimezone(zone) - _UNITS[relative[2]] * int(relative[1] or 0)
            if relative[3]:
                instant += _STARTS[relative[2]]
            return instant + _UNITS[relative[2]] if relative[3] == "End" else instant
        instant = datetime.fromisoformat(text)
    except (ValueError, OverflowError):
        raise ValueError(
            f"{text[:40]!r} is not a time. Write it as 2027-01-31, 2027-01-31T09:00:00Z, or as a distance"
            " back such as -30M (minutes), -12h, -7d, -2w or -1m (months)."
        ) from None
    return instant if instant.tzinfo else instant.replace(tzinfo=zone)
