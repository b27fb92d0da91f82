"""Drops events that were accepted before: an SDK's retry, or a batch replayed after a crash."""

from collections.abc import Sequence

from assay.events.event import RawEvent
from assay.store.clickhouse import ClickHouse, instant, literal
from assay.store.events import timestamp_among, uuid_in
from assay.times import DAY

REMEMBERED = 100_000
"""At least this many of the newest uuids are known whatever their timestamp."""
_RETRY_WINDOW = 7 * DAY


class Repeats:
    """ClickHouse is the judge. Memory adds batches still being written, and repeats with a changed time."""

    def __init__(self, clickhouse: ClickHouse, project_id: int) -> None:
        self._clickhouse, self._project_id = clickhouse, project_id
        self._newer: set[str] = set()
        self._older: set[str] = set()

    def drop_remembered(self, events: Sequence[RawEvent]) -> list[RawEvent]:
        """Not imported ones: a user may import again what retention or erasure has deleted."""
        newer, older = self._newer, self._older
        return [
            event
            for event in events
            if (event.uuid not in newer and event.uuid not in older) or event.origin == "import"
        ]

    def remembers_any(self, events: Sequence[RawEvent]) -> bool:
        uuids = [event.uuid for event in events]
        return not (self._newer.isdisjoint(uuids) and self._older.isdisjoint(uuids))

    def drop_stored(self, events: Sequence[RawEvent]) -> list[RawEvent]:
        first = {event.uuid: event for event in reversed(events)}
        for uuid in self._stored(list(first.values())):
            first.pop(uuid, None)
        return list(reversed(first.values()))

    def remember(self, events: Sequence[RawEvent]) -> None:
        if len(self._newer) >= REMEMBERED:
            self._older, self._newer = self._newer, set()
        self._newer.update([event.uuid for event in events])

    def _stored(self, events: Sequence[RawEvent]) -> list[str]:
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
        return found

    def _find(self, events: Sequence[RawEvent], when: str, use_indexes: bool) -> list[str]:
        sql = f"""
            SELECT uuid FROM events
            WHERE project = {self._project_id} AND event IN {literal({event.event for event in events})}
                AND {when} AND {uuid_in([event.uuid for event in events])}
            SETTINGS use_skip_indexes = {use_indexes:d}, use_query_condition_cache = 0
        """
        return [uuid for (uuid,) in self._clickhouse.rows(sql, tuple[str])]
