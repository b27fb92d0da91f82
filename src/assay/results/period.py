"""A stretch of time, and its division into the points of a chart."""

import re
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta, tzinfo
from itertools import count, takewhile

from dateutil.relativedelta import relativedelta

from assay.errors import InvalidInput
from assay.store.clickhouse.driver import literal
from assay.times import now, parse_instant

EARLIEST = datetime(1970, 1, 1, tzinfo=UTC)
LATEST = datetime(2200, 1, 1, tzinfo=UTC)
_MAX_POINTS = 100
_LOOK_BACKS = (timedelta(minutes=15), timedelta(hours=4), timedelta(days=3), timedelta(days=45))
_BARE_DAY = re.compile(r"\d{4}-\d\d-\d\d")
_STEPS = [
    ("hStart", relativedelta(minutes=5), timedelta(minutes=5)),
    ("hStart", relativedelta(hours=1), timedelta(hours=1)),
    ("dStart", relativedelta(days=1), timedelta(days=1)),
    ("wStart", relativedelta(weeks=1), timedelta(weeks=1)),
    ("mStart", relativedelta(months=1), timedelta(days=30)),
    ("yStart", relativedelta(years=1), timedelta.max / _MAX_POINTS / 2),
]


@dataclass(frozen=True)
class Period:
    start: datetime
    end: datetime
    """Not included."""
    zone: tzinfo
    open_ended: bool = False
    """It ends now, and also takes events from clients whose clocks run ahead."""

    @classmethod
    def parse(
        cls,
        date_from: str,
        date_to: str | None,
        zone: tzinfo,
        fields: tuple[str, str] = ("date_from", "date_to"),
    ) -> "Period":
        """`all` starts at the beginning, and a bare day as `date_to` includes that day."""
        at = now()
        start = EARLIEST if date_from == "all" else _instant(date_from, fields[0], zone, at)
        end = _instant(date_to, fields[1], zone, at) if date_to else at
        if date_to and _BARE_DAY.fullmatch(date_to.strip()):
            end += timedelta(days=1)
        if date_to and start > end:
            raise InvalidInput(f"`{fields[0]}` ({date_from[:40]}) is after `{fields[1]}`.", attr=fields[0])
        return cls(start, max(start, end), zone, open_ended=not date_to)

    def sql(self, column: str = "timestamp") -> str:
        after_start = f"{column} >= {literal(self.start)}"
        return after_start if self.open_ended else f"{after_start} AND {column} < {literal(self.end)}"

    def previous(self) -> "Period":
        """As long, and ending where this one starts."""
        length = self.end.astimezone(UTC) - self.start.astimezone(UTC)
        return Period(max(EARLIEST, self.start.astimezone(UTC) - length), self.start, self.zone)

    def widened(self, margin: timedelta) -> "Period":
        return replace(self, start=self.start.astimezone(UTC) - margin, end=self.end.astimezone(UTC) + margin)

    def endings(self) -> list["Period"]:
        """Ever longer stretches at its end. The newest rows usually lie in one, which is quick to read."""
        short = (length for length in _LOOK_BACKS if length < (self.end - self.start) / 4)
        return [replace(self, start=self.end - length) for length in short]

    def points(self) -> list[datetime]:
        """Where each point of a chart begins, on the zone's own hours and days."""
        floor, step = next((f, s) for f, s, length in _STEPS if self.end - self.start <= length * _MAX_POINTS)
        first = parse_instant(floor, self.zone, self.start)
        if floor == "hStart":
            first = first.astimezone(UTC)  # a change of clocks skips or repeats a local hour
        starts = list(takewhile(lambda start: start <= self.end, (first + step * n for n in count())))
        starts = [
            start for start in starts if start + step > self.start and (start < self.end or start == first)
        ]
        return [start.astimezone(self.zone) for start in starts or [first]]


def point_sql(points: list[datetime], column: str = "timestamp") -> str:
    """The start, in Unix seconds, of the point that a row falls in."""
    starts = literal([int(start.timestamp()) for start in points])
    return f"roundDown(toInt64({column}), CAST({starts}, 'Array(Int64)'))"


def _instant(text: str, field: str, zone: tzinfo, at: datetime) -> datetime:
    # An offset's plus sign arrives as a space when a URL was not encoded.
    text = re.sub(r"(T[\d:.]+) (\d\d:?\d\d)$", r"\1+\2", text)
    try:
        return min(max(parse_instant(text, zone, at), EARLIEST), LATEST)
    except ValueError as failure:
        raise InvalidInput(f"`{field}`: {failure}", attr=field) from None
