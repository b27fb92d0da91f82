"""The event loop for work that no request waits on, and the consumer of a kind of job."""

import asyncio
import logging
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from typing import Any, TypeVar

from assay.errors import Unavailable
from assay.store.jobs import LEASE, Job, JobQueue
from assay.times import SECOND

log = logging.getLogger(__name__)

Result = TypeVar("Result")

POLL_SECONDS = 1.0
RENEW_SECONDS = LEASE / SECOND / 3


class Background:
    def __init__(self) -> None:
        self.loop = asyncio.new_event_loop()
        self.loop.set_default_executor(ThreadPoolExecutor(16, thread_name_prefix="background"))
        self._thread = threading.Thread(target=self.loop.run_forever, name="background", daemon=True)
        self._thread.start()

    def run(self, work: Coroutine[Any, Any, Result]) -> Result:
        """Wait, from another thread, for a coroutine."""
        return asyncio.run_coroutine_threadsafe(work, self.loop).result()

    def repeat(self, step: Callable[[], Awaitable[object]], seconds: float) -> Callable[[], None]:
        """Run `step` now and then every `seconds`. The returned function runs it sooner, from any thread."""
        woken = asyncio.Event()

        async def forever() -> None:
            while True:
                woken.clear()
                try:
                    await step()
                except Exception:
                    log.exception("Background work failed and will be tried again")
                with suppress(TimeoutError):
                    async with asyncio.timeout(seconds):
                        await woken.wait()

        def wake() -> None:
            self.loop.call_soon_threadsafe(woken.set)

        asyncio.run_coroutine_threadsafe(forever(), self.loop)
        return wake

    def close(self) -> None:
        self.run(self._wind_down())
        self.loop.call_soon_threadsafe(self.loop.stop)
        self._thread.join()
        self.loop.close()

    async def _wind_down(self) -> None:
        tasks = asyncio.all_tasks() - {asyncio.current_task()}
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        await self.loop.shutdown_default_executor()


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
        background: Background,
        jobs: JobQueue,
        kind: str,
        handle: Callable[[Job], Awaitable[int | None]],
        at_once: int = 4,
    ) -> None:
        self._jobs, self._kind, self._handle, self._at_once = jobs, kind, handle, at_once
        self._running: set[asyncio.Task[None]] = set()
        self.wake = background.repeat(self._start_due_jobs, POLL_SECONDS)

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
