"""What a way of delivering messages must do."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Protocol, TypeVar

from assay.errors import SafeToLog
from assay.reports.content import Letter

TIMEOUT_SECONDS = 20

Recipient_contra = TypeVar("Recipient_contra", contravariant=True)
Answer = TypeVar("Answer")

_threads = ThreadPoolExecutor(16, thread_name_prefix="delivery")


async def waiting_on_network(call: Callable[[], Answer]) -> Answer:
    """In threads of its own, so that receivers which hang cannot use up those that scoring needs."""
    return await asyncio.wrap_future(_threads.submit(call))


class Undeliverable(SafeToLog):
    """Says why and what to do, and holds no secret."""

    def __init__(self, reason: str, *, retry: bool = False, wait_seconds: int = 0) -> None:
        super().__init__(reason)
        self.retry = retry
        self.wait_seconds = wait_seconds


class Channel(Protocol[Recipient_contra]):
    def check(self, project_id: int, recipient: Recipient_contra) -> None:
        """Raise Undeliverable if the recipient cannot work. Nothing is sent."""

    async def send(self, recipient: Recipient_contra, letter: Letter) -> None:
        """One attempt, which raises Undeliverable if it fails."""
