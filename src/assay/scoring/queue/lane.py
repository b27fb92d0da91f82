"""Works through one evaluation's queue. Each evaluation has its own lane, so none waits for another."""

import asyncio
import random
import time
from asyncio import to_thread
from dataclasses import dataclass

from assay.evaluators.hog import HogEvaluator
from assay.evaluators.outcome import Outcome, run
from assay.evaluators.protocol import Blocked, TryLater
from assay.llm.budget import CALL_CAP, COST_CAP
from assay.results.writing import Results
from assay.scoring.compiled import CompiledEvaluations, Ready
from assay.scoring.jobs import SCORE, retry_delay, retry_time
from assay.scoring.notices import notify_once_a_day
from assay.scoring.queue.triage import Admitted, Admitter
from assay.scoring.right_of_way import give_way_async
from assay.store.consumer import renewing
from assay.store.jobs import Job
from assay.store.store import Store
from assay.times import DAY, SECOND, now_micros

_TICK_SECONDS = 0.2
_MAX_CLAIM = 1000
_MAX_WHOLES_TO_CALL_OFF = 100
"""Every event of a claimed trace or session is read, even to call its job off."""
_MAX_BACKOFF_SECONDS = 4
"""Short, so that a backlog clears as soon as it can. The evaluator shields a provider that is down."""


@dataclass(frozen=True)
class LaneParts:
    store: Store
    roster: CompiledEvaluations
    admitter: Admitter
    results: Results


class Lane:
    def __init__(self, parts: LaneParts, ready: Ready) -> None:
        self._parts, self._ready = parts, ready
        self._concurrency = 0
        self._slots = asyncio.Semaphore(0)
        self._running: dict[asyncio.Task[Outcome], Admitted] = {}
        self._stopped = False
        self._blocked: Blocked | None = None
        self._retry_at = 0.0
        self._all_went_well: bool | None = None
        """None until a job has run."""
        self._caps_hit: set[str] = set()

    def stop(self) -> None:
        """No further call starts. Unfinished jobs go back to the queue."""
        self._stopped = True
        for task in self._running:
            task.cancel()

    async def run(self) -> None:
        """Until the queue is empty, or the evaluation is edited or blocked."""
        self._concurrency = await to_thread(lambda: self._ready.evaluator.concurrency)
        # The evaluator keeps to its own limit. With a few more, the next call is ready when one ends.
        self._slots = asyncio.Semaphore(self._concurrency + self._concurrency // 2)
        try:
            async with renewing(self._parts.store.jobs, self._jobs_running):
                await self._work()
        finally:
            self.stop()
        if self._blocked:
            await to_thread(self._pause, self._blocked)
        elif self._all_went_well and self._ready.evaluation.status_reason:
            await to_thread(self._parts.roster.evaluations.resume, self._ready.evaluation)

    async def _work(self) -> None:
        finished = 0
        while True:
            claimed = not self._stopped and not self._is_blocked() and await self._refill(finished)
            if not claimed and not self._running:
                return
            if self._running:
                await asyncio.wait(self._running, timeout=_TICK_SECONDS)
            finished = await self._collect()
            if await to_thread(self._is_outdated):
                self.stop()

    def _jobs_running(self) -> list[Job]:
        return [admitted.job for admitted in self._running.values()]

    def _is_blocked(self) -> bool:
        """A pause begins once the calls under way have ended. One that hangs must not prolong an outage."""
        if self._blocked and self._blocked.transient and self._running and time.monotonic() > self._retry_at:
            self._blocked, self._all_went_well = None, False
        return self._blocked is not None

    def _is_outdated(self) -> bool:
        evaluation = self._ready.evaluation
        current = self._parts.roster.get(evaluation.project_id, evaluation.id)
        return current is not self._ready or current.evaluator.concurrency != self._concurrency

    def _pause(self, cause: Blocked) -> None:
        roster, evaluation = self._parts.roster, self._ready.evaluation
        if not cause.transient:
            return roster.pause(evaluation, cause)
        retry_at = retry_time(cause.retry_seconds or 0)
        roster.evaluations.pause(evaluation, cause.reason, str(cause), retry_at, lambda _: None)
        return notify_once_a_day(self._parts.store, evaluation, cause.reason, str(cause))

    async def _refill(self, finished: int) -> bool:
        evaluation, jobs = self._ready.evaluation, self._parts.store.jobs
        # Enough to stay busy through the next tick, and no more, so that other nodes get their share.
        wanted = 1 if evaluation.status_reason else 2 * (self._concurrency + finished) + 8
        to_call_off = _MAX_CLAIM if evaluation.target == "generation" else _MAX_WHOLES_TO_CALL_OFF
        room = min(wanted - len(self._running), _MAX_CLAIM) if evaluation.enabled else to_call_off
        if room <= 0:
            return False
        due_by = None if evaluation.enabled else now_micros() + 365 * DAY
        if not (claimed := await to_thread(jobs.claim, SCORE, evaluation.id, room, due_by=due_by)):
            return False
        async with renewing(jobs, lambda: claimed):
            admission = await to_thread(self._parts.admitter.admit, self._ready, claimed)
            for admitted in admission.to_run:
                self._running[asyncio.create_task(self._evaluate(admitted))] = admitted
            if admission.waiting:
                await to_thread(jobs.postpone, admission.waiting, count_attempt=False)
            await to_thread(self._store, admission.settled, admission.needless)
        return len(admission.waiting) < len(claimed) or evaluation.enabled

    async def _evaluate(self, admitted: Admitted) -> Outcome:
        async with self._slots:
            if isinstance(self._ready.evaluator, HogEvaluator):
                await give_way_async()
            if self._stopped or self._blocked:
                raise asyncio.CancelledError
            try:
                outcome = await run(
                    self._ready.evaluator, self._ready.evaluation.output_config, admitted.target
                )
            except Blocked as cause:
                self._blocked, self._retry_at = cause, time.monotonic() + (cause.retry_seconds or 0)
                raise asyncio.CancelledError from None
            self._blocked = self._blocked or self._ready.runaway.check(outcome)
            return outcome

    async def _collect(self) -> int:
        """Store what has finished, and return how many that were."""
        outcomes: list[tuple[Admitted, Outcome]] = []
        failed: list[tuple[Job, int]] = []
        called_off: list[tuple[Job, int]] = []
        for task in [task for task in self._running if task.done()]:
            admitted = self._running.pop(task)
            if task.cancelled():
                called_off.append((admitted.job, 0))
            elif isinstance(failure := task.exception(), TryLater):
                failed.append((admitted.job, _backoff(failure, admitted.job.attempts)))
            else:
                outcomes.append((admitted, task.result()))
        for delays, count_attempt in ((failed, True), (called_off, False)):
            if delays:
                await to_thread(self._parts.store.jobs.postpone, delays, count_attempt=count_attempt)
        if outcomes:
            await self._store_leased(outcomes)
        if outcomes or failed:
            self._all_went_well = not failed and self._all_went_well is not False
        await self._take_note([outcome for _, outcome in outcomes])
        return len(outcomes) + len(failed)

    async def _store_leased(self, outcomes: list[tuple[Admitted, Outcome]]) -> None:
        held = [admitted.job for admitted, _ in outcomes]
        async with renewing(self._parts.store.jobs, lambda: held):
            await to_thread(self._store, outcomes, [])

    async def _take_note(self, outcomes: list[Outcome]) -> None:
        roster, evaluation = self._parts.roster, self._ready.evaluation
        # A skip for which no model was asked does not show that the cause of a pause is gone.
        works = any(outcome.state == "scored" or outcome.properties for outcome in outcomes)
        if works and evaluation.status_reason and not self._blocked:
            await to_thread(roster.evaluations.resume, evaluation)
        for outcome in outcomes:
            if (reason := outcome.skip_reason) in (CALL_CAP, COST_CAP) and reason not in self._caps_hit:
                self._caps_hit.add(reason)
                detail = f"Targets are being skipped. {outcome.reasoning} A backfill can score them later."
                await to_thread(notify_once_a_day, self._parts.store, evaluation, reason, detail)
        if any(outcome.state == "scored" for outcome in outcomes):
            self._caps_hit.clear()  # a busy lane outlives the day

    def _store(self, outcomes: list[tuple[Admitted, Outcome]], needless: list[Job]) -> None:
        results = {admitted.job.id: admitted.result(outcome) for admitted, outcome in outcomes}
        # After a freeze, another node's result may be in a report already, and must not be replaced.
        held = self._parts.store.jobs.ids_still_held([admitted.job for admitted, _ in outcomes])
        ours = [results[id] for id in results if id in held]
        turned_back = self._parts.results.store(self._ready.evaluation, ours)
        jobs = [admitted.job for admitted, _ in outcomes]
        # Some of their events were erased meanwhile. What remains of them is scored again.
        if again := [(job, SECOND) for job in jobs if job.key in turned_back]:
            self._parts.store.jobs.postpone(again, count_attempt=False)
        if done := [job for job in jobs if job.key not in turned_back] + needless:
            self._parts.store.jobs.finish(done)


def _backoff(failure: TryLater, attempts: int) -> int:
    seconds = min(_MAX_BACKOFF_SECONDS, 2 ** min(attempts - 1, 10)) * random.uniform(0.5, 1)
    return retry_delay(max(seconds, failure.seconds or 0))
