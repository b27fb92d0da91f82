"""The event loop for work that no request waits on."""

import asyncio
import logging
import threading
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, TypeVar

log = logging.getLogger(__name__)

Result = TypeVar("Result")

POLL_SECONDS = 1.0


class Loop:
    """A step that is repeated for as long as the server runs. Making one does not start it."""

    def __init__(
        self,
        name: str,
        step: Callable[[], Awaitable[object]],
        seconds: float,
        *,
        starts_with_a_pause: bool = False,
    ) -> None:
        self.name, self._step, self._seconds = name, step, seconds
        self._starts_with_a_pause = starts_with_a_pause
        self._woken = asyncio.Event()
        self._event_loop: asyncio.AbstractEventLoop | None = None

    @classmethod
    def in_thread(
        cls, name: str, step: Callable[[], object], seconds: float, *, starts_with_a_pause: bool = False
    ) -> "Loop":
        """For a step that blocks."""
        return cls(name, lambda: asyncio.to_thread(step), seconds, starts_with_a_pause=starts_with_a_pause)

    def wake(self) -> None:
        """Run the step now and not when it is due. Any thread may call this."""
        if event_loop := self._event_loop:
            with suppress(RuntimeError):  # the server has stopped
                event_loop.call_soon_threadsafe(self._woken.set)

    async def run_forever(self) -> None:
        self._event_loop = asyncio.get_running_loop()
        if self._starts_with_a_pause:
            await asyncio.sleep(self._seconds)
        while True:
            self._woken.clear()
            try:
                await self._step()
            except Exception:
                log.exception("Could not %s, and will try again", self.name, extra={"subject": self.name})
            with suppress(TimeoutError):
                async with asyncio.timeout(self._seconds):
                    await self._woken.wait()


class Background:
    def __init__(self) -> None:
        self.loop = asyncio.new_event_loop()
        self.loop.set_default_executor(ThreadPoolExecutor(32, thread_name_prefix="background"))
        self._thread = threading.Thread(target=self.loop.run_forever, name="background", daemon=True)
        self._thread.start()

    def start(self, loops: Iterable[Loop]) -> None:
        for each in loops:
            asyncio.run_coroutine_threadsafe(each.run_forever(), self.loop)

    def run(self, work: Coroutine[Any, Any, Result]) -> Result:
        """Wait, from another thread, for a coroutine."""
        return asyncio.run_coroutine_threadsafe(work, self.loop).result()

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
