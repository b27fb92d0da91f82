"""Scores one page of a backfill."""

import asyncio
import threading
from asyncio import to_thread
from collections import defaultdict
from collections.abc import Iterator
from functools import cache, partial

import msgspec

from assay.evaluations.evaluation import Evaluation
from assay.evaluators.hog import HogEvaluator
from assay.evaluators.outcome import Outcome, run, run_hog, skipped
from assay.evaluators.protocol import Blocked, Evaluator, TryLater
from assay.llm.caller import STRIKES
from assay.results.rows import Provenance, ResultEncoder
from assay.results.writing import CurrentResult, EncodedResult, NewResult, Results
from assay.scoring.backfill.records import Backfill
from assay.scoring.compiled import Runaway
from assay.scoring.history import Page
from assay.scoring.jobs import queued_among
from assay.scoring.right_of_way import give_way
from assay.scoring.stored_targets import StoredTarget
from assay.store.clickhouse.events import Decision
from assay.store.jobs import JobQueue
from assay.times import now_micros

_GATE_WAIT_SECONDS = 5
_BEFORE_ANY_REPORT = 1
"""For a target that live scoring selected and then dropped, which reports and alerts would take for new."""
_TRIES = 2 * STRIKES
"""Enough for the gateway to give up on a prompt that breaks the provider."""


class _Item(msgspec.Struct, gc=False):
    found: StoredTarget
    sampling_rate: float
    replaces: CurrentResult | None


class PageRun:
    def __init__(
        self, results: Results, jobs: JobQueue, evaluation: Evaluation, backfill: Backfill, page: Page
    ) -> None:
        self._results, self._evaluation, self._backfill, self._page = results, evaluation, backfill, page
        self._jobs = jobs
        self._encoder = ResultEncoder(evaluation)
        self._provenance = cache(partial(_provenance, backfill.id, now_micros()))
        self._encoded: list[EncodedResult] = []
        self._storing = threading.Lock()
        self._finished = False
        self.passed_over = 0
        """Targets that were scored already."""

    async def score(self, evaluator: Evaluator, runaway: Runaway) -> None:
        if isinstance(evaluator, HogEvaluator):
            await to_thread(self._run_hog, evaluator, runaway)
        else:
            await self._run_calls(evaluator, iter(await to_thread(list, self._to_score())))

    def store(self) -> int:
        """Stores and counts the results that have come since the last call."""
        with self._storing:
            done = self._encoded.copy()
            self._results.store_encoded(self._evaluation, done)
            del self._encoded[: len(done)]
        return len(done)

    def finish(self) -> int:
        """As `store`, and stops what is still running."""
        self._finished = True
        return self.store()

    def _to_score(self) -> Iterator[_Item]:
        evaluation, backfill = self._evaluation, self._backfill
        queued = queued_among(self._jobs, evaluation, [found.id for found in self._page.candidates])
        standings = self._results.standings(evaluation, self._page.candidates)
        sampled_more: dict[float, list[CurrentResult]] = defaultdict(list)
        for found, choice in self._page.take():
            if choice.waits:
                raise TryLater(
                    "It waits for the evaluation that its conditions depend on.", _GATE_WAIT_SECONDS
                )
            standing, rate = standings.get(found.id), choice.sampling_rate
            if standing is None:
                if found.id not in queued:
                    yield _Item(found, rate, None)
            elif standing.backfill_id == backfill.id:
                continue  # an earlier try of this page stored it
            elif backfill.passes_over(standing):
                self.passed_over += 1
                if standing.sampling_rate < rate:
                    sampled_more[rate].append(standing)
            else:
                yield _Item(found, max(rate, standing.sampling_rate) if standing.counted else rate, standing)
        # A sampled result stood for its unscored neighbours, and must not once they are scored too.
        for rate, raised in sampled_more.items():
            self._results.set_sampling_rate(evaluation, raised, rate)

    def _keep(self, item: _Item, outcome: Outcome) -> None:
        provenance = self._provenance(item.sampling_rate, item.found.live_decision(self._evaluation))
        result = NewResult(item.found.target, outcome, provenance, item.replaces)
        self._encoded.append(result.encoded(self._encoder))

    def _run_hog(self, evaluator: HogEvaluator, runaway: Runaway) -> None:
        """Each target is decoded, scored, encoded and freed before the next is touched."""
        output = self._evaluation.output_config
        for item in self._to_score():
            give_way()
            if self._finished:
                return
            problem = item.found.problem
            outcome = skipped(problem) if problem else run_hog(evaluator, output, item.found.target)
            self._keep(item, outcome)
            if cause := runaway.check(outcome):
                raise cause

    async def _run_calls(self, evaluator: Evaluator, waiting: Iterator[_Item]) -> None:
        failures: list[TryLater | Blocked] = []

        async def work() -> None:
            try:
                for item in waiting:
                    self._keep(item, await self._call(evaluator, item.found))
            except (TryLater, Blocked) as failure:
                failures.append(failure)

        # The other half of the evaluator's capacity is left to live scoring.
        await asyncio.gather(*(work() for _ in range(max(1, evaluator.concurrency // 2))))
        if failures:
            raise failures[0]

    async def _call(self, evaluator: Evaluator, found: StoredTarget) -> Outcome:
        if found.problem:
            return skipped(found.problem)
        evaluation, tries = self._evaluation, 0
        while True:
            try:
                return await run(evaluator, evaluation.output_config, found.target)
            except TryLater as failure:
                # Giving up costs the whole page its turn, so that is left for an outage, which names a wait.
                if failure.seconds or (tries := tries + 1) == _TRIES:
                    raise
            await asyncio.sleep(tries / 10)


def _provenance(backfill_id: str, at: int, sampling_rate: float, live_decision: Decision) -> Provenance:
    first_scored_at = _BEFORE_ANY_REPORT if live_decision is Decision.SELECTED else at
    return Provenance("backfill", at, sampling_rate, live_decision, True, backfill_id, first_scored_at)
