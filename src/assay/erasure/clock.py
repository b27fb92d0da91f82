"""The time that retention goes by. A clock that is set wrongly for a while must not delete anything."""

import time
from collections.abc import Callable

import sqlalchemy as sa

from assay.store.problems import Problem
from assay.store.store import Store
from assay.store.tables.nodes import installation
from assay.times import DAY, MINUTE, SECOND, from_micros, now_micros

_BELIEVED_AT_ONCE = 60 * MINUTE
_PROBATION = 1 / 24
"""A larger jump is believed once it has lasted this share of its size: an hour for a jump of a day."""
_WORTH_TELLING = 7 * DAY
_SAVE_EVERY = 30 * MINUTE
_PROBLEM = "clock_jump"


def running_micros() -> int:
    return int(time.monotonic() * SECOND)


class TrustedClock:
    """Follows the system's clock in small steps. After a jump it goes on by the time that really passes.

    A server that was switched off cannot tell that from a jump, so it is treated as one.
    """

    def __init__(
        self,
        store: Store,
        system_time: Callable[[], int] = now_micros,
        running_time: Callable[[], int] = running_micros,
    ) -> None:
        self._store, self._system_time, self._running_time = store, system_time, running_time
        self._offset: int | None = None
        """Of the trusted time from the running time."""
        self._saved = 0
        self._jump = 0
        self._jumped_at = 0

    def now(self) -> int:
        """Never later than the system's clock."""
        return min(self._trusted_at(self._running_time()), self._system_time())

    def tick(self, *, matters: bool) -> int:
        """Look at the system's clock, and return `now`. `matters`: some project has a retention."""
        running, system = self._running_time(), self._system_time()
        trusted = self._trusted_at(running)
        jump = system - trusted
        if abs(jump - self._jump) > _BELIEVED_AT_ONCE:
            self._jump, self._jumped_at = jump, running
            self._store.problems.clear(_PROBLEM)  # acknowledging one jump vouches for no other
        if self._is_believed(jump, running):
            trusted = system
            self._store.problems.clear(_PROBLEM)
        elif matters and jump > _WORTH_TELLING and not self._store.problems.get(_PROBLEM):
            self._store.problems.report(_problem(trusted, jump))
        self._offset = trusted - running
        if abs(trusted - self._saved) > _SAVE_EVERY:
            self._store.database.change(installation.update().values(trusted_time=trusted))
            self._saved = trusted
        return min(trusted, system)

    def _trusted_at(self, running: int) -> int:
        if self._offset is None:
            self._offset = self._last_known() - running
        return running + self._offset

    def _is_believed(self, jump: int, running: int) -> bool:
        if abs(jump) <= _BELIEVED_AT_ONCE or running - self._jumped_at >= abs(jump) * _PROBATION:
            return True
        told = self._store.problems.get(_PROBLEM)
        return bool(told and told.acknowledged_at)

    def _last_known(self) -> int:
        """Stores that were upgraded or restored have saved no time, but know when an event last arrived."""
        [(saved,)] = self._store.database.all(sa.select(installation.c.trusted_time))
        if saved is None:
            sql = "SELECT toUnixTimestamp64Micro(max(received_at)) FROM events"
            [(saved,)] = self._store.clickhouse.rows(sql, tuple[int])
        return int(saved or self._system_time())


def _problem(trusted: int, jump: int) -> Problem:
    detail = (
        f"The clock has jumped {jump / DAY:,.0f} days ahead of {from_micros(trusted):%Y-%m-%d}, or the server"
        " was off for as long. Retention goes on from the earlier date, so nothing was deleted early. If the"
        " clock is wrong, set it. Acknowledge this only if it is right: retention then goes by it."
    )
    return Problem(key=_PROBLEM, kind="clock_jump", detail=detail)
