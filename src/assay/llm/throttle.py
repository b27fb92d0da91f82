"""Paces the calls to one model: fewer at once after a rate limit, and one at a time during an outage."""

import asyncio
import math
from contextlib import suppress
from time import monotonic

from assay.llm.failures import Outage, Transient

RATE_LIMITED = "provider_key_rate_limited"
FAILURES_IN_AN_OUTAGE = 4
PATIENCE_SECONDS = 3.0
"""Callers wait this long for a failing provider. After that they are told of an outage."""
MAX_PROBE_GAP_SECONDS = 4.0
_MAX_RETRY_AFTER_SECONDS = 3600
_GROWTH = 0.25
_MAX_SPACING_SECONDS = 0.006


class Throttle:
    def __init__(self, concurrency: int) -> None:
        self._concurrency = concurrency
        self._limit = float(concurrency)
        self._running = 0
        self._queue = asyncio.Lock()
        self._changed = asyncio.Event()
        self._retry_at = self._probe_at = self._lowered_at = 0.0
        self._next_start = 0.0
        self._quickest: float | None = None
        self._failures = 0
        self._failing_since = self._last_failed_start = 0.0
        self._last_failure: Transient | None = None
        self.successes = 0

    @property
    def is_failing(self) -> bool:
        return self._failures >= FAILURES_IN_AN_OUTAGE

    @property
    def failing_seconds(self) -> float:
        return monotonic() - self._failing_since if self.is_failing else 0

    async def enter(self) -> float:
        """Wait for a turn, first come first served, and return when it began. Raises Outage."""
        async with self._queue:
            if (early := self._next_start - monotonic()) > 0.001:
                await asyncio.sleep(early)
            while (closed_for := self._closed_for()) or self._running >= int(self._limit):
                if closed_for and self._last_failure and self._is_outage(closed_for):
                    raise Outage(self._last_failure.code, self._last_failure.detail, closed_for)
                self._changed.clear()
                with suppress(TimeoutError):
                    async with asyncio.timeout(closed_for or None):
                        await self._changed.wait()
            self._running += 1
            self._space_out()
            self._probe_at = monotonic() + MAX_PROBE_GAP_SECONDS  # in case this call hangs
            return monotonic()

    def leave(self) -> None:
        self._running -= 1
        self._changed.set()

    def succeeded(self, began: float) -> None:
        self.successes += 1
        self._quickest = min(monotonic() - began, self._quickest or math.inf)
        self._limit = min(self._concurrency, self._limit + _GROWTH)
        # An answer to a call from before the last failure says little of how the provider is now.
        if began > self._last_failed_start:
            self._failures = 0
            self._retry_at = 0
        self._failures = max(0, self._failures - 1)

    def failed(self, began: float, failure: Transient) -> None:
        now = monotonic()
        if not self._failures:
            self._failing_since = began
        self._failures += 1
        self._last_failure = failure
        self._last_failed_start = max(began, self._last_failed_start)
        if failure.code == RATE_LIMITED and began > self._lowered_at:
            self._limit = max(1, self._limit / 2)
            self._lowered_at = now
        asked_to_wait = min(failure.retry_seconds or 0, _MAX_RETRY_AFTER_SECONDS)
        self._retry_at = max(self._retry_at, now + asked_to_wait)
        self._probe_at = now + min(MAX_PROBE_GAP_SECONDS, 0.25 + self.failing_seconds)

    def _space_out(self) -> None:
        """Calls that start together end together, and then all wait for the one CPU with their slots idle."""
        spacing = min(_MAX_SPACING_SECONDS, 0.7 * (self._quickest or 0) / self._concurrency)
        self._next_start = max(self._next_start, monotonic() - 2 * spacing) + spacing

    def _closed_for(self) -> float:
        """Seconds until a call may start: the provider's Retry-After and, in an outage, the next probe."""
        opens_at = self._retry_at
        if self.is_failing:
            opens_at = max(opens_at, self._probe_at)
        return max(0, opens_at - monotonic())

    def _is_outage(self, closed_for: float) -> bool:
        # While calls are under way, one of them may yet show that all is well.
        is_told_to_wait = closed_for > PATIENCE_SECONDS and not self._running
        return is_told_to_wait or self.failing_seconds > PATIENCE_SECONDS
