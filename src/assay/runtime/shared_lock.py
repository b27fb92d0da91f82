"""Lets one thread have a thing to itself for a moment, which any number of others use at other times."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager


class SharedLock:
    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._inside = 0
        self._is_wanted_alone = False

    @contextmanager
    def shared(self) -> Iterator[None]:
        with self._changed:
            self._changed.wait_for(lambda: not self._is_wanted_alone)
            self._inside += 1
        try:
            yield
        finally:
            with self._changed:
                self._inside -= 1
                self._changed.notify_all()

    @contextmanager
    def exclusive(self, patience_seconds: float) -> Iterator[bool]:
        """Newcomers wait outside. Gives whether those who were inside have left in time."""
        try:
            with self._changed:
                self._is_wanted_alone = True
                is_empty = self._changed.wait_for(lambda: self._inside == 0, patience_seconds)
            yield is_empty
        finally:
            with self._changed:
                self._is_wanted_alone = False
                self._changed.notify_all()
