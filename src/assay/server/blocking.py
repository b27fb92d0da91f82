"""Runs a request's blocking work in a thread, and interrupts its queries once nobody waits for it."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import TypeVar

import anyio
from starlette.requests import Request
from starlette.types import ASGIApp, Receive, Scope, Send

from assay.runtime.caller import Caller, set_caller
from assay.runtime.cancellation import Cancellation, current_cancellation

Result = TypeVar("Result")


class WithCaller:
    """Middleware that gives each request its `Caller`."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with ExitStack() as until_answered:
            set_caller(Caller(None, until_answered, partial(_standing_aside, asyncio.get_running_loop())))
            await self._app(scope, receive, send)


@contextmanager
def _standing_aside(loop: asyncio.AbstractEventLoop) -> Iterator[None]:
    """The pool of threads may start another in this one's place."""

    async def resize(change: int) -> None:
        anyio.to_thread.current_default_thread_limiter().total_tokens += change

    asyncio.run_coroutine_threadsafe(resize(1), loop)
    try:
        yield
    finally:
        asyncio.run_coroutine_threadsafe(resize(-1), loop)


async def while_connected(request: Request, work: Callable[[], Result]) -> Result:
    """Read the request's body first: watching for the client to leave would use it up."""
    cancellation = Cancellation()
    current_cancellation.set(cancellation)

    async def watch() -> None:
        while (await request.receive())["type"] != "http.disconnect":
            pass
        cancellation.cancel()

    watching = asyncio.create_task(watch())
    try:
        return await anyio.to_thread.run_sync(work)
    finally:
        watching.cancel()


async def until_cancelled(work: Callable[[], Result]) -> Result:
    """For where a library watches the connection and cancels the task."""
    cancellation = Cancellation()
    current_cancellation.set(cancellation)
    try:
        return await anyio.to_thread.run_sync(work, abandon_on_cancel=True)
    finally:
        cancellation.cancel()
