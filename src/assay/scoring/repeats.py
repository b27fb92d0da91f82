"""Drops events that were accepted before: an SDK's retry, or a batch replayed after a crash."""

from collections.abc import Iterator, Sequence

from assay.events.arrival import Arrival
from assay.events.event import Event
from assay.store.clickhouse import ClickHouse, instant, literal
from assay.store.events import timestamp_among, uuid_in
from assay.store.inbox import Entry
from assay.times import DAY

REMEMBERED = 100_000
"""At least this many of the newest uuids are known whatever their timestamp."""
_RETRY_WINDOW = 7 * DAY


class Repeats:
    """ClickHouse is the judge. Memory adds the repeats whose time has changed."""

    def __init__(self, clickhouse: ClickHouse, project_id: int) -> None:
        self._clickhouse, self._project_id = clickhouse, project_id
        self._newer: set[str] = set()
        self._older: set[str] = set()

    def unseen(self, entry: Entry, taken: set[str]) -> Iterator[Event]:
        """The entry's events that are neither remembered nor in `taken`, to which they are added.

        Memory is no guide to an entry whose write may have failed, nor to an import, which may bring back
        what retention or erasure has deleted.
        """
        newer, older = self._newer, self._older
        for event in entry.events():
            uuid = event.uuid
            remembered = (uuid in newer or uuid in older) and not entry.retried and event.origin != "import"
            if not remembered and uuid not in taken:
                taken.add(uuid)
                yield event

    def remember(self, uuids: set[str]) -> None:
        if len(self._newer) >= REMEMBERED:
            self._older, self._newer = self._newer, set()
        self._newer |= uuids

    def stored(self, events: Sequence[Arrival]) -> set[str]:
        timed = [event for event in events if not event.stamped_on_arrival]
        untimed = [event for event in events if event.stamped_on_arrival]
        found: list[str] = []
        if timed:
            # Thousands of uuids pass every bloom filter, so the narrow time ranges do the work alone.
            found += self._find(timed, timestamp_among(event.timestamp for event in timed), use_indexes=False)
        if untimed:
            since = min(event.timestamp for event in untimed) - _RETRY_WINDOW
            # A file may be imported again at any time.
            since = 0 if any(event.origin == "import" for event in untimed) else since
            found += self._find(untimed, f"timestamp >= {instant(since)}", use_indexes=True)
        return set(found)

    def _find(self, events: Sequence[Arrival], when: str, use_indexes: bool) -> list[str]:
        sql = f"""
            SELECT uuid FROM events
            WHERE project = {self._project_id} AND event IN {literal({event.event for event in events})}
                AND {when} AND {uuid_in([event.uuid for event in events])}
            SETTINGS use_skip_indexes = {use_indexes:d}, use_query_condition_cache = 0
        """
        return [uuid for (uuid,) in self._clickhouse.rows(sql, tuple[str])]
