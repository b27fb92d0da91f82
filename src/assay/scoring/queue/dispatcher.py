"""Opens a lane for each evaluation that has queued work."""

import asyncio
import logging

import sqlalchemy as sa

from assay.errors import Unavailable
from assay.runtime.background import POLL_SECONDS, Background, Loop
from assay.scoring.queue.lane import Lane, LaneParts
from assay.scoring.score_job import SCORE
from assay.store.tables.evaluations import evaluations
from assay.store.tables.queues import jobs
from assay.times import SECOND, now, now_micros

log = logging.getLogger(__name__)

_LOOK_AHEAD = int(POLL_SECONDS * SECOND)
_LEAST_SECONDS_BETWEEN_LOOKS = 0.1


class Dispatcher:
    def __init__(self, background: Background, parts: LaneParts) -> None:
        self._background, self._parts = background, parts
        self._lanes: dict[str, tuple[int, Lane, asyncio.Task[None]]] = {}
        self._has_built_all = False
        self._alarm: asyncio.TimerHandle | None = None
        self.loop = Loop("open lanes", self._open_lanes, POLL_SECONDS)
        self.wake = self.loop.wake

    def rebuild(self, project_id: int, evaluation_id: str) -> None:
        """Before returning, the evaluation pauses if it does not compile, and resumes if it does again."""
        self._parts.compiled.get(project_id, evaluation_id)

    def interrupt(self, project_id: int | None, evaluation_id: str | None = None) -> None:
        """Stop calls before returning. None stands for all. Lanes open again as edited."""

        async def stop() -> None:
            for id, (project, lane, _) in self._lanes.items():
                if project_id in (project, None) and evaluation_id in (id, None):
                    lane.stop()

        self._background.run(stop())
        self.wake()

    async def _open_lanes(self) -> None:
        began = now_micros()
        soon = await asyncio.to_thread(self._parts.store.database.all, _with_work(began + _LOOK_AHEAD))
        for project_id, id, is_enabled, run_at in soon:
            if is_enabled and run_at > began:
                self._look_again_at(run_at)
            elif id not in self._lanes:
                lane = Lane(self._parts, await asyncio.to_thread(self._parts.compiled.get, project_id, id))
                self._lanes[id] = project_id, lane, asyncio.create_task(self._run(id, lane))
        if not self._has_built_all:
            await asyncio.to_thread(self._build_all)

    def _look_again_at(self, instant: int) -> None:
        """Sooner than the next poll, so that a trace is graded when its wait ends."""
        seconds = max(_LEAST_SECONDS_BETWEEN_LOOKS, (instant - now_micros()) / SECOND)
        loop = asyncio.get_running_loop()
        if self._alarm and loop.time() < self._alarm.when() <= loop.time() + seconds:
            return
        if self._alarm:
            self._alarm.cancel()
        self._alarm = loop.call_later(seconds, self.wake)

    def _build_all(self) -> None:
        """Once after a start, since another release may have changed what compiles."""
        enabled = sa.select(evaluations.c.project_id).where(evaluations.c.enabled_at.is_not(None))
        for (project_id,) in self._parts.store.database.all(enabled.distinct()):
            self._parts.compiled.enabled(project_id)
        self._has_built_all = True

    async def _run(self, id: str, lane: Lane) -> None:
        try:
            if await lane.work():
                self._look_again_at(now_micros())  # more may have fallen due, or been given back for a moment
        except Unavailable as failure:
            log.warning("Scoring for evaluation %s will be tried again. %s", id, failure)
        except Exception:
            log.exception("Scoring for evaluation %s failed. Its jobs return when their leases end", id)
        finally:
            del self._lanes[id]


def _with_work(due_by: int) -> sa.Select[int, str, bool, int]:
    """Each evaluation's project and id, whether it is on, and when its first job is due."""
    its_jobs = sa.and_(jobs.c.kind == SCORE, jobs.c.subject == evaluations.c.id)
    first_due = sa.select(sa.func.min(jobs.c.run_at)).where(its_jobs).scalar_subquery()
    is_enabled = evaluations.c.enabled_at.is_not(None)
    may_run = sa.or_(evaluations.c.status_reason.is_(None), evaluations.c.retry_at <= now())
    return sa.select(evaluations.c.project_id, evaluations.c.id, is_enabled, first_due).where(
        sa.or_(
            sa.and_(may_run, first_due <= due_by),
            # Switched off: its jobs are called off now, also those that are not due.
            sa.and_(~is_enabled, first_due.is_not(None)),
        )
    )
