"""Finds the uuids that were stored in the last day, whatever their timestamps.

`events` is ordered by timestamp, so searching it for a batch of uuids reads every uuid of the day.
Fingerprints in memory spare that search: they say which uuids are certainly new, and that is nearly all.
Only ClickHouse ever says that one is stored.
"""

import logging
import threading
import time
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

from assay.events.arrival import Arrival
from assay.store.clickhouse.driver import ClickHouse, instant
from assay.store.clickhouse.events import read_sound_events, stored_uuids, uuid_in
from assay.times import DAY, MINUTE, SECOND, now_micros

log = logging.getLogger(__name__)

HOUR = 60 * MINUTE
WINDOW = DAY
"""Two copies that arrive within this time of each other are one event."""
KEPT = WINDOW + 2 * HOUR
"""Leaves a copy some time to wait in the inbox."""
MAX_REMEMBERED = 30_000_000
_HOURS_KEPT = KEPT // HOUR
_FEW_UUIDS = 30
"""For more, asking each bloom filter about each uuid takes longer than reading the column."""
_END_OF_TIME = 84_000 * DAY


@dataclass
class _Period:
    """Of arrival, with both ends."""

    first: int
    last: int


class RecentUuids:
    """Imported events take no part. One thread at a time may call this."""

    def __init__(self, clickhouse: ClickHouse, needed_until: int | None = None) -> None:
        """With `needed_until`, the caller has another way to know what was received later."""
        from assay.ingest.fingerprints import Fingerprints  # numpy would slow the start

        self._clickhouse = clickhouse
        self._needed_until = _END_OF_TIME if needed_until is None else needed_until
        self._start = _newest_arrival(clickhouse) - KEPT
        self._fingerprints = Fingerprints()
        # Hours are counted from `_start` and then by the monotonic clock, which no one can set.
        self._hours: dict[int, _Period] = {}
        self._hour, self._hour_began = _HOURS_KEPT, time.monotonic()
        self._forgotten_until = self._start
        self._lock = threading.Lock()
        self._closing = threading.Event()
        self._loader = ThreadPoolExecutor(1, thread_name_prefix="recent-uuids")
        self._hours_to_load = list(range(_HOURS_KEPT + 1))
        self.loading: Future[None] = self._loader.submit(self._load)

    def close(self) -> None:
        self._closing.set()
        self._loader.shutdown()

    def stored(self, project_id: int, arrivals: Sequence[Arrival]) -> set[str]:
        """Which of their uuids ClickHouse holds from the window before they arrived."""
        uuids = [arrival.uuid for arrival in arrivals]
        window_start = min([arrival.received_at for arrival in arrivals]) - WINDOW
        if not self._is_loaded():
            return self._search(project_id, uuids, _Period(min(window_start, self._start), _END_OF_TIME))

        self._count_hours()
        found: set[str] = set()
        if positions := self._fingerprints.find(self._fingerprints.of(project_id, uuids)):
            remembered = _Period(min(hour.first for hour in self._hours.values()), _END_OF_TIME)
            found |= self._search(project_id, [uuids[position] for position in positions], remembered)
        if window_start <= self._forgotten_until:
            # Memory was full, or these events have waited for hours.
            found |= self._search(project_id, uuids, _Period(window_start, self._forgotten_until))
        return found

    def add(self, project_id: int, arrivals: Sequence[Arrival]) -> None:
        """Call before they are inserted. It does no harm if they never are."""
        values = self._fingerprints.of(project_id, [arrival.uuid for arrival in arrivals])
        times = [arrival.received_at for arrival in arrivals]
        with self._lock:
            self._fingerprints.add(values, self._hour)
            self._note(self._hour, _Period(min(times), max(times)))

    def _search(self, project_id: int, uuids: Sequence[str], period: _Period) -> set[str]:
        is_few = len(uuids) <= _FEW_UUIDS
        indexes = "use_skip_indexes = 1" if is_few else "ignore_data_skipping_indices = 'by_uuid'"
        where = f"project = {project_id} AND {_sent_in(period)} AND {uuid_in(uuids)}"
        return stored_uuids(self._clickhouse, where, indexes)

    def _note(self, hour: int, period: _Period) -> None:
        """Record when the fingerprints that were just added arrived, and keep within the cap."""
        known = self._hours.get(hour, period)
        self._hours[hour] = _Period(min(known.first, period.first), max(known.last, period.last))
        while len(self._fingerprints) > MAX_REMEMBERED:
            self._forget(min(self._hours))

    def _count_hours(self) -> None:
        # A pause in traffic counts as one hour however long it was, which only lengthens the window.
        if time.monotonic() - self._hour_began >= HOUR / SECOND:
            self._hour, self._hour_began = self._hour + 1, time.monotonic()
            for hour in [hour for hour in self._hours if hour < self._hour - _HOURS_KEPT]:
                self._forget(hour)

    def _forget(self, hour: int) -> None:
        self._fingerprints.remove(hour)
        self._leave_to_clickhouse(self._hours.pop(hour))

    def _leave_to_clickhouse(self, period: _Period) -> None:
        # A time from a clock that ran ahead would otherwise keep the slow search on until that time came.
        self._forgotten_until = max(self._forgotten_until, min(period.last, now_micros()))

    def _is_loaded(self) -> bool:
        if not self.loading.done():
            return False
        if failure := self.loading.exception():
            log.warning("Could not read the last day's uuids, and will try again.", exc_info=failure)
            self.loading = self._loader.submit(self._load)
        return not failure

    def _load(self) -> None:
        """Newest first, so that what does not fit is never read."""
        while self._hours_to_load and not self._closing.is_set():
            hour = self._hours_to_load[-1]
            first = self._start + hour * HOUR
            last = _END_OF_TIME if hour == _HOURS_KEPT else first + HOUR - 1
            if self._forgotten_until < last and first <= self._needed_until:
                self._load_hour(hour, _Period(first, min(last, self._needed_until)))
            self._hours_to_load.pop()

    def _load_hour(self, hour: int, period: _Period) -> None:
        room = MAX_REMEMBERED - len(self._fingerprints)
        columns, limit = self._fingerprints.sql, f"LIMIT {room + 1}"
        rows = read_sound_events(self._clickhouse, columns, _sent_in(period), limit, "RowBinary")
        values = self._fingerprints.decode(rows)
        with self._lock:
            if len(values) > room:
                self._leave_to_clickhouse(period)
            elif len(values):
                self._fingerprints.add(values, hour)
                self._note(hour, _Period(period.first, min(period.last, period.first + HOUR)))


def _sent_in(period: _Period) -> str:
    return f"received_at BETWEEN {instant(period.first)} AND {instant(period.last)} AND origin != 'import'"


def _newest_arrival(clickhouse: ClickHouse) -> int:
    """The day is counted back from here, so neither a long stop nor a clock that is ahead shortens it."""
    now = now_micros()
    for since in (now - HOUR, 0):  # the first look is quick, and nearly always enough
        column, where = "toUnixTimestamp64Micro(max(received_at))", _sent_in(_Period(since, now))
        if newest := int(read_sound_events(clickhouse, column, where, "", "TabSeparated")):
            return newest
    return now
