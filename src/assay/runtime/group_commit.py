"""Many writers share one fsync."""

import queue
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from typing import Generic, TypeVar

Item = TypeVar("Item")


class GroupCommit(Generic[Item]):
    """While one write is under way, new items gather for the next."""

    def __init__(self, name: str, write: Callable[[list[Item]], Mapping[int, Exception] | None]) -> None:
        """`write` raises to fail all items, or gives the failures of some by their position."""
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
            del group  # or it would stay in memory until the next item comes

    def _commit(self, group: list[tuple[Item, Future[None]]]) -> None:
        if not group:
            return
        try:
            failures = self._write([item for item, _ in group]) or {}
        except Exception as failure:
            failures = dict.fromkeys(range(len(group)), failure)
        for position, (_, written) in enumerate(group):
            if position in failures:
                written.set_exception(failures[position])
            else:
                written.set_result(None)
