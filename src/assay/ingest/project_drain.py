"""Moves one project's events from the inbox to ClickHouse, a batch at a time.

Jobs are written first, then results, then events, and the inbox entries go last. A stored event therefore
implies its results and jobs, and a batch that was cut short at any point can simply be done again.
"""

import logging
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, Future
from dataclasses import dataclass

from assay.errors import NotFound, Unavailable
from assay.ingest.batch import JOB_HOLD, ScoredSlice
from assay.ingest.held_entries import HeldEntries
from assay.ingest.intake import Intake, IntakeParts, Portion, Weight
from assay.runtime.holds import Holds
from assay.runtime.memory import MEGABYTE, Allowance, Hold
from assay.scoring.compiled import CompiledEvaluation
from assay.scoring.score_job import SCORE
from assay.store.clickhouse.inserts import Inserts
from assay.store.inbox.leases import BatchLimit, Entry
from assay.store.store import Store

log = logging.getLogger(__name__)

BATCH_SIZE = 32 * MEGABYTE
_MEMORY_FOR_A_BYTE = 3
"""Of an inbox entry: its body, its rows, and their copies on the way to a worker and back."""
_SIZE_OF_A_JOB = 1000
"""In memory, with the statement that inserts it."""
_MOST_RUNS = 200_000
"""In a batch: its events times the project's evaluations."""


@dataclass(frozen=True)
class DrainParts:
    store: Store
    intake: IntakeParts
    held: HeldEntries
    allowance: Allowance
    holds: Holds
    event_inserts: Inserts
    writers: Executor
    on_jobs: Callable[[], None]


@dataclass
class _Batch:
    entries: Sequence[Entry]
    memory: Hold | None = None
    failure: Exception | None = None
    """Of any of its writes. The later ones are then left out."""


class ProjectDrain:
    def __init__(self, parts: DrainParts, project_id: int) -> None:
        self._parts, self._project_id = parts, project_id
        # Two batches fit at once, since one is written while the next is scored.
        self._most_bytes = min(BATCH_SIZE, parts.allowance.most // 8)
        self._weight = Weight(0)
        self._writing: Future[None] | None = None

    def take_batch(self) -> tuple[bool, bool]:
        """Whether there was one, and whether it was full. It returns while the batch is being written."""
        evaluations = self._evaluations()
        if self._weight.evaluations != len(evaluations):
            self._weight = Weight(len(evaluations))
        limit = BatchLimit(self._most_bytes, _MOST_RUNS // max(1, len(evaluations)))
        entries = self._parts.held.next_batch(self._project_id, limit)
        if not entries:
            return False, False
        batch = _Batch(entries)
        try:
            self._score(batch, evaluations)
        except Exception as failure:
            batch.failure = batch.failure or failure
        self._after_the_last_write(lambda: self._conclude(batch))
        size, events = sum(each.size for each in entries), sum(each.event_count for each in entries)
        return True, size >= limit.size or events >= limit.events or entries[0].retried

    def _evaluations(self) -> list[CompiledEvaluation]:
        try:
            return self._parts.intake.compiled.enabled(self._project_id)
        except NotFound:  # the project is deleted, and its tombstone drops what was still accepted
            return []

    def _score(self, batch: _Batch, evaluations: Sequence[CompiledEvaluation]) -> None:
        parts, entries = self._parts, batch.entries
        runs = sum(entry.event_count for entry in entries) * len(evaluations)
        for_results = min(2 * self._most_bytes, runs * _SIZE_OF_A_JOB)
        batch.memory = parts.holds.take(
            _MEMORY_FOR_A_BYTE * sum(entry.size for entry in entries) + for_results
        )
        bodies = parts.store.inbox.leases.read(entries)
        # Read again after the claim, so that no entry is missed by an evaluation switched on before it came.
        intake = Intake(parts.intake, self._project_id, self._evaluations(), self._weight)
        portions: list[Portion] = []
        size = 0
        for portion in intake.scored(bodies):
            portions.append(portion)
            size += len(portion.scored.result_rows) + _SIZE_OF_A_JOB * len(portion.scored.jobs)
            if size >= self._most_bytes:  # many evaluations make far more bytes than the events had
                self._write_next(batch, intake, portions)
                portions, size = [], 0
            if batch.failure:
                return
        if portions:
            self._write_next(batch, intake, portions)

    def _write_next(self, batch: _Batch, intake: Intake, portions: Sequence[Portion]) -> None:
        """A project's writes keep their order, since each must see the last one's events as duplicates."""
        if self._writing:
            self._writing.exception()

        def write() -> None:
            try:
                if not batch.failure:
                    self._write(intake, portions, is_retry=any(entry.retried for entry in batch.entries))
            except Exception as failure:
                batch.failure = failure

        self._writing = self._parts.writers.submit(write)

    def _after_the_last_write(self, step: Callable[[], None]) -> None:
        if self._writing:
            self._writing.add_done_callback(lambda _: step())
        else:
            step()

    def _write(self, intake: Intake, portions: Sequence[Portion], *, is_retry: bool) -> None:
        tombstones = self._parts.store.tombstones
        while True:
            # Leaving events out means scoring the others again, which no erasure should have to wait for.
            erasures = tombstones.of(self._project_id)
            slices, arrivals = intake.confirmed(portions, is_retry, erasures.covers if erasures else None)
            with tombstones.writing([self._project_id]) as current:
                if current[self._project_id] == erasures:
                    self._insert(slices, alone=is_retry)
                    break
        self._parts.intake.duplicates.stored(self._project_id, arrivals)
        self._release_jobs(slices, intake.scored_at + JOB_HOLD)

    def _insert(self, slices: Sequence[ScoredSlice], *, alone: bool) -> None:
        self._parts.store.jobs.add([job for each in slices for job in each.jobs])
        self._parts.intake.results.inserts.insert([each.result_rows for each in slices], alone=alone)
        self._parts.event_inserts.insert([each.event_rows for each in slices], alone=alone)

    def _release_jobs(self, slices: Sequence[ScoredSlice], held_until: int) -> None:
        """They were held back until their events were stored."""
        if jobs := [job for each in slices for job in each.jobs]:
            queue = self._parts.store.jobs
            # A trace or session may have been read for grading just before these events were stored.
            queue.add([job for job in jobs if job.reopens])
            queue.bring_forward(SCORE, {job.subject for job in jobs}, held_until)
            self._parts.on_jobs()

    def _conclude(self, batch: _Batch) -> None:
        held, entries = self._parts.held, batch.entries
        if batch.memory:
            self._parts.holds.release(batch.memory)
        try:
            if batch.failure is None:
                held.finish(entries)
            elif isinstance(batch.failure, Unavailable):
                log.warning("%d requests stay in the inbox. %s", len(entries), batch.failure)
                held.give_back(entries)
            else:
                log.error(
                    "Could not store %d requests. They stay in the inbox",
                    len(entries),
                    exc_info=batch.failure,
                )
                held.failed(entries, batch.failure)
        except Exception:
            log.exception("Could not use the inbox. Its requests return when their leases end")
