"""Runs queued jobs, and keeps their leases meanwhile."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, suppress

from assay.errors import Unavailable
from assay.runtime.background import POLL_SECONDS, Loop
from assay.store.jobs import LEASE, Job, JobQueue
from assay.times import SECOND

log = logging.getLogger(__name__)

RENEW_SECONDS = LEASE / SECOND / 3


@asynccontextmanager
async def renewing(jobs: JobQueue, held: Callable[[], Sequence[Job]]) -> AsyncIterator[None]:
    """Keeps the leases of whichever jobs are `held` from running out, however long the block takes."""

    async def renew() -> None:
        while True:
            await asyncio.sleep(RENEW_SECONDS)
            if some := held():
                with suppress(Unavailable):  # a lease lasts for another try
                    await asyncio.to_thread(jobs.renew, some)

    renewer = asyncio.create_task(renew())
    try:
        yield
    finally:
        renewer.cancel()


class Consumer:
    """Runs the jobs of one kind. The handler returns None when done, or microseconds until its next turn."""

    def __init__(
        self,
        jobs: JobQueue,
        kind: str,
        handle: Callable[[Job], Awaitable[int | None]],
        at_once: int = 4,
    ) -> None:
        self._jobs, self._kind, self._handle, self._at_once = jobs, kind, handle, at_once
        self._running: set[asyncio.Task[None]] = set()
        self.loop = Loop(f"start {kind} jobs", self._start_due_jobs, POLL_SECONDS)
        self.wake = self.loop.wake

    async def _start_due_jobs(self) -> None:
        if room := self._at_once - len(self._running):
            for job in await asyncio.to_thread(self._jobs.claim, self._kind, None, room):
                task = asyncio.create_task(self._run(job))
                self._running.add(task)
                task.add_done_callback(self._running.discard)

    async def _run(self, job: Job) -> None:
        try:
            async with renewing(self._jobs, lambda: [job]):
                delay = await self._handle(job)
            if delay is None:
                await asyncio.to_thread(self._jobs.finish, [job])
            else:
                await asyncio.to_thread(self._jobs.postpone, [(job, delay)])
            self.wake()
        except Exception:
            log.exception("A %s job failed, and runs again when its lease ends", self._kind)
