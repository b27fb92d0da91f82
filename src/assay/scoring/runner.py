"""The one runner. The queue, backfills and dry runs all hand it targets, and take back what has finished.

It owns the policy: how many targets are under way at once, how often a passing failure is tried again, and
when to stop because nothing can be graded. What to do with the rest is the caller's: a lane gives its jobs
back, a backfill reads its page again later, and a dry run shows a skip.
"""

import asyncio
import math
import random
from collections import deque
from collections.abc import Awaitable, Iterable, Sequence
from itertools import zip_longest
from typing import Self

import msgspec

from assay.evaluations.definition import EvaluatorSpec
from assay.evaluations.evaluation import Evaluation
from assay.evaluators.outcome import Outcome, skipped
from assay.evaluators.protocol import Blocked, ReadAgain, Trigger, TryLater
from assay.results.writing import EncodedResult
from assay.runtime.turns import Account
from assay.runtime.workers import Workers
from assay.scoring.blueprint import Blueprint, blueprint_of
from assay.scoring.compiled import Runaway
from assay.scoring.evaluators import Evaluators
from assay.scoring.scorers import CHUNK_SIZE, ByModel, InWorkers, Scorer, ToScore, without_a_run
from assay.scoring.tasks import Turn

TRIES = 3
FIRST_PAUSE_SECONDS = 0.25
_LONGEST_PAUSE_SECONDS = 10
"""A target that must wait longer is given back, so that it holds no place meanwhile."""

_SHARE_OF_A_MODEL: dict[Trigger, float] = {
    # The evaluator keeps to its own limit. With a few more, the next call is ready when one ends.
    "live": 1.5,
    "manual": 1,
    # The other half is left to live scoring.
    "backfill": 0.5,
}


class Scored(msgspec.Struct, gc=False):
    item: ToScore
    outcome: Outcome
    row: bytes | None
    """None in a dry run."""

    def result(self) -> EncodedResult:
        target, provenance = self.item.target, self.item.provenance
        assert provenance and self.row, "a dry run stores nothing"
        supersedes = provenance.superseded_by(self.outcome)
        return EncodedResult(target.id, self.row, supersedes, target.raw.events)


class Run:
    """One evaluator at work. Use it from the background loop, and leave it to stop what is under way."""

    def __init__(self, scorer: Scorer, blueprint: Blueprint, runaway: Runaway | None) -> None:
        self._scorer, self._blueprint, self._runaway = scorer, blueprint, runaway
        self._waiting: deque[ToScore] = deque()
        self._scoring: set[asyncio.Task[None]] = set()
        self._tasks: set[asyncio.Task[None]] = set()
        self._finished: list[Scored] = []
        self._put_off: list[tuple[ToScore, TryLater]] = []
        self.blocked: Blocked | None = None
        """Once it is set, nothing more starts. What is under way still finishes."""

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self.stop()

    @property
    def concurrency(self) -> int:
        return self._scorer.concurrency

    @property
    def is_busy(self) -> bool:
        return not all(task.done() for task in self._tasks)

    def add(self, items: Iterable[ToScore]) -> None:
        known = []
        for item in items:
            if item.known:
                known.append((item, item.known))
            elif item.target.problem:
                known.append((item, skipped(item.target.problem)))
            else:
                self._waiting.append(item)
        if known:
            self._start(self._keep_known(known))
        self.go_on()

    def go_on(self) -> None:
        """After `blocked` was cleared."""
        self._scoring = {task for task in self._scoring if not task.done()}
        wanted = 0 if self.blocked else min(self.concurrency - len(self._scoring), len(self._waiting))
        self._scoring.update(self._start(self._work()) for _ in range(wanted))

    async def wait(self, seconds: float | None = None) -> None:
        """Until it has nothing left that it can do, or for this long."""
        if self._tasks:
            done, _ = await asyncio.wait(self._tasks, timeout=seconds)
            self._tasks -= done
            for task in done:
                if not task.cancelled():
                    task.result()

    def take_finished(self) -> list[Scored]:
        finished, self._finished = self._finished, []
        return finished

    def take_put_off(self) -> list[tuple[ToScore, TryLater]]:
        """The targets whose failure outlasted their tries."""
        put_off, self._put_off = self._put_off, []
        return put_off

    def stop(self) -> None:
        """No further call starts, and those under way are hung up on. What has finished can be taken."""
        self._waiting.clear()
        for task in self._tasks:
            task.cancel()

    def _start(self, work: Awaitable[None]) -> asyncio.Task[None]:
        task = asyncio.ensure_future(work)
        self._tasks.add(task)
        return task

    async def _keep_known(self, known: Sequence[tuple[ToScore, Outcome]]) -> None:
        turn = await asyncio.to_thread(without_a_run, self._blueprint, known)
        self._keep([item for item, _ in known], turn)

    async def _work(self) -> None:
        while self._waiting and not self.blocked:
            chunk = self._next_chunk()
            try:
                turn = await self._score_with_retries(chunk)
            except TryLater as failure:
                self._put_off += [(item, failure) for item in chunk]
                continue
            self._keep(chunk, turn)
            self._waiting.extendleft(reversed(chunk[len(turn.outcomes) :]))
            self.blocked = self.blocked or turn.blocked or self._runs_away(turn.outcomes)

    def _next_chunk(self) -> list[ToScore]:
        chunk: list[ToScore] = []
        size, length = 0, self._scorer.chunk_length
        while self._waiting and len(chunk) < length and size < CHUNK_SIZE:
            chunk.append(self._waiting.popleft())
            size += chunk[-1].target.size
        return chunk

    async def _score_with_retries(self, chunk: Sequence[ToScore]) -> Turn:
        for attempt in range(TRIES - 1):
            try:
                return await self._scorer.score(chunk)
            except ReadAgain:
                raise
            except TryLater as failure:
                pause = failure.seconds or FIRST_PAUSE_SECONDS * 2**attempt * random.uniform(0.5, 1)
                if pause > _LONGEST_PAUSE_SECONDS or self.blocked:
                    raise
            await asyncio.sleep(pause)
        return await self._scorer.score(chunk)

    def _keep(self, chunk: Sequence[ToScore], turn: Turn) -> None:
        for item, (outcome, row) in zip(chunk, zip_longest(turn.outcomes, turn.rows), strict=False):
            self._finished.append(Scored(item, outcome, row))

    def _runs_away(self, outcomes: Sequence[Outcome]) -> Blocked | None:
        if not self._runaway:
            return None
        # A turn ends at a limit hit, so the outcomes between its first and last tell nothing more.
        cause = None
        for outcome in outcomes if len(outcomes) <= 2 else (outcomes[0], outcomes[-1]):
            cause = self._runaway.check(outcome)
        return cause


class Runner:
    def __init__(self, evaluators: Evaluators, workers: Workers, model_worker: Workers) -> None:
        self._evaluators = evaluators
        self._pools = {"inline": workers, "own_worker": model_worker}

    def blueprint(self, spec: EvaluatorSpec) -> Blueprint:
        return blueprint_of(spec, "UTC", self._evaluators.options)  # only conditions read the time zone

    def start(
        self, project_id: int, spec: EvaluatorSpec, trigger: Trigger, runaway: Runaway | None = None
    ) -> Run:
        """It may ask the database, so call it in a thread. `spec` is an Evaluation where it is saved."""
        blueprint = self.blueprint(spec)
        scorer: Scorer
        if spec.evaluator_type.asks_a_model:
            evaluator = self._evaluators.build_model(project_id, spec, trigger)
            at_once = math.ceil(evaluator.concurrency * _SHARE_OF_A_MODEL[trigger])
            scorer = ByModel(evaluator, at_once, blueprint)
        else:
            account = Account(project_id, spec.id if isinstance(spec, Evaluation) else "dry runs")
            scorer = InWorkers(self._pools[spec.evaluator_type.place], account, blueprint)
        return Run(scorer, blueprint, runaway)
