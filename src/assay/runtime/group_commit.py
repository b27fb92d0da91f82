"""Many writers share one fsync."""

import queue
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Generic, TypeVar

Item = TypeVar("Item")


class GroupCommit(Generic[Item]):
    """While one write is under way, new items gather for the next."""

    def __init__(self, name: str, write: Callable[[list[Item]], None]) -> None:
        self._write = write
        self._waiting: queue.SimpleQueue[tuple[Item, Future[None]] | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._run, name=name, daemon=True)
        self._thread.start()

    def submit(self, item: Item) -> Future[None]:
        """The future completes once the item is durable."""
        written: Future[None] = Future()
        written.set_running_or_notify_cancel()
        self._waiting.put((item, written))
        return written

    def close(self) -> None:
        self._waiting.put(None)
        self._thread.join()

    def _run(self) -> None:
        while True:
            group = [self._waiting.get()]
            group += [self._waiting.get() for _ in range(self._waiting.qsize())]
            self._commit([entry for entry in group if entry])
            if None in group:
                return

    def _commit(self, group: list[tuple[Item, Future[None]]]) -> None:
        try:
            if group:
                self._write([item for item, _ in group])
        except Exception as failure:
            for _, written in group:
                written.set_exception(failure)
        else:
            for _, written in group:
                written.set_result(None)
