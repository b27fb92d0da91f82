"""Runs an evaluator while a user waits: on chosen targets, with or without storing the result."""

import asyncio
import time
from collections.abc import Sequence

from assay.errors import InvalidInput
from assay.evaluations.definition import EvaluatorSpec
from assay.evaluations.evaluation import Evaluation
from assay.evaluations.outputs import Output
from assay.evaluators.factory import Evaluators
from assay.evaluators.hog import HogEvaluator
from assay.evaluators.outcome import Outcome, run, run_hog, skipped
from assay.evaluators.protocol import Blocked, Evaluator, Skip, TryLater
from assay.results.rows import Provenance
from assay.results.writing import NewResult, Results
from assay.runtime.background import Background
from assay.scoring.history import HistoryWalk
from assay.scoring.stored_targets import StoredTarget
from assay.store.clickhouse.events import Decision
from assay.times import now_micros

MAX_HOG_SECONDS = 20
"""For all targets of one request."""
_MAX_WAIT_SECONDS = 180
_ATTEMPTS = 3
_MAX_PAUSE_SECONDS = 10


class OnDemand:
    def __init__(self, background: Background, evaluators: Evaluators, results: Results) -> None:
        self._background, self._evaluators, self._results = background, evaluators, results

    def dry_run(self, project_id: int, spec: EvaluatorSpec, found: Sequence[StoredTarget]) -> list[Outcome]:
        """One outcome for each target. Nothing is stored."""
        evaluator = self._evaluators.build(project_id, spec, "manual")
        if isinstance(evaluator, HogEvaluator):
            deadline = time.monotonic() + MAX_HOG_SECONDS
            return [_run_hog(evaluator, spec.output_config, each, deadline) for each in found]
        try:
            return self._background.run(_run_all(evaluator, evaluator.concurrency, spec.output_config, found))
        except Blocked as cause:
            raise InvalidInput(str(cause), code=cause.reason) from None

    def manual_run(
        self, evaluation: Evaluation, found: StoredTarget, selection: HistoryWalk
    ) -> tuple[Outcome, bool]:
        """Returns the outcome, and whether rates count the target. Picking it by hand does not make them."""
        [outcome] = self.dry_run(evaluation.project_id, evaluation, [found])
        old = self._results.standings(evaluation, [found]).get(found.id)
        counted, rate = (old.counted, old.sampling_rate) if old else _as_live(evaluation, found, selection)
        provenance = Provenance("manual", now_micros(), rate, found.live_decision(evaluation), counted)
        self._results.store(evaluation, [NewResult(found.target, outcome, provenance, old)])
        return outcome, counted


def _as_live(evaluation: Evaluation, found: StoredTarget, selection: HistoryWalk) -> tuple[bool, float]:
    """Whether a run stands in for the queued one, and at which sampling rate.

    A trace that may still grow, or a generation that waits for a gate, is left to live scoring.
    """
    if evaluation.target == "generation" and found.live_decision(evaluation) is Decision.SELECTED:
        for _, choice in selection.choose([found]):
            return not choice.waits, choice.sampling_rate
    return False, 100


def _run_hog(evaluator: HogEvaluator, output: Output, found: StoredTarget, deadline: float) -> Outcome:
    if found.problem:
        return skipped(found.problem)
    if time.monotonic() > deadline:
        return skipped(Skip("not_run", f"The other samples took all {MAX_HOG_SECONDS} seconds."))
    return run_hog(evaluator, output, found.target)


async def _run_all(
    evaluator: Evaluator, at_once: int, output: Output, found: Sequence[StoredTarget]
) -> list[Outcome]:
    slots = asyncio.Semaphore(at_once)

    async def run_one(each: StoredTarget) -> Outcome:
        try:
            async with asyncio.timeout(_MAX_WAIT_SECONDS), slots:
                return await _run_with_retries(evaluator, output, each)
        except TimeoutError:
            return skipped(Skip("timeout", f"There was no answer within {_MAX_WAIT_SECONDS} seconds."))

    tasks = [asyncio.create_task(run_one(each)) for each in found]
    try:
        return await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()


async def _run_with_retries(
    evaluator: Evaluator, output: Output, found: StoredTarget, attempt: int = 1
) -> Outcome:
    try:
        return skipped(found.problem) if found.problem else await run(evaluator, output, found.target)
    except TryLater as failure:
        pause = failure.seconds or attempt / 2
        if attempt == _ATTEMPTS or pause > _MAX_PAUSE_SECONDS:
            return skipped(Skip("provider_unavailable", str(failure)))
    await asyncio.sleep(pause)
    return await _run_with_retries(evaluator, output, found, attempt + 1)
