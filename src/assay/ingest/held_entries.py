"""The inbox entries that this node is working on: their leases, and what becomes of those that fail."""

import logging
import threading
import time
from collections import deque
from collections.abc import Sequence
from dataclasses import replace

from assay.errors import Unavailable
from assay.store.clickhouse.driver import ClickHouseError
from assay.store.consumer import RENEW_SECONDS
from assay.store.inbox.entries import Entry
from assay.store.store import Store
from assay.times import SECOND

log = logging.getLogger(__name__)

FAILURES_TO_SET_ASIDE = 3
_TRY_SET_ASIDE_EVERY_SECONDS = 600
"""The cause may have been the server's own, such as a shortage of memory, and have passed."""


class HeldEntries:
    def __init__(self, store: Store) -> None:
        self._inbox = store.inbox
        self._set_aside = store.set_aside
        self._set_aside_tried_at = time.monotonic()
        self._ids: set[int] = set()
        self._holding = threading.Lock()
        self._suspects: deque[Sequence[Entry]] = deque()
        """Batches that may hold a bad request. They are still held, and go before anything new."""
        self._failures: dict[int, int] = {}
        """By entry, how often it has failed when it was tried alone."""
        self._closed = threading.Event()
        self._renewer = threading.Thread(target=self._renew_leases, name="inbox-leases", daemon=True)
        self._renewer.start()

    def next_batch(self, max_size: int) -> Sequence[Entry]:
        if self._suspects:
            return self._suspects.popleft()
        if time.monotonic() - self._set_aside_tried_at > _TRY_SET_ASIDE_EVERY_SECONDS:
            self._set_aside_tried_at = time.monotonic()
            self._set_aside.retry()
        entries = self._inbox.claim(max_size)
        with self._holding:
            entries = [entry for entry in entries if entry.id not in self._ids]
            self._ids.update(entry.id for entry in entries)
        self._suspects.extend([entry] for entry in entries if entry.id in self._failures)
        others = [entry for entry in entries if entry.id not in self._failures]
        return others or (self._suspects.popleft() if self._suspects else [])

    def finish(self, entries: Sequence[Entry]) -> None:
        self._inbox.finish(entries)
        self._release(entries)
        for entry in entries:
            self._failures.pop(entry.id, None)
        for project_id in {entry.project_id for entry in entries if entry.retried}:
            self._set_aside.clear_problem_if_none(project_id)

    def give_back(self, entries: Sequence[Entry], delay: int = SECOND) -> None:
        self._release(entries)
        self._inbox.postpone(entries, delay)

    def failed(self, entries: Sequence[Entry], failure: Exception) -> None:
        """Halving a batch again and again finds its bad request, and lets the others pass."""
        if len(entries) > 1:
            again = [replace(entry, retried=True) for entry in entries]
            middle = len(again) // 2
            self._suspects.extend([again[:middle], again[middle:]])
            self._inbox.arrived.set()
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

    def close(self) -> None:
        self._closed.set()
        self._renewer.join()
        try:
            for entries in self._suspects:
                self.give_back(entries, 0)
        except Unavailable as failure:
            log.warning("Some requests wait in the inbox until their leases end. %s", failure)

    def _release(self, entries: Sequence[Entry]) -> None:
        with self._holding:
            self._ids.difference_update(entry.id for entry in entries)

    def _renew_leases(self) -> None:
        while not self._closed.wait(RENEW_SECONDS):
            try:
                with self._holding:  # a renewal must not overtake the giving back of an entry
                    if self._ids:
                        self._inbox.renew(self._ids)
            except Exception:
                log.exception("Could not renew the leases on the inbox")
