"""Decides whose task is next: that of the project, and within it the account, that has had the least CPU."""

import time
from collections import Counter, deque
from collections.abc import Callable, Hashable
from typing import Generic, NamedTuple, TypeVar

Task = TypeVar("Task")

_HALF_LIFE_SECONDS = 2.0
"""What was used a while ago counts for less, or a quiet spell would buy a long turn."""


class Account(NamedTuple):
    """Whom a task's CPU time is charged to."""

    project_id: int
    name: str
    """An evaluation's id, or a kind of work such as `capture`."""


class Turns(Generic[Task]):
    """The tasks of one account keep their order. The caller does the locking."""

    def __init__(self) -> None:
        self._waiting: dict[Account, deque[Task]] = {}
        self._running: Counter[Hashable] = Counter()
        self._used: dict[Hashable, float] = {}
        """CPU seconds, by project and by account."""
        self._aged_at = time.monotonic()

    def add(self, account: Account, task: Task, *, first: bool = False) -> None:
        line = self._waiting.setdefault(account, deque())
        if first:
            line.appendleft(task)
        else:
            line.append(task)

    def take(self, may_start: Callable[[Task], bool]) -> Task | None:
        """The next task among those that may start. Tell `finished` when it has."""
        ready = [account for account, line in self._waiting.items() if may_start(line[0])]
        if not ready:
            return None
        account = min(ready, key=self._place_in_line)
        task = self._waiting[account].popleft()
        if not self._waiting[account]:
            del self._waiting[account]
        self._running.update([account.project_id, account])
        return task

    def finished(self, account: Account, cpu_seconds: float) -> None:
        self._running -= Counter([account.project_id, account])
        self._age()
        for key in (account.project_id, account):
            self._used[key] = self._used.get(key, 0) + cpu_seconds

    def waiting(self) -> list[Task]:
        return [task for line in self._waiting.values() for task in line]

    def _place_in_line(self, account: Account) -> tuple[float, ...]:
        # A running task has not been charged yet, so it counts before what has.
        project, running, used = account.project_id, self._running, self._used
        return running[project], used.get(project, 0), running[account], used.get(account, 0)

    def _age(self) -> None:
        elapsed = time.monotonic() - self._aged_at
        if elapsed > _HALF_LIFE_SECONDS / 8:
            left = 0.5 ** (elapsed / _HALF_LIFE_SECONDS)
            self._used = {key: used * left for key, used in self._used.items() if used * left > 1e-6}
            self._aged_at += elapsed
