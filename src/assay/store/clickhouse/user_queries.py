"""Decides when a user's query runs, and within which limits.

Nobody knows beforehand what a query will take. So there are three lanes, and a query that outgrows one is
run again in the next. All lanes together fit in the engine's memory with room left for inserts.
"""

import threading
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

from assay.errors import Unavailable
from assay.runtime.caller import current_caller
from assay.runtime.cancellation import cancellable

USER_QUERY_SECONDS = 60
MOST_WAITING_OF_A_PROJECT = 100
_MOST_WAITING = 500


class Limits(NamedTuple):
    seconds: float
    memory: int
    result_size: int
    is_alone: bool = False
    """No other user's query runs, so it may use every core."""


@dataclass(eq=False)
class QueryLane:
    limits: Limits
    slots: int
    slots_of_a_project: int
    newest_first: bool = False
    running: Counter[int | None] = field(default_factory=Counter)
    """By project."""


@dataclass(eq=False)
class _Waiter:
    project_id: int | None
    lanes: Sequence[QueryLane]
    lane: QueryLane | None = None
    woken: threading.Event = field(default_factory=threading.Event)


class UserQueries:
    def __init__(self, engine_memory: int, largest_result: int) -> None:
        modest = Limits(USER_QUERY_SECONDS, engine_memory // 16, largest_result // 8)
        self.usual = QueryLane(modest, slots=3, slots_of_a_project=2)
        self.quick = QueryLane(modest._replace(seconds=1), slots=2, slots_of_a_project=1, newest_first=True)
        """While `usual` is full. The newest goes first, or it would wait for the trial of every slow one."""
        self.large = QueryLane(Limits(USER_QUERY_SECONDS, engine_memory * 2 // 5, largest_result), 1, 1)
        self._lanes = (self.usual, self.quick, self.large)
        self._waiting: list[_Waiter] = []
        self._turns = 0
        self._last_turn: dict[int | None, int] = {}
        self._lock = threading.Lock()

    @property
    def waiting(self) -> int:
        return len(self._waiting)

    @contextmanager
    def turn(self, lanes: Sequence[QueryLane]) -> Iterator[tuple[QueryLane, Limits]]:
        """In the first of `lanes` that has a slot for the caller's project."""
        caller = current_caller()
        waiter = _Waiter(caller.project_id, lanes)
        self._change(lambda: self._line_up(waiter))
        try:
            if not waiter.lane:
                with caller.standing_aside(), cancellable(waiter.woken.set):
                    waiter.woken.wait(USER_QUERY_SECONDS)
            with self._lock:
                lane, running = waiter.lane, sum(each.running.total() for each in self._lanes)
            if not lane:
                raise _busy()
            with caller.standing_aside():
                yield lane, lane.limits._replace(is_alone=running == 1)
        finally:
            self._change(lambda: self._leave(waiter))

    def _line_up(self, waiter: _Waiter) -> None:
        its_own = sum(each.project_id == waiter.project_id for each in self._waiting)
        if its_own >= MOST_WAITING_OF_A_PROJECT or (its_own and self.waiting >= _MOST_WAITING):
            raise _busy()
        self._waiting.append(waiter)

    def _leave(self, waiter: _Waiter) -> None:
        if waiter.lane:
            waiter.lane.running -= Counter([waiter.project_id])
        else:
            self._waiting.remove(waiter)

    def _change(self, change: Callable[[], None]) -> None:
        with self._lock:
            change()
            for lane in self._lanes:
                while lane.running.total() < lane.slots and (waiter := self._next_in(lane)):
                    self._waiting.remove(waiter)
                    self._turns += 1
                    self._last_turn[waiter.project_id] = self._turns
                    lane.running[waiter.project_id] += 1
                    waiter.lane = lane
                    waiter.woken.set()

    def _next_in(self, lane: QueryLane) -> _Waiter | None:
        """Of the project whose last turn is the longest ago."""
        candidates = [
            waiter
            for waiter in (reversed(self._waiting) if lane.newest_first else self._waiting)
            if lane in waiter.lanes and lane.running[waiter.project_id] < lane.slots_of_a_project
        ]
        return min(candidates, key=lambda waiter: self._last_turn.get(waiter.project_id, 0), default=None)


def _busy() -> Unavailable:
    return Unavailable("Too many slow queries are running or waiting. Try again shortly.", code="busy")
