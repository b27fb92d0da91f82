"""Gives an event that came without a time the time of its first arrival, at whichever node.

Two nodes may store an event and its retry at the same moment. ClickHouse folds them into one only if their
timestamps agree.
"""

import time
from collections.abc import Iterable, Sequence

import sqlalchemy as sa

from assay.events.event import Event
from assay.store.database import Database
from assay.store.tables.nodes import first_stamps
from assay.store.tables.queues import inbox
from assay.times import MINUTE, now_micros

_KEPT = 15 * MINUTE
"""Beyond the oldest waiting event. A later retry is found in ClickHouse."""
_SWEEP_SECONDS = 10


class FirstStamps:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._swept_at = 0.0

    def apply(self, requests: Iterable[tuple[int, Sequence[Event]]]) -> bool:
        """`requests` holds a project and its events each. Returns whether any event was changed."""
        untimed = [
            (f"{project_id}/{event.uuid}", event)
            for project_id, events in requests
            for event in events
            if event.stamped_on_arrival
        ]
        if not untimed:
            return False
        self._sweep()
        first = self._record({key: event.timestamp for key, event in reversed(untimed)})
        retries = [(event, first[key]) for key, event in untimed if event.timestamp != first[key]]
        for event, timestamp in retries:
            event.timestamp = timestamp
        return bool(retries)

    def _record(self, stamps: dict[str, int]) -> dict[str, int]:
        keep_first = self._database.upsert(first_stamps).on_conflict_do_update(
            index_elements=[first_stamps.c.event], set_={"timestamp": first_stamps.c.timestamp}
        )
        rows = [{"event": key, "timestamp": stamps[key]} for key in sorted(stamps)]
        with self._database.write() as connection:
            return dict(connection.execute(keep_first.returning(*first_stamps.c), rows).all())

    def _sweep(self) -> None:
        if time.monotonic() - self._swept_at > _SWEEP_SECONDS:
            self._swept_at = time.monotonic()
            oldest = sa.select(inbox.c.received_at).order_by(inbox.c.id).limit(1).scalar_subquery()
            expired = first_stamps.c.timestamp < sa.func.coalesce(oldest, now_micros()) - _KEPT
            self._database.change(first_stamps.delete().where(expired))
