"""Paces the calls to one model: fewer at once after a rate limit, and one at a time during an outage."""

import asyncio
from contextlib import suppress
from time import monotonic

from assay.llm.failures import Outage, Passing

RATE_LIMITED = "provider_key_rate_limited"
FAILURES_IN_AN_OUTAGE = 4
PATIENCE_SECONDS = 3.0
"""Callers wait this long for a failing provider. After that they are told of an outage."""
MAX_PROBE_GAP_SECONDS = 4.0
_MAX_RETRY_AFTER_SECONDS = 3600
_GROWTH = 0.25


class Throttle:
    def __init__(self, concurrency: int) -> None:
        self._concurrency, self._limit = concurrency, float(concurrency)
        self._running = 0
        self._queue = asyncio.Lock()
        self._changed = asyncio.Event()
        self._closed_until = self._lowered_at = self._failing_since = self._last_failed_start = 0.0
        self._last_failure: Passing | None = None
        self.failures_in_a_row = 0
        self.successes = 0

    async def enter(self) -> float:
        """Wait for a turn, first come first served, and return when it began. Raises Outage."""
        async with self._queue:
            while True:
                closed_for = self._closed_until - monotonic()
                limit = 1 if self.failures_in_a_row >= FAILURES_IN_AN_OUTAGE else int(self._limit)
                if closed_for <= 0 and self._running < limit:
                    self._running += 1
                    return monotonic()
                if closed_for > 0 and self._last_failure and self._is_outage(closed_for):
                    raise Outage(self._last_failure.code, self._last_failure.detail, closed_for)
                self._changed.clear()
                with suppress(TimeoutError):
                    async with asyncio.timeout(closed_for if closed_for > 0 else None):
                        await self._changed.wait()

    def leave(self) -> None:
        self._running -= 1
        self._changed.set()

    def succeeded(self, began: float) -> None:
        self.successes += 1
        self._limit = min(self._concurrency, self._limit + _GROWTH)
        # An answer to a call from before the failure says nothing of how the provider is now.
        if began > self._last_failed_start:
            self.failures_in_a_row, self._closed_until = 0, 0
            self._changed.set()

    def failed(self, began: float, failure: Passing) -> None:
        now = monotonic()
        if not self.failures_in_a_row:
            self._failing_since = began
        self.failures_in_a_row += 1
        self._last_failure, self._last_failed_start = failure, max(began, self._last_failed_start)
        if failure.code == RATE_LIMITED and began > self._lowered_at:
            self._limit, self._lowered_at = max(1, self._limit / 2), now
        pause = min(failure.retry_seconds or 0, _MAX_RETRY_AFTER_SECONDS)
        if self.failures_in_a_row >= FAILURES_IN_AN_OUTAGE:
            pause = max(pause, min(MAX_PROBE_GAP_SECONDS, 0.25 + now - self._failing_since))
        self._closed_until = max(self._closed_until, now + pause)

    def _is_outage(self, closed_for: float) -> bool:
        lasts = self.failures_in_a_row >= FAILURES_IN_AN_OUTAGE
        failing_for = monotonic() - self._failing_since if lasts else 0
        # While calls are under way, one of them may yet show that all is well.
        return (lasts or not self._running) and max(failing_for, closed_for) > PATIENCE_SECONDS
