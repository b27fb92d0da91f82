"""Divides `ASSAY_MEMORY_MB` among the kinds of work, and makes work wait for its share."""

import ctypes
import os
import threading
from collections import deque
from collections.abc import Hashable
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Self

from assay.errors import CannotStart, TooLarge, Unavailable
from assay.settings import Settings

MEGABYTE = 1 << 20
SCRATCH = 24 * MEGABYTE
"""What a worker may use to parse a body without asking. It parses one at a time."""
BUFFERED_BODIES = 16 * MEGABYTE
"""Bodies that are still being received, or wait their turn. Any more of them go to disk."""
_OWNER_AT_REST = 310 * MEGABYTE + BUFFERED_BODIES
_WORKER_AT_REST = 80 * MEGABYTE + SCRATCH
_LEAST_FOR_WORK = 480 * MEGABYTE
_USUAL_BUDGET = 4096 * MEGABYTE
_BUDGET_FOR_A_CORE = 512 * MEGABYTE

_SHARE_OF_CAPTURE = 0.20
_SHARE_OF_BODIES_AT_ONCE = 0.12
"""Part of capture's. The rest of that is kept for a body that is so large that it is read alone."""
_SHARE_OF_API = 0.08
_SHARE_OF_RESULTS = 0.08
_SHARE_OF_INGEST = 0.10
_SHARE_OF_TARGETS = 0.10
"""ClickHouse gets the rest. Its cap counts only what it allocates itself, and none of Python's."""


class Hold:
    """Bytes of an allowance. Release it whether or not it has been granted yet."""

    def __init__(self, line: "_Line", size: int, sender: Hashable) -> None:
        self._line, self.size, self.sender = line, size, sender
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

    def request(self, size: int, sender: Hashable = None) -> Hold:
        """The bytes are the caller's once `granted` is done. Senders take turns, and each keeps its order."""
        line = self._small if size <= self._small.total // 4 else self._large
        return line.request(size, sender)


class _Line:
    def __init__(self, total: int) -> None:
        self.total = self._free = total
        self._waiting: dict[Hashable, deque[Hold]] = {}
        """By sender. The first has the next turn."""
        self._holding: set[Hold] = set()
        self._lock = threading.Lock()

    def request(self, size: int, sender: Hashable) -> Hold:
        hold = Hold(self, min(size, self.total), sender)
        with self._lock:
            self._waiting.setdefault(sender, deque()).append(hold)
        self._grant()
        return hold

    def release(self, hold: Hold) -> None:
        with self._lock:
            if hold in self._holding:
                self._holding.remove(hold)
                self._free += hold.size
            elif hold in (its_line := self._waiting.get(hold.sender, deque())):
                its_line.remove(hold)
                if not its_line:
                    del self._waiting[hold.sender]
        self._grant()

    def _grant(self) -> None:
        granted = []
        with self._lock:
            while self._waiting:
                sender, its_line = next(iter(self._waiting.items()))
                if its_line[0].size > self._free:
                    break
                hold = its_line.popleft()
                del self._waiting[sender]
                if its_line:
                    self._waiting[sender] = its_line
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
    """Bodies that are being unpacked, parsed and written to the inbox."""
    largest_body: int
    """The most that reading one may take."""
    api: Allowance
    """The bodies of other requests."""
    results: Allowance
    """Of users' queries, once they have left ClickHouse."""
    ingest: Allowance
    """Batches from the inbox, with their rows."""
    targets: Allowance
    """Stored generations, traces and sessions that were read to be scored."""
    clickhouse: int
    """In bytes: the embedded engine's inserts, merges and queries."""

    @classmethod
    def divide(cls, settings: Settings) -> "Memory":
        cores = usable_cores()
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
        capture = int(for_work * _SHARE_OF_CAPTURE)
        at_once = int(for_work * _SHARE_OF_BODIES_AT_ONCE)
        bodies = Allowance(at_once)
        others = (_SHARE_OF_API, _SHARE_OF_RESULTS, _SHARE_OF_INGEST, _SHARE_OF_TARGETS)
        api, results, ingest, targets = (int(for_work * share) for share in others)
        rest = for_work - capture - api - results - ingest - targets
        return cls(
            workers=workers,
            capture=bodies,
            largest_body=bodies.most + capture - at_once,
            api=Allowance(api),
            results=Allowance(results),
            ingest=Allowance(ingest),
            targets=Allowance(targets),
            clickhouse=(settings.clickhouse_memory_mb or 0) * MEGABYTE or rest,
        )


def beyond_the_budget(what: str, needed: int, most: int, advice: str) -> TooLarge:
    return TooLarge(
        f"{what} would take {needed // MEGABYTE + 1:,} MB of memory or more, and the server's budget gives it"
        f" {most // MEGABYTE:,} MB. {advice}, or raise ASSAY_MEMORY_MB.",
        code="beyond_memory_budget",
    )


def memory_is_busy() -> Unavailable:
    return Unavailable("Other large requests are using the memory. Try again shortly.", code="busy")


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def give_back_free_memory() -> None:
    """After large work. glibc would keep what was freed, and it counts against the budget all the same."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)
