"""Moves events from the inbox to ClickHouse, scoring them on the way.

Jobs are written first, then results, then events, and the inbox rows go last. A stored event therefore
implies its results and jobs, and a batch that was cut short at any point can simply be done again.
"""

import logging
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress

from assay.errors import NotFound, Unavailable
from assay.ingest.held_entries import HeldEntries
from assay.ingest.intake import Intake, Intakes, Portion
from assay.results.writing import Results
from assay.runtime.background import POLL_SECONDS
from assay.scoring.compiled import CompiledEvaluations
from assay.scoring.jobs import SCORE
from assay.scoring.right_of_way import right_of_way
from assay.store.inbox.entries import Entry
from assay.store.store import Store

log = logging.getLogger(__name__)

BATCH_SIZE = 32 << 20
_PACE_SECONDS = 0.2
"""Each batch makes new parts that ClickHouse must merge, so light traffic gathers this long."""


class Drain:
    def __init__(
        self, store: Store, roster: CompiledEvaluations, results: Results, on_jobs: Callable[[], None]
    ) -> None:
        self._store, self._results, self._on_jobs = store, results, on_jobs
        self._intakes = Intakes(store, roster, results)
        self._held = HeldEntries(store)
        # ClickHouse releases the interpreter, so one batch is written while the next is scored.
        self._writer = ThreadPoolExecutor(1, thread_name_prefix="drain-writer")
        self._writing: list[Future[None]] = []
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="drain", daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._stopping.set()
        self._store.inbox.arrived.set()
        self._thread.join()
        self._writer.shutdown()
        self._intakes.close()
        self._held.close()
        self._shrink()

    def _run(self) -> None:
        inbox = self._store.inbox
        while not self._stopping.is_set():
            inbox.arrived.clear()
            started = time.monotonic()
            try:
                entries = self._held.next_batch(BATCH_SIZE)
                if entries:
                    self._attempt(entries, self._take)
            except Exception:
                log.exception("Could not use the inbox")
                self._stopping.wait(POLL_SECONDS)
                continue
            if not entries:
                if not inbox.arrived.wait(POLL_SECONDS):
                    self._shrink()
            elif not entries[0].retried and sum(len(entry.body) for entry in entries) < BATCH_SIZE:
                self._stopping.wait(started + _PACE_SECONDS - time.monotonic())

    def _shrink(self) -> None:
        """Once traffic has paused."""
        if self._writing and self._writing[0].done():
            self._writing = []
            with suppress(Unavailable):
                self._store.inbox.database.shrink()

    def _attempt(self, entries: Sequence[Entry], step: Callable[[Sequence[Entry]], None]) -> None:
        try:
            step(entries)
        except Unavailable as outage:
            log.warning("%d requests stay in the inbox. %s", len(entries), outage)
            self._held.give_back(entries)
            self._stopping.wait(POLL_SECONDS)
        except Exception as failure:
            log.exception("Could not store %d requests. They stay in the inbox", len(entries))
            self._held.failed(entries, failure)

    def _take(self, entries: Sequence[Entry]) -> None:
        by_project: dict[int, list[Entry]] = defaultdict(list)
        for entry in entries:
            by_project[entry.project_id].append(entry)
        intakes = {}
        for project_id, its_entries in by_project.items():
            try:
                with right_of_way():
                    intakes[project_id] = self._intakes.prepare(project_id, its_entries)
            except NotFound:
                if not self._store.tombstones.of(project_id).project_is_deleted:
                    raise
        wait(self._writing)
        self._writing = [self._writer.submit(self._attempt, entries, lambda _: self._write(entries, intakes))]

    def _write(self, entries: Sequence[Entry], intakes: Mapping[int, Intake]) -> None:
        tombstones = self._store.tombstones
        while True:
            # Leaving events out may mean scoring the others again, which no erasure should have to wait for.
            known = {project_id: tombstones.of(project_id) for project_id in intakes}
            portions = [
                portion
                for project_id, intake in intakes.items()
                if not (erasures := known[project_id]).project_is_deleted
                for portion in intake.confirmed(erasures.covers if erasures else None)
            ]
            with tombstones.writing(intakes) as current:
                if current == known:
                    self._insert(portions)
                    break
        self._intakes.stored(list(intakes.values()))
        self._release_jobs(portions)
        self._held.finish(entries)

    def _insert(self, portions: Sequence[Portion]) -> None:
        if jobs := [job for portion in portions for job in portion.live.jobs]:
            self._store.jobs.add(jobs)
        if results := b"".join([row for portion in portions for row in portion.live.rows]):
            self._results.insert(results).result()
        if events := [portion.event_rows for portion in portions if portion.event_rows]:
            self._store.clickhouse.insert("events", events)

    def _release_jobs(self, portions: Sequence[Portion]) -> None:
        """They were held back until their events were stored."""
        if jobs := [job for portion in portions for job in portion.live.jobs]:
            # A trace or session may have been read for grading just before these events were stored.
            self._store.jobs.add([job for job in jobs if job.reopens])
            for held_until in {portion.live.held_until for portion in portions}:
                self._store.jobs.bring_forward(SCORE, {job.subject for job in jobs}, held_until)
            self._on_jobs()
