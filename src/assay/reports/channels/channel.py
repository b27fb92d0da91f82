"""What a way of delivering messages must do."""

from typing import Protocol, TypeVar

from assay.reports.content import Letter

TIMEOUT_SECONDS = 20

Target_contra = TypeVar("Target_contra", contravariant=True)


class Undeliverable(Exception):
    """Says why and what to do, and holds no secret."""

    def __init__(self, reason: str, *, retry: bool = False, wait_seconds: int = 0) -> None:
        super().__init__(reason)
        self.retry = retry
        self.wait_seconds = wait_seconds


class Channel(Protocol[Target_contra]):
    def check(self, project_id: int, target: Target_contra) -> None:
        """Raise Undeliverable if the target cannot work. Nothing is sent."""

    async def send(self, target: Target_contra, letter: Letter) -> None:
        """One attempt, which raises Undeliverable if it fails."""
