"""Whether the stores answer and work gets done. Anyone may ask, so the answer names nothing of a project."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import sqlalchemy as sa
from starlette.requests import Request
from starlette.responses import Response

from assay.errors import AssayError, Unavailable
from assay.operations.services import Services
from assay.scoring.score_job import SCORE
from assay.server.replies import json_response
from assay.store.damage import current_problems
from assay.store.database import Database
from assay.store.problems import Problem
from assay.store.tables.evaluations import evaluations
from assay.store.tables.queues import jobs
from assay.times import SECOND, now_micros

_FRESH_SECONDS = 1
_PATIENCE_SECONDS = 10


class EvaluationQueue(NamedTuple):
    """An evaluation's jobs. One that settles, backs off or runs is not due."""

    evaluation_id: str
    project_id: int
    paused_for: str | None
    first_due_at: int | None


def queues(database: Database) -> list[EvaluationQueue]:
    its_jobs = jobs.c.kind == SCORE, jobs.c.subject == evaluations.c.id
    first = sa.select(sa.func.min(jobs.c.run_at)).where(*its_jobs).scalar_subquery()
    query = sa.select(evaluations.c.id, evaluations.c.project_id, evaluations.c.status_reason, first)
    return [
        EvaluationQueue._make(row) for row in database.all(query.where(evaluations.c.enabled_at.is_not(None)))
    ]


class Health:
    def __init__(self, services: Services) -> None:
        self._store, self._max_lag = services.store, services.settings.max_lag_seconds
        # Work waits only from when it could run: since the start, and since its evaluation was last paused.
        self._started_at = now_micros()
        self._last_paused: dict[str, int] = {}
        self._overall, self._ready = _Probe(self._check_all), _Probe(self._check_capture)
        self._watch = services.damage_watch

    async def overall(self, request: Request) -> Response:
        return await self._overall.answer()

    async def ready(self, request: Request) -> Response:
        """For a load balancer: capture needs only the inbox, and must go on while scoring is behind."""
        return await self._ready.answer()

    def _check_capture(self) -> None:
        inbox = self._store.inbox
        if inbox.database.disk.is_full:
            raise inbox.database.disk.error()
        inbox.oldest()

    def _check_all(self) -> None:
        store = self._store
        self._watch.look()  # so that the first answer after a start knows what the start found
        if problems := [each for each in current_problems(store) if not each.acknowledged_at]:
            raise _in_public(problems)
        store.clickhouse.execute("SELECT 1 FROM events LIMIT 0")
        self._check_age("An accepted event", store.inbox.oldest())
        for queue in queues(store.database):
            if queue.paused_for:
                self._last_paused[queue.evaluation_id] = now_micros()
            elif queue.first_due_at:
                since = max(queue.first_due_at, self._last_paused.get(queue.evaluation_id, 0))
                self._check_age("A target that is due to be scored", since)
        # Two ranges of the index, where != would read all of it.
        for others in (jobs.c.kind < SCORE, jobs.c.kind > SCORE):
            [(first,)] = store.database.all(sa.select(sa.func.min(jobs.c.run_at)).where(others))
            self._check_age("A report, a delivery or a backfill", first)

    def _check_age(self, work: str, since: int | None) -> None:
        if since and (age := (now_micros() - max(since, self._started_at)) / SECOND) > self._max_lag:
            detail = f"{work} has waited {age:.0f} s, and ASSAY_MAX_LAG_SECONDS is {self._max_lag:g}."
            raise Unavailable(detail, code="behind")


def _in_public(problems: list[Problem]) -> Unavailable:
    kinds = ", ".join(sorted({each.kind for each in problems}))
    detail = f"An operator is needed ({kinds}): run `assay problems list`."
    # Only these kinds are known to speak of files alone.
    if about_files := [each for each in problems if each.kind in ("damage", "disk_full")]:
        return Unavailable(f"{detail} {about_files[0].detail}", code=about_files[0].kind)
    return Unavailable(detail, code=problems[0].kind)


class _Probe:
    """However many ask, one check runs at a time, and not behind the threads that serve requests."""

    def __init__(self, check: Callable[[], object]) -> None:
        self._check = check
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="health")
        self._latest: asyncio.Future[AssayError | None] | None = None
        self._started_at = 0.0

    async def answer(self) -> Response:
        if not self._latest or (self._latest.done() and time.monotonic() - self._started_at > _FRESH_SECONDS):
            self._started_at = time.monotonic()
            self._latest = asyncio.wrap_future(self._thread.submit(self._run))
        latest = self._latest
        if not (await asyncio.wait([latest], timeout=_PATIENCE_SECONDS))[0]:
            raise Unavailable(f"A store has not answered in {_PATIENCE_SECONDS} s.", code="no_answer")
        if problem := latest.result():
            raise Unavailable(problem.detail, code=problem.code)
        return json_response(b'{"status":"ok"}')

    def _run(self) -> AssayError | None:
        try:
            self._check()
        except AssayError as failure:
            return failure
        return None
