"""Carries out a recorded deletion. Every step can be done again, so after a crash it simply starts over."""

import logging
import threading
from collections.abc import Callable
from contextlib import suppress

from assay.erasure.clock import TrustedClock
from assay.erasure.lost_events import ResultsOfLostEvents
from assay.erasure.project_rows import delete_project_rows
from assay.erasure.quotations import forget_quotations
from assay.erasure.references import References
from assay.erasure.retention import cutoff_for
from assay.erasure.room import require_room_for_sqlite, with_the_amount
from assay.erasure.scope import Everything, Listed, OlderThan, Scope
from assay.erasure.search import plan_erasure
from assay.erasure.stored_rows import StoredRows
from assay.errors import AssayError, DiskFull, NotFound, Unavailable
from assay.evaluations.repository import Evaluations
from assay.events.arrival import Arrival
from assay.store.deletions import Deletion, Erased
from assay.store.inbox.rewrite import rewrite_inbox
from assay.store.jobs import Job
from assay.store.problems import Problem
from assay.store.store import Store
from assay.store.tombstones import Tombstone
from assay.times import SECOND

log = logging.getLogger(__name__)

_TRIES_BEFORE_TELLING = 10
"""A query or a backup that is in the way usually ends by itself."""
_LONGEST_PAUSE = 5 * SECOND
_NAMES = {
    "user": "The erasure of a user",
    "trace": "The erasure of a trace",
    "retention": "Retention",
    "lost_events": "The deletion of lost events' results",
    "project": "The deletion of a project",
}


def problem_key(deletion_id: int) -> str:
    return f"deletion/{deletion_id}"


class Sweeper:
    def __init__(
        self,
        store: Store,
        evaluations: Evaluations,
        clock: TrustedClock,
        interrupt_scoring: Callable[[int, str], None],
    ) -> None:
        self._store, self._evaluations, self._clock = store, evaluations, clock
        self._interrupt_scoring = interrupt_scoring
        # Deletions put up their tombstones side by side, but rewrite files one at a time.
        self._rewriting = threading.Lock()

    def handle(self, job: Job) -> int | None:
        """None once it is finished, or else the time until its next try."""
        deletion = self._store.deletions.get(int(job.key))
        if deletion is None or deletion.finished_at:
            return None
        try:
            self._carry_out(deletion)
        except Exception as failure:
            log.warning("%s will be tried again. %s", _NAMES[deletion.kind], failure, exc_info=failure)
            if not isinstance(failure, Unavailable) or _is_worth_telling(failure, job.attempts):
                self._tell(deletion, failure)
            return min(_LONGEST_PAUSE, job.attempts * SECOND // 2)
        self._store.problems.clear(problem_key(deletion.id))
        self._store.deletions.finish(deletion.id)
        return None

    def count(self, project_id: int, tombstone: Tombstone) -> Erased:
        scope = Listed(tombstone)
        rows, references = (
            StoredRows(self._store.clickhouse, project_id, scope),
            self._refer(project_id, scope),
        )
        # The inbox first, as in the search. An event that is being stored just now is in both.
        waiting = {event.uuid for event in self._store.inbox.events_of(project_id) if tombstone.covers(event)}
        return Erased(
            events=len(waiting | rows.event_uuids()),
            results=rows.count_results(),
            queued=len(references.jobs()),
            labels=len(references.labels()),
        )

    def _carry_out(self, deletion: Deletion) -> None:
        match deletion.kind:
            case "user" | "trace":
                self._erase(deletion)
            case "retention":
                self._expire(deletion)
            case "project":
                self._delete_project(deletion.project_id)
            case "lost_events":
                self._delete_results_of_lost_events(deletion)

    def _erase(self, deletion: Deletion) -> None:
        store, project_id = self._store, deletion.project_id
        tombstone = self._tombstone(deletion)
        scope = Listed(tombstone)
        store.tombstones.wait_for_writes()
        counts = deletion.counts or self._save_counts(deletion, self.count(project_id, tombstone))
        self._withdraw_from_scoring(project_id, scope)
        with self._rewriting:
            StoredRows(store.clickhouse, project_id, scope).require_room()
            reports = self._forget(project_id, scope)
            if counts.reports is None:
                self._save_counts(deletion, counts.model_copy(update={"reports": reports}))
            self._delete_rows(project_id, scope)

    def _tombstone(self, deletion: Deletion) -> Tombstone:
        """Put it up, unless an earlier try has."""
        store = self._store
        if deletion.plan is None:
            assert deletion.sealed_subject and deletion.kind in ("user", "trace")
            subject = store.vault.open(deletion.sealed_subject)
            planned = plan_erasure(store, deletion.project_id, deletion.kind, subject)
            store.deletions.save_plan(deletion.id, planned.encode())
        saved = store.deletions.get(deletion.id)  # of two nodes that plan at once, the first wins
        assert saved and saved.plan
        return Tombstone.decode(saved.plan)

    def _save_counts(self, deletion: Deletion, counts: Erased) -> Erased:
        self._store.deletions.save_counts(deletion.id, counts)
        return counts

    def _expire(self, deletion: Deletion) -> None:
        with self._rewriting:
            scope = self._expired(deletion)
            if scope is not None:
                self._withdraw_from_scoring(deletion.project_id, scope, only_set_aside=True)
                self._store.tombstones.wait_for_writes()
                self._forget(deletion.project_id, scope)
                self._delete_rows(deletion.project_id, scope)

    def _expired(self, deletion: Deletion) -> OlderThan | None:
        """The cutoff is fixed only once there is room. Until then the setting may still be taken back."""
        store, project_id = self._store, deletion.project_id
        if deletion.plan is not None:
            return OlderThan(store.clickhouse, project_id, int(deletion.plan))
        try:
            days = store.accounts.project(project_id).retention_days
        except NotFound:
            return None
        if days is None:
            return None
        scope = OlderThan(store.clickhouse, project_id, cutoff_for(days, self._clock.now()))
        StoredRows(store.clickhouse, project_id, scope).require_room()
        store.deletions.save_plan(deletion.id, str(scope.cutoff).encode())
        return scope

    def _delete_project(self, project_id: int) -> None:
        self._store.tombstones.wait_for_writes()
        self._store.inbox.remove_project(project_id)
        with self._store.database.write() as connection:  # again, for what work under way has added since
            delete_project_rows(connection, project_id)
        with self._rewriting:
            self._delete_rows(project_id, Everything())

    def _delete_results_of_lost_events(self, deletion: Deletion) -> None:
        assert deletion.plan
        store, project_id = self._store, deletion.project_id
        scope = ResultsOfLostEvents(Tombstone.decode(deletion.plan))
        with self._rewriting:
            # Labels stay: they are people's work, and hold again if the events are imported again.
            forget_quotations(store.database, project_id, scope, self._refer(project_id, scope).kinds)
            StoredRows(store.clickhouse, project_id, scope).delete()
            self._clear_files(project_id, scope)

    def _withdraw_from_scoring(self, project_id: int, scope: Scope, *, only_set_aside: bool = False) -> None:
        inbox = self._store.inbox
        inbox.remove(project_id, lambda event: scope.covers(Arrival.of(event)), only_set_aside=only_set_aside)
        self._store.set_aside.clear_problem_if_none(project_id)
        for evaluation_id in self._refer(project_id, scope).call_off_jobs():
            self._interrupt_scoring(project_id, evaluation_id)

    def _forget(self, project_id: int, scope: Scope) -> int:
        """Delete labels and quotations, and count the reports that changed."""
        references = self._refer(project_id, scope)
        references.delete_labels()
        return forget_quotations(self._store.database, project_id, scope, references.kinds)

    def _delete_rows(self, project_id: int, scope: Scope) -> None:
        store = self._store
        rows = StoredRows(store.clickhouse, project_id, scope)
        rows.delete()
        # A write that was under way may have copied a result into the history, or amended it.
        store.tombstones.wait_for_writes()
        rows.delete()
        self._refer(project_id, scope).delete_labels()  # someone may have labelled a target meanwhile
        self._clear_files(project_id, scope)

    def _clear_files(self, project_id: int, scope: Scope) -> None:
        store = self._store
        StoredRows(store.clickhouse, project_id, scope).clear_files()
        require_room_for_sqlite(store)
        store.database.scrub()
        rewrite_inbox(store.inbox.database)

    def _refer(self, project_id: int, scope: Scope) -> References:
        kinds = {each.id: each.target for each in self._evaluations.all(project_id, deleted=True)}
        return References(self._store, project_id, scope, kinds)

    def _tell(self, deletion: Deletion, failure: Exception) -> None:
        if isinstance(failure, DiskFull):
            with suppress(Unavailable):
                failure = with_the_amount(self._store, failure)
        cause = failure.detail if isinstance(failure, AssayError) else "The server's log says why."
        detail = f"{_NAMES[deletion.kind]} cannot finish yet. {cause} It goes on by itself once it can."
        project_id = None if deletion.kind == "project" else deletion.project_id
        problem = Problem(
            key=problem_key(deletion.id), kind="deletion_waiting", detail=detail, project_id=project_id
        )
        with suppress(Unavailable):  # then the database's own trouble is what shows
            self._store.problems.report(problem)


def _is_worth_telling(failure: Unavailable, tries: int) -> bool:
    return isinstance(failure, DiskFull) or tries >= _TRIES_BEFORE_TELLING
