"""The times that retention and capture go by. A clock that is wrong for a while must not delete anything."""

import time
from collections.abc import Callable
from contextlib import suppress

import sqlalchemy as sa

from assay.errors import Damaged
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
        self._offset = self._last_known() - running_time()
        """Of the trusted time from the running time."""
        self._saved = 0
        self._jump = 0
        self._jumped_at = 0

    def now(self) -> int:
        """Never later than the system's clock."""
        return min(self._trusted_at(self._running_time()), self._system_time())

    def time_of_arrival(self) -> int:
        """The system's time, unless that has fallen behind. It reads no store.

        An event without a usable time is dated with this, and so is one that seems to come from the future.
        By a slow clock both would be dated in the past, and retention would take them once it is set right.
        """
        system, trusted = self._system_time(), self._trusted_at(self._running_time())
        return trusted if trusted - system > _BELIEVED_AT_ONCE else system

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
        elif (jump < -_WORTH_TELLING or (matters and jump > _WORTH_TELLING)) and not self._told():
            self._store.problems.report(_problem(trusted, jump))
        self._offset = trusted - running
        if abs(trusted - self._saved) > _SAVE_EVERY:
            self._store.database.change(installation.update().values(trusted_time=trusted))
            self._saved = trusted
        return min(trusted, system)

    def _trusted_at(self, running: int) -> int:
        return running + self._offset

    def _is_believed(self, jump: int, running: int) -> bool:
        if abs(jump) <= _BELIEVED_AT_ONCE or running - self._jumped_at >= abs(jump) * _PROBATION:
            return True
        told = self._told()
        return bool(told and told.acknowledged_at)

    def _told(self) -> Problem | None:
        return self._store.problems.get(_PROBLEM)

    def _last_known(self) -> int:
        """Stores that were upgraded or restored have saved no time, but know when an event last arrived."""
        [(saved,)] = self._store.database.all(sa.select(installation.c.trusted_time))
        if saved is None:
            sql = "SELECT toUnixTimestamp64Micro(max(received_at)) FROM events"
            with suppress(Damaged):  # the server must start, so that the damage can be dealt with
                [(saved,)] = self._store.clickhouse.rows(sql, tuple[int])
        return int(saved or self._system_time())


def _problem(trusted: int, jump: int) -> Problem:
    days, known_date = f"{abs(jump) / DAY:,.0f} days", f"{from_micros(trusted):%Y-%m-%d}"
    if jump > 0:
        detail = (
            f"The clock has jumped {days} ahead of {known_date}, or the server was off for as long. Retention"
            " goes on from the earlier date, so nothing was deleted early. If the clock is wrong, set it."
            " Acknowledge this only if it is right: retention then goes by it."
        )
    else:
        detail = (
            f"The clock has jumped {days} back from {known_date}. Capture goes on from the later date, so no"
            " event is dated too early. If the clock is wrong, set it. Acknowledge this only if it is right:"
            " capture then goes by it."
        )
    return Problem(key=_PROBLEM, kind="clock_jump", detail=detail)
