"""Lets whoever waits for a request stop the ClickHouse queries that run for it."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from assay.errors import Unavailable


class Cancellation:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._cancelled = False
        self._interrupts: list[Callable[[], None]] = []

    def cancel(self) -> None:
        with self._lock:
            self._cancelled = True
            for interrupt in self._interrupts:
                interrupt()

    @contextmanager
    def interrupting(self, interrupt: Callable[[], None]) -> Iterator[None]:
        with self._lock:
            if self._cancelled:
                raise Unavailable("The request was cancelled.", code="cancelled")
            self._interrupts.append(interrupt)
        try:
            yield
        finally:
            with self._lock:
                self._interrupts.remove(interrupt)


current_cancellation: ContextVar[Cancellation | None] = ContextVar("cancellation", default=None)


@contextmanager
def cancellable(interrupt: Callable[[], None]) -> Iterator[None]:
    """Call `interrupt` if the current request is cancelled during the block."""
    with (current_cancellation.get() or Cancellation()).interrupting(interrupt):
        yield
