"""Works through one evaluation's queue. Each evaluation has its own lane, so none waits for another.

A job is claimed, sorted by triage, read once there is memory for its target, run, and stored. Whatever has
not been stored when the lane ends goes back to the queue.
"""

import asyncio
import random
import time
from asyncio import to_thread
from collections.abc import Sequence
from dataclasses import dataclass

from assay.errors import Unavailable
from assay.evaluators.outcome import Outcome
from assay.evaluators.protocol import Blocked, TryLater
from assay.llm.budget import CALL_CAP, COST_CAP
from assay.results.writing import Results
from assay.runtime.holds import Holds
from assay.runtime.memory import Allowance, Hold
from assay.scoring.compiled import CompiledEvaluation, CompiledEvaluations
from assay.scoring.jobs import retry_delay, retry_time
from assay.scoring.notices import notify_once_a_day
from assay.scoring.queue.triage import Due, Sorted, Triage
from assay.scoring.runner import Run, Runner, Scored
from assay.scoring.score_job import SCORE
from assay.scoring.scorers import ToScore
from assay.scoring.stored_targets import BATCH_SIZE, fitting, memory_for
from assay.store.consumer import renewing
from assay.store.jobs import Job
from assay.store.store import Store
from assay.times import DAY, SECOND, now_micros

STORE_UNAVAILABLE = "store_unavailable"

_TICK_SECONDS = 0.2
_FIRST_CLAIM_FOR_WORKERS = 100
_MAX_CLAIM = 1000
_MAX_BACKOFF_SECONDS = 4
"""Short, so that a backlog clears as soon as it can. The evaluator shields a provider that is down."""
_ATTEMPTS_BEFORE_TELLING = 4
_SHARE_OF_MEMORY = 1 / 3
"""A judge that hangs keeps its targets in memory, and must leave room for the other lanes."""


@dataclass(frozen=True)
class LaneParts:
    store: Store
    compiled: CompiledEvaluations
    triage: Triage
    runner: Runner
    results: Results
    allowance: Allowance


@dataclass(eq=False)
class _Load:
    """Targets that are read together. Their memory is given back when the last of them is done."""

    due: list[Due]
    memory: Hold
    unfinished: int = 0


class Lane:
    def __init__(self, parts: LaneParts, compiled: CompiledEvaluation) -> None:
        self._parts, self._compiled, self._evaluation = parts, compiled, compiled.evaluation
        self._jobs = parts.store.jobs
        self._holds = Holds(parts.allowance)
        self._run: Run | None = None
        self._stopped = False
        self._held: dict[int, Job] = {}
        """Every job that the lane has claimed and not yet let go of."""
        self._unread: list[Due] = []
        self._next_load: _Load | None = None
        self._running: dict[ToScore, tuple[Job, _Load]] = {}
        self._blocked_until: float | None = None
        self._has_finished_any = False
        self._has_failed_any = False
        self._caps_hit: set[str] = set()

    def stop(self) -> None:
        """No further call starts."""
        self._stopped = True
        if self._run:
            self._run.stop()

    async def work(self) -> bool:
        """Until the queue is empty, or the evaluation is edited or blocked. Returns whether it may go on."""
        self._run = run = await to_thread(self._start_run)
        with self._holds:
            async with run, renewing(self._jobs, lambda: list(self._held.values())):
                try:
                    await self._work_through(run)
                except Unavailable as failure:
                    await self._put_off_all(run, failure)
        await self._give_back([(job, 0) for job in self._held.values()], count_attempt=False)
        went_well = self._has_finished_any and not self._has_failed_any
        if run.blocked:
            await to_thread(self._pause, run.blocked)
        elif went_well and self._evaluation.status_reason:
            await to_thread(self._parts.compiled.evaluations.resume, self._evaluation)
        return self._evaluation.enabled and not self._evaluation.status_reason and not run.blocked

    async def _put_off_all(self, run: Run, failure: Unavailable) -> None:
        """Reading or storing has failed. If that lasts, the evaluation's status says so."""
        run.stop()
        self._has_failed_any = True
        held, cause = list(self._held.values()), TryLater(failure.detail, 1)
        await self._give_back([(job, _backoff(cause, job.attempts)) for job in held], count_attempt=True)
        if all(job.attempts < _ATTEMPTS_BEFORE_TELLING for job in held):
            raise failure
        detail = f"{failure.detail} The queue is kept, and is tried again."
        run.blocked = Blocked(STORE_UNAVAILABLE, detail, _MAX_BACKOFF_SECONDS, transient=True)

    def _start_run(self) -> Run:
        return self._parts.runner.start(
            self._evaluation.project_id, self._evaluation, "live", self._compiled.runaway
        )

    async def _work_through(self, run: Run) -> None:
        finished = 0
        while True:
            has_more = False
            if not self._stopped and not self._is_blocked(run):
                has_more = await self._claim(run, finished)
                await self._read(run)
                has_more |= bool(self._unread or self._next_load)
            if not run.is_busy and self._next_load and has_more:
                await asyncio.wait(
                    [asyncio.wrap_future(self._next_load.memory.granted)], timeout=_TICK_SECONDS
                )
            await run.wait(_TICK_SECONDS)
            is_idle = not run.is_busy
            finished = await self._collect(run)
            if is_idle and not has_more and not finished:
                return
            if not self._stopped and await to_thread(self._is_outdated, run):
                self.stop()

    def _is_blocked(self, run: Run) -> bool:
        """A pause begins once the calls under way have ended. One that hangs must not prolong an outage."""
        if run.blocked and run.blocked.transient and run.is_busy:
            self._blocked_until = self._blocked_until or time.monotonic() + (run.blocked.retry_seconds or 0)
            if time.monotonic() > self._blocked_until:
                run.blocked = self._blocked_until = None
                self._has_failed_any = True
                run.go_on()
        return run.blocked is not None

    def _is_outdated(self, run: Run) -> bool:
        if self._parts.compiled.get(self._evaluation.project_id, self._evaluation.id) is not self._compiled:
            return True
        # A provider key's concurrency can be edited without the evaluation.
        return (
            self._evaluation.evaluator_type.asks_a_model and self._start_run().concurrency != run.concurrency
        )

    async def _claim(self, run: Run, finished: int) -> bool:
        """Whether there may be more to claim."""
        evaluation = self._evaluation
        room = self._jobs_wanted(run, finished) - len(self._held)
        if room <= 0:
            return False
        # The jobs of one that is switched off are called off now, also those that are not due.
        due_by = None if evaluation.enabled else now_micros() + 365 * DAY
        claimed = await to_thread(self._jobs.claim, SCORE, evaluation.id, room, due_by=due_by)
        if not claimed:
            return False
        self._held |= {job.id: job for job in claimed}
        sorted_jobs = await to_thread(self._parts.triage.sort, evaluation, claimed)
        self._unread += sorted_jobs.due
        await self._let_go(sorted_jobs)
        return evaluation.enabled or len(sorted_jobs.waiting) < len(claimed)

    def _jobs_wanted(self, run: Run, finished: int) -> int:
        """Enough to stay busy through the next tick, and no more, so that other nodes get their share."""
        if not self._evaluation.enabled:
            return _MAX_CLAIM
        if self._evaluation.status_reason:
            return 1  # to see whether the cause of its pause is gone
        least = 8 if self._evaluation.evaluator_type.asks_a_model else _FIRST_CLAIM_FOR_WORKERS
        return min(_MAX_CLAIM, 2 * (run.concurrency + finished) + least)

    async def _read(self, run: Run) -> None:
        """Hand the run the next targets, once there is memory for them."""
        in_memory = sum(load.memory.size for load in {load for _, load in self._running.values()})
        if self._unread and not self._next_load and in_memory < _SHARE_OF_MEMORY * self._parts.allowance.most:
            extents = fitting((due.extent for due in self._unread), BATCH_SIZE // 2)
            self._next_load = _Load(self._unread[: len(extents)], self._holds.request(memory_for(extents)))
            del self._unread[: len(extents)]
        load = self._next_load
        if load is None or not load.memory.granted.done():
            return
        self._next_load = None
        sorted_jobs = await to_thread(self._parts.triage.read, self._compiled, load.due)
        load.unfinished = len(sorted_jobs.to_run)
        if not load.unfinished:
            self._holds.release(load.memory)
        self._running |= {item: (job, load) for job, item in sorted_jobs.to_run}
        if not self._stopped:
            run.add(item for _, item in sorted_jobs.to_run)
        await self._let_go(sorted_jobs)

    async def _collect(self, run: Run) -> int:
        """Store what has finished, give back what has failed, and return how many that were."""
        finished, put_off = run.take_finished(), run.take_put_off()
        await self._give_back(
            [
                (self._job_of(item), _backoff(failure, self._job_of(item).attempts))
                for item, failure in put_off
            ],
            count_attempt=True,
        )
        if finished:
            turned_back = await to_thread(self._store, finished)
            jobs = [self._job_of(scored.item) for scored in finished]
            # Some of their events were erased meanwhile. What remains of them is scored again.
            again = [(job, SECOND) for job in jobs if job.key in turned_back]
            await self._let_go(
                Sorted(waiting=again, needless=[job for job in jobs if job.key not in turned_back])
            )
        for item in [*(scored.item for scored in finished), *(item for item, _ in put_off)]:
            _, load = self._running.pop(item)
            load.unfinished -= 1
            if not load.unfinished:
                self._holds.release(load.memory)
        ran = [scored.outcome for scored in finished if not scored.item.known]
        self._has_finished_any |= bool(ran)
        self._has_failed_any |= bool(put_off)
        await self._take_note(run, ran)
        return len(finished) + len(put_off)

    def _job_of(self, item: ToScore) -> Job:
        return self._running[item][0]

    def _store(self, finished: Sequence[Scored]) -> set[str]:
        # After a freeze, another node's result may be in a report already, and must not be replaced.
        still_ours = self._jobs.ids_still_held([self._job_of(scored.item) for scored in finished])
        ours = [scored.result() for scored in finished if self._job_of(scored.item).id in still_ours]
        return self._parts.results.store(self._evaluation, ours)

    async def _let_go(self, sorted_jobs: Sorted) -> None:
        await self._give_back(sorted_jobs.waiting, count_attempt=False)
        if sorted_jobs.needless:
            await to_thread(self._jobs.finish, sorted_jobs.needless)
        for job in sorted_jobs.needless:
            del self._held[job.id]

    async def _give_back(self, delays: Sequence[tuple[Job, int]], *, count_attempt: bool) -> None:
        if delays:
            await to_thread(self._jobs.postpone, delays, count_attempt=count_attempt)
        for job, _ in delays:
            del self._held[job.id]

    async def _take_note(self, run: Run, outcomes: Sequence[Outcome]) -> None:
        evaluation = self._evaluation
        # A skip for which no model was asked does not show that the cause of a pause is gone.
        works = any(outcome.state == "scored" or outcome.properties for outcome in outcomes)
        if works and evaluation.status_reason and not run.blocked:
            await to_thread(self._parts.compiled.evaluations.resume, evaluation)
        for outcome in outcomes:
            reason = outcome.skip_reason
            if reason in (CALL_CAP, COST_CAP) and reason not in self._caps_hit:
                self._caps_hit.add(reason)
                detail = f"Targets are being skipped. {outcome.reasoning} A backfill can score them later."
                await to_thread(notify_once_a_day, self._parts.store, evaluation, reason, detail)
        if any(outcome.state == "scored" for outcome in outcomes):
            self._caps_hit.clear()  # a busy lane outlives the day

    def _pause(self, cause: Blocked) -> None:
        compiled, evaluation = self._parts.compiled, self._evaluation
        if cause.transient:
            retry_at = retry_time(cause.retry_seconds or 0)
            compiled.evaluations.pause(evaluation, cause.reason, str(cause), retry_at, lambda _: None)
            notify_once_a_day(self._parts.store, evaluation, cause.reason, str(cause))
        else:
            compiled.pause(evaluation, cause)


def _backoff(failure: TryLater, attempts: int) -> int:
    seconds = min(_MAX_BACKOFF_SECONDS, 2 ** min(attempts - 1, 10)) * random.uniform(0.5, 1)
    return retry_delay(max(seconds, failure.seconds or 0))
