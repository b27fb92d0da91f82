"""Walks a backfill's window, newest first, a page at a time. The cursor is saved after each page."""

import asyncio
import time
from asyncio import to_thread
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

from assay.evaluations.conditions import Choice
from assay.evaluations.evaluation import Evaluation
from assay.evaluators.hog import TIME_LIMIT, HogEvaluator
from assay.evaluators.protocol import Blocked, Evaluator, TryLater
from assay.llm.route import STRIKES
from assay.scoring.backfill.records import Backfill, Backfills
from assay.scoring.fence import Fence
from assay.scoring.outcome import Outcome, run, run_inline, skipped
from assay.scoring.result_rows import Provenance
from assay.scoring.results import NewResult, Results, Standing
from assay.scoring.roster import Roster, Runaway
from assay.scoring.selection import Cursor, Page, Selection
from assay.scoring.targets import Found
from assay.store.events import Decision
from assay.store.jobs import Job
from assay.times import SECOND, now_micros, to_micros

_FIRST_PAGE, _LARGEST_PAGE = 16, 8192
_PAGE_SECONDS = 2
_WATCH_SECONDS = 0.2
_WAIT_SECONDS = 5
_BEFORE_ANY_REPORT = 1
"""For a target that live scoring selected and then dropped, which reports and alerts would take for new."""
_TRIES = 2 * STRIKES
"""Enough for the gateway to give up on a prompt that breaks the provider."""


@dataclass(slots=True)
class _Item:
    found: Found
    choice: Choice
    replaces: Standing | None
    outcome: Outcome | None = None


class _Interrupted(Exception):
    """Cancelled, or the evaluation was edited."""


@dataclass(frozen=True)
class BackfillRunner:
    backfills: Backfills
    roster: Roster
    results: Results
    select: Callable[[Evaluation, Backfill], Selection]

    async def handle(self, job: Job) -> int | None:
        evaluation = await to_thread(self.roster.evaluations.get, job.project_id, job.subject, deleted=True)
        delay = await self._take_turn(evaluation, await to_thread(self.backfills.get, job.key))
        if delay is None:  # a page that was cut short has stored results without advancing the count
            scored = await to_thread(self.results.count_of_backfill, evaluation, job.key)
            await to_thread(self.backfills.correct_count, job.key, scored)
        return delay

    async def _take_turn(self, evaluation: Evaluation, backfill: Backfill) -> int | None:
        if not evaluation.enabled or evaluation.target != backfill.target:
            why = "The evaluation was switched off." if not evaluation.enabled else "The target was changed."
            await to_thread(self.backfills.end, backfill.id, "cancelled", why)
            return None
        try:
            if backfill.status == "running":
                await self._walk(evaluation, backfill)
        except _Interrupted:
            return 0
        except Blocked as cause:
            if cause.retry_seconds is None:
                await to_thread(self.backfills.end, backfill.id, "failed", str(cause))
                return None
            await to_thread(self.backfills.note, backfill.id, str(cause))
            return int(min(cause.retry_seconds, _WAIT_SECONDS) * SECOND)
        except TryLater as failure:
            await to_thread(self.backfills.note, backfill.id, str(failure))
            return int((failure.seconds or 1) * SECOND)
        return None

    async def _walk(self, evaluation: Evaluation, backfill: Backfill) -> None:
        selection = await to_thread(self.select, evaluation, backfill)
        evaluator = await to_thread(
            self.roster.evaluators.build, evaluation.project_id, evaluation, "backfill"
        )
        start, size, runaway = to_micros(backfill.window_start), _FIRST_PAGE, Runaway()
        page = await to_thread(selection.page, start, Cursor(*backfill.cursor), size)
        while page.next:
            reading = asyncio.create_task(to_thread(selection.page, start, page.next, size))
            began = time.monotonic()
            try:
                items, passed_over = await to_thread(self._sort_out, evaluation, backfill, page)
                await self._score(evaluation, backfill, evaluator, items, runaway)
            except BaseException:
                reading.cancel()
                raise
            await to_thread(self.backfills.advance, backfill, page.next, len(items), passed_over)
            backfill = await to_thread(self._still_wanted, evaluation, backfill)
            quick = time.monotonic() - began < _PAGE_SECONDS
            size = min(_LARGEST_PAGE, size * 2) if quick else max(4 * evaluator.concurrency, size // 2)
            page = await reading
        scored = await to_thread(self.results.count_of_backfill, evaluation, backfill.id)
        await to_thread(
            self.backfills.end, backfill.id, "completed", total_count=scored, dispatched_count=scored
        )

    def _sort_out(self, evaluation: Evaluation, backfill: Backfill, page: Page) -> tuple[list[_Item], int]:
        """The page's targets that need scoring, and how many were scored already."""
        if any(choice.waits for _, choice in page.chosen):
            raise TryLater("It waits for the evaluation that its conditions depend on.", _WAIT_SECONDS)
        standings = self.results.standings(evaluation, [found.target for found, _ in page.chosen])
        items: list[_Item] = []
        passed_over = 0
        sampled_more: dict[float, list[Standing]] = defaultdict(list)
        for found, choice in page.chosen:
            standing = standings.get(found.target.id)
            if standing is None:
                if found.live_decision(evaluation) is not Decision.SELECTED:  # else it is in the live queue
                    items.append(_Item(found, choice, None))
            elif backfill.passes_over(standing) and standing.backfill_id != backfill.id:
                passed_over += 1
                if standing.sampling_rate < choice.sampling_rate:
                    sampled_more[choice.sampling_rate].append(standing)
            elif standing.backfill_id != backfill.id:
                items.append(_Item(found, choice, standing))
        # A sampled result stood for its unscored neighbours, and must not once they are scored too.
        for rate, raised in sampled_more.items():
            self.results.set_sampling_rate(evaluation, raised, rate)
        return items, passed_over

    async def _score(
        self,
        evaluation: Evaluation,
        backfill: Backfill,
        evaluator: Evaluator,
        items: list[_Item],
        runaway: Runaway,
    ) -> None:
        """Whatever interrupts it, the outcomes that it has paid for are stored."""
        if isinstance(evaluator, HogEvaluator):
            work = asyncio.create_task(to_thread(_run_hog, evaluator, evaluation, items, runaway))
        else:
            work = asyncio.create_task(_run_calls(evaluator, evaluation, items, self.results.fence))
        try:
            while not (await asyncio.wait([work], timeout=_WATCH_SECONDS))[0]:
                await to_thread(self._still_wanted, evaluation, backfill)
            work.result()
        finally:
            work.cancel()
            done, items[:] = [item for item in items if item.outcome], items if work.done() else []
            await to_thread(self._store, evaluation, backfill, done)

    def _store(self, evaluation: Evaluation, backfill: Backfill, items: list[_Item]) -> None:
        at = now_micros()

        @cache
        def provenance(rate: float, decision: Decision) -> Provenance:
            first_scored_at = _BEFORE_ANY_REPORT if decision is Decision.SELECTED else at
            return Provenance("backfill", at, rate, decision, True, backfill.id, first_scored_at)

        def result(item: _Item, outcome: Outcome) -> NewResult:
            old = item.replaces
            rate = max(item.choice.sampling_rate, old.sampling_rate if old and old.counted else 0)
            its_provenance = provenance(rate, item.found.live_decision(evaluation))
            return NewResult(item.found.target, outcome, its_provenance, old)

        self.results.store(evaluation, [result(item, item.outcome) for item in items if item.outcome])

    def _still_wanted(self, evaluation: Evaluation, backfill: Backfill) -> Backfill:
        current = self.backfills.get(backfill.id)
        latest = self.roster.evaluations.get(evaluation.project_id, evaluation.id, deleted=True)
        if current.status != "running" or latest.updated_at != evaluation.updated_at:
            raise _Interrupted
        return current


def _run_hog(evaluator: HogEvaluator, evaluation: Evaluation, items: list[_Item], runaway: Runaway) -> None:
    """Emptying `items` stops it."""
    for item in items:
        problem, target = item.found.problem, item.found.target
        outcome = (
            skipped(problem)
            if problem
            else run_inline(evaluator, evaluation.output_config, target, TIME_LIMIT)
        )
        item.outcome = outcome
        if outcome and (cause := runaway.check(outcome)):
            raise cause


async def _run_calls(evaluator: Evaluator, evaluation: Evaluation, items: list[_Item], fence: Fence) -> None:
    waiting = iter(items)
    failures: list[TryLater | Blocked] = []

    async def work() -> None:
        for item in waiting:
            try:
                item.outcome = await _persist(evaluator, evaluation, item.found, fence)
            except (TryLater, Blocked) as failure:
                failures.append(failure)
                return

    # The other half of the evaluator's capacity is left to live scoring.
    await asyncio.gather(*(work() for _ in range(max(1, evaluator.concurrency // 2))))
    if failures:
        raise failures[0]


async def _persist(
    evaluator: Evaluator, evaluation: Evaluation, found: Found, fence: Fence
) -> Outcome | None:
    """None if it was erased after the page was read."""
    if found.problem:
        return skipped(found.problem)
    tries = 0
    while not await to_thread(fence.covers, evaluation.project_id, found.target.events):
        try:
            return await run(evaluator, evaluation.output_config, found.target)
        except TryLater as failure:
            # Giving up costs the whole page its turn, so that is left for an outage, which names a wait.
            if failure.seconds or (tries := tries + 1) == _TRIES:
                raise
        await asyncio.sleep(tries / 10)
    return None
