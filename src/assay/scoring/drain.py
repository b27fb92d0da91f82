"""Moves events from the inbox to ClickHouse, scoring them on the way.

Jobs are written first, then results, then events, and the inbox rows go last. A stored event therefore
implies its results and jobs, and a batch that was cut short at any point can simply be done again.
"""

import logging
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress

from assay.errors import Unavailable
from assay.scoring.intake import Intake, Intakes
from assay.scoring.results import Results
from assay.scoring.right_of_way import right_of_way
from assay.scoring.roster import Roster
from assay.scoring.work import SCORE
from assay.store.background import POLL_SECONDS
from assay.store.inbox import Entry
from assay.store.store import Store
from assay.times import SECOND

log = logging.getLogger(__name__)

BATCH_SIZE = 32 << 20
_PACE_SECONDS = 0.2
"""Each batch makes new parts that ClickHouse must merge, so light traffic gathers this long."""


class Drain:
    def __init__(self, store: Store, roster: Roster, results: Results, on_jobs: Callable[[], None]) -> None:
        self._store, self._results, self._on_jobs = store, results, on_jobs
        self._intakes = Intakes(store, roster, results)
        self._batch_size = BATCH_SIZE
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
        self._shrink()

    def _run(self) -> None:
        inbox = self._store.inbox
        while not self._stopping.is_set():
            inbox.arrived.clear()
            started, size = time.monotonic(), self._batch_size
            try:
                entries = inbox.claim(size)
                if entries:
                    self._attempt(entries, self._take)
            except Exception:
                log.exception("Could not use the inbox")
                self._stopping.wait(POLL_SECONDS)
                continue
            if not entries:
                if not inbox.arrived.wait(POLL_SECONDS):
                    self._shrink()
            elif sum(len(entry.body) for entry in entries) < size:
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
            self._store.inbox.postpone(entries, SECOND)
            self._stopping.wait(POLL_SECONDS)
        except Exception:
            log.exception("Could not store %d requests. They stay in the inbox", len(entries))
            # Going on one request at a time finds the bad one, if there is one, and lets the rest pass.
            self._batch_size = 1
            self._store.inbox.postpone(entries, SECOND * (5 if len(entries) == 1 else 1))
            self._stopping.wait(POLL_SECONDS)

    def _take(self, entries: Sequence[Entry]) -> None:
        by_project: dict[int, list[Entry]] = defaultdict(list)
        for entry in entries:
            by_project[entry.project_id].append(entry)
        intakes = [self._prepare(project_id, its_entries) for project_id, its_entries in by_project.items()]
        wait(self._writing)
        self._writing = [self._writer.submit(self._attempt, entries, lambda _: self._write(entries, intakes))]

    def _prepare(self, project_id: int, entries: Sequence[Entry]) -> Intake:
        with right_of_way():
            return self._intakes.prepare(project_id, entries)

    def _write(self, entries: Sequence[Entry], intakes: Sequence[Intake]) -> None:
        store, portions = self._store, [portion for intake in intakes for portion in intake.confirmed()]
        if jobs := [job for portion in portions for job in portion.live.jobs]:
            store.jobs.add(jobs)
        if results := b"".join([row for portion in portions for row in portion.live.rows]):
            self._results.insert(results).result()
        if events := [portion.event_rows for portion in portions if portion.event_rows]:
            store.clickhouse.insert("events", events)
        self._intakes.stored(intakes)
        if jobs:
            for held_until in {portion.live.held_until for portion in portions}:
                store.jobs.bring_forward(SCORE, {job.subject for job in jobs}, held_until)
            self._on_jobs()
        store.inbox.finish(entries)
        self._batch_size = min(BATCH_SIZE, self._batch_size * 16)
