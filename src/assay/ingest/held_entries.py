"""The inbox entries that this node is working on: their leases, and what becomes of those that fail."""

import logging
import threading
from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import replace

from assay.errors import Unavailable
from assay.store.clickhouse.driver import ClickHouseError
from assay.store.inbox.leases import BatchLimit, Entry
from assay.store.store import Store
from assay.times import SECOND

log = logging.getLogger(__name__)

FAILURES_TO_SET_ASIDE = 3


class HeldEntries:
    def __init__(self, store: Store) -> None:
        self._leases, self._arrivals = store.inbox.leases, store.inbox.arrivals
        self._set_aside = store.set_aside
        self._entries: dict[int, Entry] = {}
        self._holding = threading.Lock()
        self._suspects: dict[int, deque[Sequence[Entry]]] = defaultdict(deque)
        """By project, batches that may hold a bad request. They are still held, and go before new ones."""
        self._failures: dict[int, int] = {}
        """By entry, how often it has failed when it was tried alone."""

    def next_batch(self, project_id: int, limit: BatchLimit) -> Sequence[Entry]:
        suspects = self._suspects[project_id]
        if not suspects:
            claimed = self._leases.claim(project_id, limit)
            with self._holding:
                claimed = [entry for entry in claimed if entry.id not in self._entries]
                self._entries |= {entry.id: entry for entry in claimed}
            suspects.extend([entry] for entry in claimed if entry.id in self._failures)
            if others := [entry for entry in claimed if entry.id not in self._failures]:
                return others
        return suspects.popleft() if suspects else []

    def finish(self, entries: Sequence[Entry]) -> None:
        try:
            self._leases.finish(entries)
        finally:
            self._release(entries)
        for entry in entries:
            self._failures.pop(entry.id, None)
        if any(entry.retried for entry in entries):
            self._set_aside.clear_problem_if_none(entries[0].project_id)

    def give_back(self, entries: Sequence[Entry], delay: int = SECOND) -> None:
        self._release(entries)
        self._leases.postpone(entries, delay)

    def failed(self, entries: Sequence[Entry], failure: Exception) -> None:
        """Halving a batch again and again finds its bad request, and lets the others pass."""
        if len(entries) > 1:
            again = [replace(entry, retried=True) for entry in entries]
            middle = len(again) // 2
            self._suspects[again[0].project_id].extend([again[:middle], again[middle:]])
            self._arrivals.note({again[0].project_id})
            return
        [entry] = entries
        self._failures[entry.id] = failures = self._failures.get(entry.id, 0) + 1
        if failures < FAILURES_TO_SET_ASIDE:
            self.give_back(entries, failures * SECOND)
            return
        self._release(entries)
        # An exception's message may quote an event.
        cause = failure.name if isinstance(failure, ClickHouseError) else type(failure).__name__
        self._set_aside.add(entry, cause, is_new=failures == FAILURES_TO_SET_ASIDE)

    def renew(self) -> None:
        with self._holding:  # a renewal must not overtake the giving back of an entry
            if self._entries:
                self._leases.renew(self._entries.values())

    def close(self) -> None:
        try:
            if self._entries:
                self.give_back(list(self._entries.values()), 0)
        except Unavailable as failure:
            log.warning("Some requests wait in the inbox until their leases end. %s", failure)

    def _release(self, entries: Sequence[Entry]) -> None:
        with self._holding:
            for entry in entries:
                self._entries.pop(entry.id, None)
