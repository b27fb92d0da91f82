"""Walks a backfill's window, newest first, a page at a time. The cursor is saved after each page."""

import asyncio
import time
from asyncio import to_thread
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from assay.errors import InvalidInput
from assay.evaluations.evaluation import Evaluation
from assay.evaluators.hog import HogEvaluator
from assay.evaluators.protocol import Blocked, TryLater
from assay.results.writing import Results
from assay.scoring.backfill.page_run import PageRun
from assay.scoring.backfill.records import Backfill, Backfills
from assay.scoring.compiled import CompiledEvaluations, Runaway
from assay.scoring.history import Cursor, HistoryWalk
from assay.scoring.jobs import retry_delay
from assay.store.jobs import Job
from assay.times import SECOND, to_micros
from assay.wording import plural

_FIRST_PAGE, _LARGEST_PAGE = 16, 8192
_PAGE_SECONDS = 2
_WATCH_SECONDS = 0.2
_WAIT_SECONDS = 5


class _Interrupted(Exception):
    """Cancelled, or the evaluation was edited."""


@dataclass(frozen=True)
class BackfillRunner:
    backfills: Backfills
    roster: CompiledEvaluations
    results: Results
    select: Callable[[Evaluation, Backfill], HistoryWalk]

    async def handle(self, job: Job) -> int | None:
        evaluation = await to_thread(self.roster.evaluations.get, job.project_id, job.subject, deleted=True)
        delay = await self._take_turn(job, evaluation, await to_thread(self.backfills.get, job.key))
        if delay is None:
            await to_thread(self._close, evaluation, job.key)
        return delay

    async def _take_turn(self, job: Job, evaluation: Evaluation, backfill: Backfill) -> int | None:
        if not evaluation.enabled or evaluation.target != backfill.target:
            why = "The evaluation was switched off." if not evaluation.enabled else "The target was changed."
            await to_thread(self.backfills.end, backfill.id, "cancelled", why)
            return None
        if backfill.status != "running":
            return None
        if unstored := await to_thread(self.backfills.unstored_events, job):
            waiting = f"It waits for {plural(unstored, 'accepted event')} to be stored."
            await to_thread(self.backfills.note, backfill.id, waiting)
            return SECOND // 2
        try:
            await self._walk(evaluation, backfill)
        except _Interrupted:
            return 0
        except InvalidInput as failure:  # its source or conditions no longer compile
            await to_thread(self.backfills.end, backfill.id, "failed", str(failure))
            return None
        except Blocked as cause:
            if cause.retry_seconds is None:
                await to_thread(self.backfills.end, backfill.id, "failed", str(cause))
                return None
            await to_thread(self.backfills.note, backfill.id, str(cause))
            return int(min(cause.retry_seconds, _WAIT_SECONDS) * SECOND)
        except TryLater as failure:
            await to_thread(self.backfills.note, backfill.id, str(failure))
            return retry_delay(failure.seconds or 1)
        return None

    async def _walk(self, evaluation: Evaluation, backfill: Backfill) -> None:
        selection = await to_thread(self.select, evaluation, backfill)
        evaluator = await to_thread(
            self.roster.evaluators.build, evaluation.project_id, evaluation, "backfill"
        )
        # A trace may be on the next page too, and a judge's results are too dear to hold back.
        saves_meanwhile = evaluation.target == "generation" and isinstance(evaluator, HogEvaluator)
        start, size, runaway = to_micros(backfill.window_start), _FIRST_PAGE, Runaway()
        saving: list[asyncio.Task[None]] = []
        page = await to_thread(selection.page, start, Cursor(*backfill.cursor), size)
        try:
            while page.next:
                reading = asyncio.create_task(to_thread(selection.page, start, page.next, size))
                began, run = (
                    time.monotonic(),
                    PageRun(self.results, self.backfills.jobs, evaluation, backfill, page),
                )
                try:
                    await self._watch(run, run.score(evaluator, runaway), evaluation, backfill)
                    await asyncio.gather(*saving)
                except BaseException:
                    reading.cancel()
                    await to_thread(run.finish)  # what it has paid for is stored
                    raise
                saving = [asyncio.create_task(to_thread(self._save, run, backfill, page.next))]
                if not saves_meanwhile:
                    await asyncio.gather(*saving)
                if time.monotonic() - began < _PAGE_SECONDS:
                    size = min(_LARGEST_PAGE, 2 * size, 4 * page.looked_at)  # its bytes may have cut it short
                else:
                    size = max(4 * evaluator.concurrency, size // 2)
                page = await reading
        finally:
            await asyncio.gather(*saving)

    async def _watch(
        self, run: PageRun, scoring: Awaitable[None], evaluation: Evaluation, backfill: Backfill
    ) -> None:
        """Waits for `scoring` for as long as the backfill is wanted."""
        work, stored_at = asyncio.ensure_future(scoring), time.monotonic()
        try:
            while not work.done():
                await asyncio.wait([work], timeout=_WATCH_SECONDS)
                await to_thread(self._check_wanted, evaluation, backfill)
                # Pages grow over traffic that needs no scoring, so the next may take a judge an hour.
                if not work.done() and time.monotonic() - stored_at > _PAGE_SECONDS:
                    if scored := await to_thread(run.store):
                        await to_thread(self.backfills.add_scored, backfill.id, scored)
                    stored_at = time.monotonic()
            work.result()
        finally:
            work.cancel()

    def _check_wanted(self, evaluation: Evaluation, backfill: Backfill) -> None:
        latest = self.roster.evaluations.get(evaluation.project_id, evaluation.id, deleted=True)
        if self.backfills.get(backfill.id).status != "running" or latest.updated_at != evaluation.updated_at:
            raise _Interrupted

    def _save(self, run: PageRun, backfill: Backfill, cursor: Cursor) -> None:
        self.backfills.advance(backfill.id, cursor, run.finish(), run.passed_over)

    def _close(self, evaluation: Evaluation, id: str) -> None:
        """One that is still running has walked its whole window. One that has ended keeps its status."""
        scored = self.results.count_of_backfill(evaluation, id)
        self.backfills.end(id, "completed", total_count=scored, dispatched_count=scored)
        # A page that was cut short has stored results without advancing the count.
        self.backfills.correct_count(id, scored)
