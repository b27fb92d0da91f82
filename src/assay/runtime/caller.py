"""What code far below the routes knows of the request that it works for."""

from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass, field


@dataclass
class Caller:
    project_id: int | None = None
    until_answered: ExitStack | None = None
    """Keeps memory counted for as long as the request may use it."""
    standing_aside: Callable[[], AbstractContextManager[None]] = field(default=nullcontext)
    """Around a long wait: meanwhile the thread does not count among those that serve requests."""


_current: ContextVar[Caller | None] = ContextVar("caller", default=None)

set_caller = _current.set


def current_caller() -> Caller:
    """Outside a request, one that nobody else sees."""
    return _current.get() or Caller()
