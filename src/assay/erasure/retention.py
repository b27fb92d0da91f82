"""Notices what has outlived its project's `retention_days`, and asks for its deletion."""

from collections.abc import Callable

from assay.erasure.clock import TrustedClock
from assay.erasure.scope import OlderThan
from assay.erasure.stored_rows import StoredRows
from assay.store.installation import is_on_standby
from assay.store.store import Store
from assay.times import DAY, MINUTE, from_micros

_CHECK_EVERY = 60 * MINUTE
_OVERDUE = DAY
"""Deleting rewrites the oldest month's files, so rows gather this long before it is done again."""
_TOMBSTONES_KEPT = 7 * DAY


class Retention:
    def __init__(self, store: Store, clock: TrustedClock, on_request: Callable[[], None]) -> None:
        self._store, self._clock, self._on_request = store, clock, on_request
        self._checked: dict[int, tuple[int | None, int]] = {}
        """By project: the setting at the last check, and its time."""

    def check(self) -> None:
        if is_on_standby(self._store.database):  # an old backup may have been restored to look at old data
            return
        projects = self._store.accounts.projects()
        now = self._clock.tick(matters=any(project.retention_days for project in projects))
        self._store.deletions.forget_finished_before(from_micros(now - _TOMBSTONES_KEPT))
        for project in projects:
            days = project.retention_days
            days_before, checked_at = self._checked.get(project.id, (None, 0))
            if days == days_before and abs(now - checked_at) < _CHECK_EVERY:
                continue
            if days:
                grace = _OVERDUE if days == days_before else 0
                self._delete_if_any_is_older(project.id, cutoff_for(days, now - grace))
            self._checked[project.id] = days, now

    def _delete_if_any_is_older(self, project_id: int, cutoff: int) -> None:
        store = self._store
        if store.deletions.is_requested(project_id, "retention"):
            return
        if StoredRows(store.clickhouse, project_id, OlderThan(store.clickhouse, project_id, cutoff)).exist():
            with store.database.write() as connection:
                store.deletions.request(connection, project_id, "retention")
            self._on_request()


def cutoff_for(retention_days: int, now: int) -> int:
    return max(0, now - retention_days * DAY)
