"""The state of one run: its budgets, output, clock and randomness.

Compiled code counts a step at each loop turn and each call, and looks at the cheap wall clock. About once
a millisecond that leads to `check`, which reads the dearer CPU clock. Allocations are subtracted from
`headroom`; only when it runs out do we measure what the program really still holds.
"""

import gc
import sys
import time
from collections.abc import Iterator
from random import Random
from time import monotonic
from types import FunctionType
from typing import Any, TypeVar

from assay.hog.errors import LimitHit

DEFAULT_TIME_LIMIT = 10.0
MAX_STEPS = 5_000_000
MAX_MEMORY = 64 * 2**20
MAX_VALUE_DEPTH = 200

PROGRAM_FILE = "<hog>"
"""The file name of compiled code, by which its frames are known."""

_CHECK_INTERVAL = 0.001
_MEASURES_PER_COLLECTION = 4

T = TypeVar("T")


class Execution:
    """A msgspec struct would be quicker to make, but slower at every step that changes it."""

    # Few runs get as far as changing these, so they cost nothing to set up.
    _cpu_start: float | None = None
    _random: Random | None = None
    _measures = 0
    _printed = 0

    def __init__(self, now: int | None, seed: str | None, time_limit: float) -> None:
        self.stdout: list[str] = []
        self.steps = 0
        self.headroom = MAX_MEMORY
        self.check_due = monotonic() + _CHECK_INTERVAL
        self._now = now
        self._seed = seed
        self._time_limit = time_limit

    @property
    def now(self) -> float:
        return time.time() if self._now is None else self._now / 1e6

    @property
    def random(self) -> Random:
        if self._random is None:
            self._random = Random(self._seed)
        return self._random

    def print(self, line: str) -> None:
        """Each line counts in full, even a repeated one: whoever reads the output will join them."""
        self._printed += len(line) + 8
        if self._printed > MAX_MEMORY:
            raise _out_of_memory()
        self.stdout.append(line)

    def tick(self) -> None:
        """Call this in every loop whose length the program decides."""
        if monotonic() > self.check_due:
            self.check()

    def timed(self, value: T) -> T:
        self.tick()
        return value

    def check(self) -> None:
        if self.steps > MAX_STEPS:
            raise LimitHit("steps", f"The program took more than {MAX_STEPS:,} loop turns and calls")
        self.afford(0)
        self.reserve(0)
        self.check_due = monotonic() + _CHECK_INTERVAL

    def afford(self, seconds: float) -> None:
        """Stop before work that cannot be interrupted, if it may take longer than the time that is left."""
        cpu = time.thread_time()
        if self._cpu_start is None:
            self._cpu_start = cpu
        if cpu - self._cpu_start + seconds > self._time_limit:
            raise LimitHit("time", f"The program needs more than {self._time_limit:g} s of CPU time")

    def reserve(self, size: int) -> None:
        """Account for bytes that are about to be allocated."""
        self.headroom -= size
        if self.headroom < 0:
            self._measure(size)

    def keep(self, value: T) -> T:
        """Account for a new value that can be at most a few times the size of what it was made from."""
        self.headroom -= value.__sizeof__()
        if self.headroom < 0:
            self._measure(0)
        return value

    def weigh(self, value: object) -> int:
        """The size of a value when written out.

        Call this before printing, copying or comparing a container: one that holds itself, or holds another
        many times over, is small in memory and endless to walk.
        """
        size = 0
        level = [value]
        for _ in range(MAX_VALUE_DEPTH):
            below: list[object] = []
            for item in level:
                if isinstance(item, str):
                    size += len(item)
                elif isinstance(item, (list, tuple)):
                    size += 64 + 32 * len(item)
                    below += item
                elif isinstance(item, dict):
                    size += 192 + 64 * len(item)
                    below += item
                    below += item.values()
                elif isinstance(item, int):
                    size += item.bit_length() // 3
                if size > MAX_MEMORY:
                    raise _out_of_memory()
            if not below:
                return size
            level = self.timed(below)
        raise LimitHit("depth", f"A value holds itself, or is nested more than {MAX_VALUE_DEPTH} levels deep")

    def _measure(self, wanted: int) -> None:
        self._measures += 1
        if self._measures % _MEASURES_PER_COLLECTION == 0:
            gc.collect()  # Values that hold themselves stay in memory after the program has let them go.
        used = wanted
        for count, size in enumerate(_sizes([self.stdout, *_variables()])):
            used += size
            if used > MAX_MEMORY:
                raise _out_of_memory()
            if count % 1000 == 0:
                self.afford(0)
        self.headroom = max(MAX_MEMORY - used, MAX_MEMORY // 4)


def _out_of_memory() -> LimitHit:
    return LimitHit("memory", f"The program needs more than {MAX_MEMORY >> 20} MiB of memory")


def _variables() -> Iterator[object]:
    """The values in the running program's frames, and in those of the built-ins between them."""
    frame = sys._getframe(2)
    while frame.f_back:
        yield from (value for name, value in frame.f_locals.items() if name != "globals")
        if frame.f_code.co_filename == PROGRAM_FILE and frame.f_code.co_name == "program":
            return
        frame = frame.f_back


def _sizes(pending: list[Any]) -> Iterator[int]:
    """The size of everything that the values reach, each counted once."""
    seen = set()
    while pending:
        value = pending.pop()
        if isinstance(value, (int, float)):
            yield value.__sizeof__()
        elif id(value) not in seen:
            seen.add(id(value))
            yield sys.getsizeof(value)
            pending += _contents(value)


def _contents(value: object) -> list[Any]:
    if isinstance(value, FunctionType):
        return [value.__kwdefaults__, *gc.get_referents(*value.__closure__ or ())]
    if isinstance(value, dict):
        return [*value, *value.values()]
    return list(value) if isinstance(value, (list, tuple)) else []
