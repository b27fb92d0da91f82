"""Knows up to when an evaluation's results are all stored, and when looking at them again is worthwhile."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from typing import NamedTuple

from assay.reports.subscriptions import SavedSubscription
from assay.results.query import ResultQuery
from assay.scoring.score_job import SCORE
from assay.store.store import Store
from assay.times import from_micros

_GRACE = timedelta(seconds=1)
"""For manual runs, which nothing marks as under way, and for the clocks of other nodes."""
LONGEST_WAIT = timedelta(minutes=15)
"""No insert takes this long, and a request that is stuck in the inbox must not stop reports for good."""
_LOOK_ANYWAY = timedelta(minutes=1)
_REST_PER_SECOND_SPENT = 10


def closed_until(store: Store, source: SavedSubscription, at: datetime) -> datetime:
    """Every result that was first scored before this instant is stored.

    A result is stamped before it is inserted. Until then its request is in the inbox, where it arrived
    before the stamp, or its job is under a lease, which was taken before the stamp.
    """
    under_way = [store.inbox.oldest(source.project_id), store.jobs.held_since(SCORE, source.evaluation)]
    earliest = min([at, *(from_micros(micros) for micros in under_way if micros is not None)])
    return max(earliest - _GRACE, at - LONGEST_WAIT)


class _Look(NamedTuple):
    revision: int
    closed: datetime
    rest_until: float


class Pacer:
    """Spares the queries while no result arrives, and spaces out those that are slow."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._rows = -1
        self._changed_at: datetime | None = None
        self._looks: dict[str, _Look] = {}

    def note_arrivals(self, at: datetime) -> None:
        if self._changed_at and at < self._changed_at:  # the clock was set back
            self._changed_at = None
            self._looks.clear()
        # The count comes from the table's metadata. A merge could hide an insert from it, but not for long.
        rows = ResultQuery.of_all_projects().including_closing_rows().unmerged().count(self._store.clickhouse)
        if rows != self._rows or not self._changed_at or at - self._changed_at > _LOOK_ANYWAY:
            self._rows, self._changed_at = rows, at

    def is_worth_a_look(self, source: SavedSubscription) -> bool:
        last = self._looks.get(source.id)
        if last is None or last.revision != source.revision or self._changed_at is None:
            return True
        return last.closed < self._changed_at and time.monotonic() >= last.rest_until

    @contextmanager
    def look(self, source: SavedSubscription, at: datetime) -> Iterator[datetime]:
        """Gives the instant up to which results may be taken."""
        began, closed = time.monotonic(), closed_until(self._store, source, at)
        yield closed
        ended = time.monotonic()
        self._looks[source.id] = _Look(
            source.revision, closed, ended + _REST_PER_SECOND_SPENT * (ended - began)
        )
