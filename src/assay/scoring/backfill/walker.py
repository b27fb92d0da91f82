"""Walks a backfill's window, newest first, a page at a time. The cursor is saved after each page."""

import asyncio
import time
from asyncio import to_thread
from collections.abc import Callable
from dataclasses import dataclass

from assay.errors import InvalidInput, Unavailable
from assay.evaluations.evaluation import Evaluation
from assay.evaluations.repository import Evaluations
from assay.evaluators.protocol import Blocked, TryLater
from assay.results.writing import Results
from assay.runtime.memory import MEGABYTE
from assay.scoring.backfill.page import plan_page
from assay.scoring.backfill.records import Backfill, Backfills
from assay.scoring.compiled import Runaway
from assay.scoring.history import Cursor, HistoryPage, HistoryWalk
from assay.scoring.jobs import retry_delay
from assay.scoring.runner import Run, Runner, Scored
from assay.scoring.scorers import ToScore
from assay.scoring.stored_targets import BATCH_SIZE
from assay.store.jobs import Job
from assay.times import SECOND, to_micros
from assay.wording import plural

_SLOW_PAGE_SIZE = 2 * MEGABYTE
"""A judge may take an hour over a page, and holds its memory all that time."""
_STORE_SECONDS = 2
_WATCH_SECONDS = 0.2
_WAIT_SECONDS = 5
_ROUNDS = 4
"""Enough to give up a prompt that breaks the provider. Reading the page again would repeat paid skips."""


class _Interrupted(Exception):
    """Cancelled, or the evaluation was edited."""


@dataclass(frozen=True)
class BackfillWalker:
    backfills: Backfills
    evaluations: Evaluations
    runner: Runner
    results: Results
    history_of: Callable[[Evaluation, Backfill], HistoryWalk]

    async def handle(self, job: Job) -> int | None:
        evaluation = await to_thread(self.evaluations.get, job.project_id, job.subject, deleted=True)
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
        except Unavailable as failure:
            await to_thread(self.backfills.note, backfill.id, failure.detail)
            return SECOND
        return None

    async def _walk(self, evaluation: Evaluation, backfill: Backfill) -> None:
        run = await to_thread(self.runner.start, evaluation.project_id, evaluation, "backfill", Runaway())
        # With a quick evaluator, one page is read and another stored while a third is scored. A group may be
        # on the next page too, and a judge's results are too dear to hold back.
        overlaps = evaluation.evaluator_type.place == "inline" and not evaluation.kind.is_group
        page_size = BATCH_SIZE if evaluation.evaluator_type.place == "inline" else _SLOW_PAGE_SIZE
        start = to_micros(backfill.window_start)

        def read(before: Cursor) -> asyncio.Task[HistoryPage | None]:
            return asyncio.create_task(to_thread(history.page, start, before, page_size))

        async def save(page: HistoryPage, finished: list[Scored], passed_over: int) -> None:
            await to_thread(self._save, evaluation, backfill, finished, page, passed_over)
            history.release(page)

        with await to_thread(self.history_of, evaluation, backfill) as history:
            reading = read(Cursor(*backfill.cursor))
            saving: list[asyncio.Task[None]] = []
            try:
                while page := await reading:
                    if overlaps:
                        reading = read(page.end)
                    plan = await to_thread(
                        plan_page, self.results, self.backfills.jobs, evaluation, backfill, page
                    )
                    await self._score(run, plan.to_score, evaluation, backfill)
                    await asyncio.gather(*saving)
                    saving = [asyncio.create_task(save(page, run.take_finished(), plan.passed_over))]
                    del plan
                    if not overlaps:
                        await asyncio.gather(*saving)
                        reading = read(page.end)
            finally:
                run.stop()
                reading.cancel()
                await asyncio.gather(*saving)
                await to_thread(self._store, evaluation, backfill, run.take_finished())  # it was paid for

    async def _score(
        self, run: Run, items: list[ToScore], evaluation: Evaluation, backfill: Backfill
    ) -> None:
        """Raises if any is left unscored. The page is then read again later."""
        for rounds_left in reversed(range(_ROUNDS)):
            run.add(items)
            await self._watch(run, evaluation, backfill)
            put_off = run.take_put_off()
            if not put_off:
                return
            items = [item for item, _ in put_off]
            _, failure = put_off[-1]
            if not rounds_left or failure.seconds:
                raise failure

    async def _watch(self, run: Run, evaluation: Evaluation, backfill: Backfill) -> None:
        """Wait for the run for as long as the backfill is wanted."""
        stored_at = time.monotonic()
        while True:
            await run.wait(_WATCH_SECONDS)
            await to_thread(self._check_wanted, evaluation, backfill)
            if not run.is_busy:
                break
            if time.monotonic() - stored_at > _STORE_SECONDS:
                await to_thread(self._store, evaluation, backfill, run.take_finished())
                stored_at = time.monotonic()
        await run.wait()
        if run.blocked:
            raise run.blocked

    def _check_wanted(self, evaluation: Evaluation, backfill: Backfill) -> None:
        latest = self.evaluations.get(evaluation.project_id, evaluation.id, deleted=True)
        if self.backfills.get(backfill.id).status != "running" or latest.updated_at != evaluation.updated_at:
            raise _Interrupted

    def _store(self, evaluation: Evaluation, backfill: Backfill, finished: list[Scored]) -> None:
        if finished:
            self.results.store(evaluation, [scored.result() for scored in finished])
            self.backfills.add_scored(backfill.id, len(finished))

    def _save(
        self,
        evaluation: Evaluation,
        backfill: Backfill,
        finished: list[Scored],
        page: HistoryPage,
        passed_over: int,
    ) -> None:
        self.results.store(evaluation, [scored.result() for scored in finished])
        self.backfills.advance(backfill.id, page.end, len(finished), passed_over)

    def _close(self, evaluation: Evaluation, id: str) -> None:
        """One that is still running has walked its whole window. One that has ended keeps its status."""
        scored = self.results.count_of_backfill(evaluation, id)
        self.backfills.end(id, "completed", total_count=scored, dispatched_count=scored)
        # A page that was cut short has stored results without advancing the count.
        self.backfills.correct_count(id, scored)
