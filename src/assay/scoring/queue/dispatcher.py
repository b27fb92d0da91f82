"""Opens a lane for each evaluation that has queued work."""

import asyncio
import logging

import sqlalchemy as sa

from assay.runtime.background import POLL_SECONDS, Background, Loop
from assay.scoring.queue.lane import Lane, LaneParts
from assay.scoring.score_job import SCORE
from assay.store.tables.evaluations import evaluations
from assay.store.tables.queues import jobs
from assay.times import now, now_micros

log = logging.getLogger(__name__)


class Dispatcher:
    def __init__(self, background: Background, parts: LaneParts) -> None:
        self._background, self._parts = background, parts
        self._lanes: dict[str, tuple[int, Lane, asyncio.Task[None]]] = {}
        self._has_built_all = False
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
        for project_id, id in await asyncio.to_thread(self._parts.store.database.all, _with_work()):
            if id not in self._lanes:
                lane = Lane(self._parts, await asyncio.to_thread(self._parts.compiled.get, project_id, id))
                self._lanes[id] = project_id, lane, asyncio.create_task(self._run(id, lane))
        if not self._has_built_all:
            await asyncio.to_thread(self._build_all)

    def _build_all(self) -> None:
        """Once after a start, since another release may have changed what compiles."""
        enabled = sa.select(evaluations.c.project_id).where(evaluations.c.enabled_at.is_not(None))
        for (project_id,) in self._parts.store.database.all(enabled.distinct()):
            self._parts.compiled.enabled(project_id)
        self._has_built_all = True

    async def _run(self, id: str, lane: Lane) -> None:
        try:
            await lane.work()
        except Exception:
            log.exception("Scoring for evaluation %s failed. Its jobs return when their leases end", id)
        finally:
            del self._lanes[id]


def _with_work() -> sa.Select[int, str]:
    its_jobs = sa.exists().where(jobs.c.kind == SCORE, jobs.c.subject == evaluations.c.id)
    may_run = sa.or_(evaluations.c.status_reason.is_(None), evaluations.c.retry_at <= now())
    return sa.select(evaluations.c.project_id, evaluations.c.id).where(
        sa.or_(
            sa.and_(may_run, its_jobs.where(jobs.c.run_at <= now_micros())),
            # Switched off: its jobs are called off now, also those that are not due.
            sa.and_(evaluations.c.enabled_at.is_(None), its_jobs),
        )
    )
