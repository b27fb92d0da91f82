"""Gives each project that has events in the inbox a drain of its own, so that none waits behind another."""

import asyncio
import logging
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from assay.errors import Unavailable
from assay.ingest.duplicates import Duplicates
from assay.ingest.held_entries import HeldEntries
from assay.ingest.intake import IntakeParts
from assay.ingest.project_drain import DrainParts, ProjectDrain
from assay.results.writing import Results
from assay.runtime.background import POLL_SECONDS, Loop
from assay.runtime.holds import Holds
from assay.runtime.memory import Memory, give_back_free_memory
from assay.runtime.workers import Workers
from assay.scoring.compiled import CompiledEvaluations
from assay.store.clickhouse.inserts import Inserts
from assay.store.store import Store

log = logging.getLogger(__name__)

_PROJECTS_AT_ONCE = 32
_PACE_SECONDS = 0.2
"""Each batch makes new parts that ClickHouse must merge, so light traffic gathers this long."""


class Drain:
    def __init__(
        self,
        store: Store,
        workers: Workers,
        memory: Memory,
        compiled: CompiledEvaluations,
        results: Results,
        on_jobs: Callable[[], None],
    ) -> None:
        self._inbox = store.inbox
        self._threads = ThreadPoolExecutor(_PROJECTS_AT_ONCE, thread_name_prefix="drain")
        self.held = HeldEntries(store)
        self._parts = DrainParts(
            store,
            IntakeParts(workers, compiled, results, store.jobs, Duplicates(store), Holds(memory.capture)),
            self.held,
            memory.ingest,
            Holds(memory.ingest),
            Inserts(store.clickhouse, "events", results.inserts.at_once),
            ThreadPoolExecutor(_PROJECTS_AT_ONCE, thread_name_prefix="drain-writer"),
            on_jobs,
        )
        self._drains: dict[int, ProjectDrain] = {}
        self._draining: dict[int, asyncio.Task[None]] = {}
        self._polled_at = 0.0
        self._has_worked = False
        self._closed = False
        self.loop = Loop("drain the inbox", self._start_drains, POLL_SECONDS)
        self._inbox.arrivals.on_first = self.loop.wake

    def close(self) -> None:
        """The batches that are under way are stored first."""
        self._closed = True
        parts = self._parts
        parts.holds.close()
        parts.intake.for_decoding.close()
        self._threads.shutdown(cancel_futures=True)
        parts.writers.shutdown()
        parts.event_inserts.close()
        parts.intake.duplicates.close()
        self.held.close()
        self._tidy_up()

    async def _start_drains(self) -> None:
        projects = self._inbox.arrivals.projects()
        if time.monotonic() - self._polled_at >= POLL_SECONDS / 2:
            # For what other nodes have accepted, and for entries whose lease or pause has ended.
            self._polled_at = time.monotonic()
            projects |= await asyncio.to_thread(self._inbox.leases.projects)
            if not projects and not self._draining and self._has_worked:
                self._has_worked = False
                await asyncio.to_thread(self._tidy_up)
        for project_id in projects - self._draining.keys():
            self._draining[project_id] = asyncio.create_task(self._drain(project_id))

    async def _drain(self, project_id: int) -> None:
        """Until the project has no entry that can be claimed."""
        if project_id not in self._drains:
            self._drains[project_id] = ProjectDrain(self._parts, project_id)
        take_batch, arrivals = self._drains[project_id].take_batch, self._inbox.arrivals
        try:
            while not self._closed:
                arrivals.forget(project_id)
                began = time.monotonic()
                found, was_full = await asyncio.wrap_future(self._threads.submit(take_batch))
                if not found and project_id not in arrivals.projects():
                    return
                self._has_worked = True
                if found and not was_full:
                    await asyncio.sleep(began + _PACE_SECONDS - time.monotonic())
        except Exception:
            if not self._closed:
                log.exception("Could not use the inbox")
                await asyncio.sleep(POLL_SECONDS)
        finally:
            del self._draining[project_id]

    def _tidy_up(self) -> None:
        """Once traffic has paused, the disk and memory that a backlog took are given back."""
        with suppress(Unavailable):
            self._inbox.database.shrink()
        give_back_free_memory()
