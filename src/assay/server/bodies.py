"""Receives bodies, and makes them wait for the memory that reading them takes.

A body takes no share of the budget until all of it has come, so a slow client holds none. Until then it lies
in a buffer, or in a nameless file in the data folder if it is large or the buffers are full.
"""

import asyncio
import io
import tempfile
from collections import Counter
from collections.abc import AsyncIterator, Callable, Hashable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from pathlib import Path
from typing import IO, TypeVar

from starlette.requests import Request

from assay.capture.room import parsed_size
from assay.errors import TooLarge, Unavailable
from assay.runtime.caller import current_caller
from assay.runtime.memory import BUFFERED_BODIES, MEGABYTE, Allowance, Hold, beyond_the_budget, memory_is_busy
from assay.runtime.shares import may_add
from assay.store.disk import Disk

Result = TypeVar("Result")

LARGEST_BUFFER = MEGABYTE
MOST_ON_DISK = 2048 * MEGABYTE
WAIT_FOR_MEMORY_SECONDS = 60

_API_COPIES = 4
"""Beside the parsed body: itself, and what an operation makes of it and writes."""


class Body:
    def __init__(self, sender: Hashable, threads: ThreadPoolExecutor) -> None:
        self.sender, self._threads = sender, threads
        self.size = 0
        self.chunks: list[bytes] = []
        self.buffered = 0
        self.file: IO[bytes] | None = None

    def open(self) -> IO[bytes]:
        """At its start. Reading it may block if it is in a `file`."""
        if self.file:
            self.file.seek(0)
            return self.file
        self.chunks = [b"".join(self.chunks)]
        return io.BytesIO(self.chunks[0])

    async def read(self) -> bytes:
        if self.file:
            return await in_thread(self._threads, lambda: self.open().read())
        return self.open().read()


class Bodies:
    """Only the event loop uses it."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._disk = folder, Disk.of_data_folder(folder)
        self._threads = ThreadPoolExecutor(2, thread_name_prefix="bodies")
        self._buffered = 0
        self._on_disk = Counter[Hashable]()

    @asynccontextmanager
    async def receive(self, request: Request, max_size: int, sender: Hashable) -> AsyncIterator[Body]:
        """`sender` is whoever is known to be sending. Strangers count as one."""
        _check_size(int(request.headers.get("content-length", 0)), max_size)
        body = Body(sender, self._threads)
        try:
            async for chunk in request.stream():
                if chunk:
                    _check_size(body.size + len(chunk), max_size)
                    await self._add(body, chunk)
            yield body
        finally:
            self._buffered -= body.buffered
            if on_disk := body.size - body.buffered:
                self._on_disk -= Counter({sender: on_disk})
            if body.file:
                self._threads.submit(body.file.close)

    async def _add(self, body: Body, chunk: bytes) -> None:
        fits = body.size + len(chunk) <= LARGEST_BUFFER and self._buffered + len(chunk) <= BUFFERED_BODIES
        if fits and not body.file:
            body.chunks.append(chunk)
            body.size += len(chunk)
            body.buffered += len(chunk)
            self._buffered += len(chunk)
            return
        if not may_add(body.sender, self._on_disk, MOST_ON_DISK):
            raise Unavailable("Too many large requests are under way. Send this again shortly.", code="busy")
        body.chunks.append(chunk)
        body.size += len(chunk)
        self._on_disk[body.sender] += body.buffered + len(chunk)
        self._buffered -= body.buffered
        body.buffered = 0
        await in_thread(self._threads, lambda: self._move_to_file(body))

    def _move_to_file(self, body: Body) -> None:
        try:
            body.file = body.file or tempfile.TemporaryFile(dir=self._folder)  # noqa: SIM115
            body.file.writelines(body.chunks)
            body.file.flush()
        except OSError as failure:
            if self._disk.has_no_room:
                raise self._disk.error() from None
            raise Unavailable(f"The body could not be put in the data folder: {failure.strerror}.") from None
        body.chunks.clear()


async def read_body(request: Request, max_size: int, sender: Hashable = None) -> bytes:
    """For the API, MCP and pages. What it takes once parsed counts against the budget until the answer."""
    bodies: Bodies = request.app.state.bodies
    allowance: Allowance = request.app.state.api_memory
    caller = current_caller()
    assert caller.until_answered is not None
    async with bodies.receive(request, max_size, sender) as body:
        if not body.size:
            return b""
        # Only its content tells what it will take, and nothing may be held while waiting for more.
        with await granted(allowance, body.size, sender):
            if body.file:
                parsed = await asyncio.to_thread(lambda: parsed_size(body.open().read()))
            else:
                parsed = parsed_size(await body.read())
        needed = parsed + _API_COPIES * body.size
        if needed > allowance.most:
            raise beyond_the_budget("This request", needed, allowance.most, "Send less at a time")
        caller.until_answered.enter_context(await granted(allowance, needed, sender))
        return await body.read()


async def granted(allowance: Allowance, size: int, sender: Hashable) -> Hold:
    hold = allowance.request(size, sender)
    try:
        if not hold.granted.done():
            await asyncio.wait([asyncio.wrap_future(hold.granted)], timeout=WAIT_FOR_MEMORY_SECONDS)
        if not hold.granted.done():
            raise memory_is_busy()
    except BaseException:
        hold.release()
        raise
    return hold


async def in_thread(threads: ThreadPoolExecutor, work: Callable[[], Result]) -> Result:
    return await asyncio.wrap_future(threads.submit(work))


def _check_size(size: int, max_size: int) -> None:
    if size > max_size:
        raise TooLarge(f"The request's body is over {max_size >> 20} MiB. Send less at a time.")
