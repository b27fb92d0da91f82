"""Divides `ASSAY_MEMORY_MB` among the kinds of work, and makes work wait for its share."""

import ctypes
import os
import threading
from collections import deque
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Self

from assay.errors import CannotStart
from assay.settings import Settings

MEGABYTE = 1 << 20
_OWNER_AT_REST = 330 * MEGABYTE
_WORKER_AT_REST = 80 * MEGABYTE
_LEAST_FOR_WORK = 500 * MEGABYTE
_USUAL_BUDGET = 4096 * MEGABYTE
_BUDGET_FOR_A_CORE = 512 * MEGABYTE

_SHARE_OF_CAPTURE = 0.14
_SHARE_OF_INGEST = 0.10
_SHARE_OF_TARGETS = 0.10
"""ClickHouse gets the rest."""


class Hold:
    """Bytes of an allowance. Release it whether or not it has been granted yet."""

    def __init__(self, line: "_Line", size: int) -> None:
        self._line, self.size = line, size
        self.granted: Future[None] = Future()
        self.granted.set_running_or_notify_cancel()  # so that only `release` ends the wait

    def release(self) -> None:
        self._line.release(self)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.release()


class Allowance:
    """The bytes that one kind of work may hold at once.

    Small requests have a part and a line of their own, so that they never wait behind large ones. A request
    for more than there is gets all of it, and so runs alone.
    """

    def __init__(self, total: int) -> None:
        self._small = _Line(total // 8)
        self._large = _Line(total - self._small.total)
        self.most = self._large.total
        """What the large requests share."""

    def request(self, size: int) -> Hold:
        """The bytes are the caller's once `granted` is done. Requests of a size are served in order."""
        line = self._small if size <= self._small.total // 4 else self._large
        return line.request(size)


class _Line:
    def __init__(self, total: int) -> None:
        self.total = self._free = total
        self._waiting: deque[Hold] = deque()
        self._holding: set[Hold] = set()
        self._lock = threading.Lock()

    def request(self, size: int) -> Hold:
        hold = Hold(self, min(size, self.total))
        with self._lock:
            self._waiting.append(hold)
        self._grant()
        return hold

    def release(self, hold: Hold) -> None:
        with self._lock:
            if hold in self._holding:
                self._holding.remove(hold)
                self._free += hold.size
            elif hold in self._waiting:
                self._waiting.remove(hold)
        self._grant()

    def _grant(self) -> None:
        granted = []
        with self._lock:
            while self._waiting and self._waiting[0].size <= self._free:
                hold = self._waiting.popleft()
                self._free -= hold.size
                self._holding.add(hold)
                granted.append(hold)
        for hold in granted:
            hold.granted.set_result(None)


@dataclass(frozen=True)
class Memory:
    """Each share counts what its work takes in the owner and in a worker together."""

    workers: int
    capture: Allowance
    """Bodies that are being received, unpacked and parsed."""
    ingest: Allowance
    """Batches from the inbox, with their rows."""
    targets: Allowance
    """Stored generations, traces and sessions that were read to be scored."""
    clickhouse: int
    """In bytes: the embedded engine's inserts, merges and queries."""

    @classmethod
    def divide(cls, settings: Settings) -> "Memory":
        cores = _usable_cores()
        budget = (settings.memory_mb or 0) * MEGABYTE or max(_USUAL_BUDGET, cores * _BUDGET_FOR_A_CORE)
        workers = settings.workers
        if workers is None:
            # One more than the cores, since slow work must leave one worker to live traffic.
            workers = max(2, min(cores + 1, budget // 4 // _WORKER_AT_REST))
        for_work = budget - _OWNER_AT_REST - workers * _WORKER_AT_REST
        if for_work < _LEAST_FOR_WORK:
            needed = (budget - for_work + _LEAST_FOR_WORK) // MEGABYTE
            raise CannotStart(
                f"With {workers} workers, Assay needs {needed} MB. Raise ASSAY_MEMORY_MB, or lower --workers."
            )
        shares = [int(for_work * each) for each in (_SHARE_OF_CAPTURE, _SHARE_OF_INGEST, _SHARE_OF_TARGETS)]
        capture, ingest, targets = map(Allowance, shares)
        clickhouse = (settings.clickhouse_memory_mb or 0) * MEGABYTE or for_work - sum(shares)
        return cls(workers, capture, ingest, targets, clickhouse)


def _usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def give_back_free_memory() -> None:
    """After large work. glibc would keep what was freed, and it counts against the budget all the same."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)
