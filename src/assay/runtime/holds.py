"""The parts of a memory allowance that one piece of work has taken."""

import threading
import time
from concurrent.futures import wait
from typing import Self

from assay.errors import Unavailable
from assay.runtime.memory import Allowance, Hold

_PATIENCE_SECONDS = 60
_LOOK_SECONDS = 0.2


class Holds:
    """Closing it gives back all that it holds, and ends a wait in any thread."""

    def __init__(self, allowance: Allowance) -> None:
        self._allowance = allowance
        self._holds: set[Hold] = set()
        self._lock = threading.Lock()
        self._closed = False

    def request(self, size: int) -> Hold:
        with self._lock:
            if self._closed:
                raise _no_room()
            hold = self._allowance.request(size)
            self._holds.add(hold)
        return hold

    def take(self, size: int) -> Hold:
        """Wait for the bytes. Raises Unavailable if that takes long."""
        hold = self.request(size)
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while not wait([hold.granted], _LOOK_SECONDS).done:
            if self._closed or time.monotonic() > deadline:
                self.release(hold)
                raise _no_room()
        return hold

    def release(self, hold: Hold) -> None:
        with self._lock:
            self._holds.discard(hold)
        hold.release()

    def close(self) -> None:
        with self._lock:
            self._closed = True
            holds, self._holds = self._holds, set()
        for hold in holds:
            hold.release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _no_room() -> Unavailable:
    return Unavailable("Other work holds the memory that this needs. Try again shortly.", code="memory")
