"""Takes requests to delete for good. Each is recorded first, and then carried out by a job."""

import threading
from asyncio import to_thread

from assay.erasure.clock import TrustedClock
from assay.erasure.lost_events import ResultsOfLostEvents, targets_of_lost_events
from assay.erasure.project_rows import delete_project_rows
from assay.erasure.retention import Retention
from assay.erasure.search import plan_erasure
from assay.erasure.stored_rows import StoredRows
from assay.erasure.sweep import Sweeper, problem_key
from assay.errors import DiskFull, Unavailable
from assay.evaluations.repository import Evaluations
from assay.model import Model
from assay.runtime.cancellation import cancellable
from assay.scoring.queue.dispatcher import Dispatcher
from assay.store import damage
from assay.store.accounts.projects import TOKEN_CACHE_SECONDS, mark_deleted
from assay.store.clickhouse import part_checks
from assay.store.consumer import Consumer
from assay.store.deletions import DELETE, Erased, ErasureKind
from assay.store.store import Store
from assay.times import SECOND

_POLL_SECONDS = 0.05


class Discarded(Model):
    folders: list[str]
    """Of the detached parts."""
    results: int
    """Those whose events are lost."""


class Eraser:
    def __init__(self, store: Store, evaluations: Evaluations, dispatcher: Dispatcher) -> None:
        self._store, self._dispatcher = store, dispatcher
        self._closed = False
        self.clock = TrustedClock(store)
        self._sweeper = Sweeper(store, evaluations, self.clock, dispatcher.interrupt)
        self.consumer = Consumer(store.jobs, DELETE, lambda job: to_thread(self._sweeper.handle, job))
        self.retention = Retention(store, self.clock, self.consumer.wake)

    def preview(self, project_id: int, kind: ErasureKind, id: str) -> Erased:
        return self._sweeper.count(project_id, plan_erasure(self._store, project_id, kind, id))

    def erase(self, project_id: int, kind: ErasureKind, id: str) -> Erased:
        store = self._store
        try:
            with store.database.write() as connection:
                sealed = store.vault.seal(id)
                number = store.deletions.request(connection, project_id, kind, sealed_subject=sealed)
        except DiskFull as full:
            raise DiskFull(
                f"The erasure could not be recorded, so ask for it again once there is room. {full.detail}"
            ) from None
        self._wait_until_finished(number)
        done = store.deletions.get(number)
        assert done and done.counts
        return done.counts

    def delete_project(self, project_id: int) -> None:
        store = self._store
        with store.database.write() as connection:
            mark_deleted(connection, project_id)
            delete_project_rows(connection, project_id)
            # Until every node has forgotten the project's token, more of its events may be accepted.
            number = store.deletions.request(
                connection, project_id, "project", delay=TOKEN_CACHE_SECONDS * SECOND
            )
        self._dispatcher.interrupt(project_id)
        self._wait_until_finished(number)

    def discard_damage(self, *, dry_run: bool) -> Discarded:
        """Delete the text that damage has put out of every erasure's reach."""
        store = self._store
        lost = targets_of_lost_events(store)
        results = sum(
            StoredRows(store.clickhouse, project_id, ResultsOfLostEvents(targets)).count_results()
            for project_id, targets in lost.items()
        )
        if dry_run:
            return Discarded(folders=part_checks.detached_folders(store.clickhouse), results=results)
        with store.database.write() as connection:
            numbers = [
                store.deletions.request(connection, project_id, "lost_events", plan=targets.encode())
                for project_id, targets in lost.items()
            ]
        folders = damage.discard_detached(store)
        for number in numbers:
            self._wait_until_finished(number)
        return Discarded(folders=folders, results=results)

    def close(self) -> None:
        self._closed = True

    def _wait_until_finished(self, number: int) -> None:
        """Raises Unavailable if it must wait for something. A caller who leaves does not stop it."""
        self.consumer.wake()
        caller_left = threading.Event()
        with cancellable(caller_left.set):
            while not self._store.deletions.is_finished(number):
                if problem := self._store.problems.get(problem_key(number)):
                    raise Unavailable(problem.detail, code=problem.kind)
                if caller_left.wait(_POLL_SECONDS) or self._closed:
                    raise Unavailable("The deletion is recorded, and finishes by itself.", code="cancelled")
