"""Runs a request's blocking work in a thread, and interrupts its queries once nobody waits for it."""

import asyncio
from collections.abc import Callable
from typing import TypeVar

import anyio
from starlette.requests import Request

from assay.runtime.cancellation import Cancellation, current_cancellation

Result = TypeVar("Result")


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
