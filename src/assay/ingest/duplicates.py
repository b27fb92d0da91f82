"""Tells new events from those that were accepted before: a retry, or a batch replayed after a crash.

| The earlier copy | Is found |
| --- | --- |
| has the same timestamp and name, and any age | by the key of `events` |
| was stored within the window | by `RecentUuids`; on several nodes by its claim |
| is not stored yet | by its claim |

An import is held only to the first, so it may bring back what retention or erasure has deleted.
"""

import threading
from collections.abc import Sequence

from assay.events.arrival import Arrival
from assay.ingest.claims import LocalClaims, SharedClaims
from assay.ingest.recent_uuids import RecentUuids
from assay.store.clickhouse.driver import instant, literal
from assay.store.clickhouse.events import stored_uuids, timestamp_among, uuid_in
from assay.store.store import Store
from assay.times import DAY

_UNTIMED_WINDOW = 7 * DAY


class Duplicates:
    """Of all projects. For each, one thread at a time may call it."""

    def __init__(self, store: Store) -> None:
        self._clickhouse, self._alone = store.clickhouse, store.alone
        self._claims = LocalClaims() if store.alone else SharedClaims(store.database, store.inbox)
        self._recent: RecentUuids | None = None
        self._using_recent = threading.Lock()

    def close(self) -> None:
        if self._recent:
            self._recent.close()

    def new_among(self, project_id: int, arrivals: Sequence[Arrival]) -> list[Arrival]:
        """Those to store, in order and one for each uuid. Tell `stored` once they are."""
        new = _without(arrivals, self._stored_under_same_key(project_id, arrivals))
        if sent := _not_imported(new):
            with self._using_recent:
                new = _without(new, self.recent.stored(project_id, sent))
        if sent := _not_imported(new):
            if gave_way := set(map(id, self._claims.claim(project_id, sent))):
                new = [arrival for arrival in new if id(arrival) not in gave_way]
            if self._alone:
                with self._using_recent:
                    self.recent.add(project_id, sent)
        return _first_copies(new)

    def stored(self, project_id: int, arrivals: Sequence[Arrival]) -> None:
        self._claims.release(project_id, arrivals)

    @property
    def recent(self) -> RecentUuids:
        """Made for the first event, so that a start does not wait for it."""
        if self._recent is None:
            claimed_since = self._claims.oldest() if isinstance(self._claims, SharedClaims) else None
            self._recent = RecentUuids(self._clickhouse, needed_until=claimed_since)
        return self._recent

    def _stored_under_same_key(self, project_id: int, arrivals: Sequence[Arrival]) -> set[str]:
        timed = [arrival for arrival in arrivals if not arrival.stamped_on_arrival]
        untimed = [arrival for arrival in arrivals if arrival.stamped_on_arrival]
        found: set[str] = set()
        if timed:
            # Thousands of uuids pass every bloom filter, so the narrow time ranges do the work alone.
            when = timestamp_among(arrival.timestamp for arrival in timed)
            found |= self._find(project_id, timed, when, use_indexes=False)
        if untimed:
            since = min(arrival.timestamp for arrival in untimed) - _UNTIMED_WINDOW
            # A file may be imported again at any time.
            since = 0 if any(arrival.origin == "import" for arrival in untimed) else since
            found |= self._find(project_id, untimed, f"timestamp >= {instant(since)}", use_indexes=True)
        return found

    def _find(self, project_id: int, arrivals: Sequence[Arrival], when: str, use_indexes: bool) -> set[str]:
        where = f"""
            project = {project_id} AND event IN {literal({arrival.event for arrival in arrivals})}
            AND {when} AND {uuid_in([arrival.uuid for arrival in arrivals])}
        """
        return stored_uuids(self._clickhouse, where, f"use_skip_indexes = {use_indexes:d}")


def _not_imported(arrivals: Sequence[Arrival]) -> list[Arrival]:
    return [arrival for arrival in arrivals if arrival.origin != "import"]


def _without(arrivals: Sequence[Arrival], uuids: set[str]) -> Sequence[Arrival]:
    return [arrival for arrival in arrivals if arrival.uuid not in uuids] if uuids else arrivals


def _first_copies(arrivals: Sequence[Arrival]) -> list[Arrival]:
    first: dict[str, Arrival] = {}
    for arrival in arrivals:
        first.setdefault(arrival.uuid, arrival)
    return list(first.values())
