"""Adds accepted requests to the inbox, for as long as the backlog has room."""

import logging
import time
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Any, NamedTuple

import sqlalchemy as sa

from assay.errors import Unavailable
from assay.events.packing import ENTRY_SIZE, Packed
from assay.runtime.group_commit import GroupCommit
from assay.runtime.shares import may_add
from assay.store.database import Database
from assay.store.tables.queues import IS_SET_ASIDE, inbox
from assay.times import now_micros

log = logging.getLogger(__name__)

Row = dict[str, Any]

_MEASURE_EVERY_SECONDS = 5
_LEAST_SECONDS_BETWEEN_MEASURES = 0.25


class _Write(NamedTuple):
    """As much of a request as one commit takes."""

    project_id: int
    pieces: list[Packed]
    is_first: bool
    events_left: int
    """These, and the request's later ones."""


class Appender:
    def __init__(self, database: Database, max_size: int, on_arrival: Callable[[set[int]], None]) -> None:
        """`on_arrival` hears which projects have new entries."""
        self._database, self._max_size, self._on_arrival = database, max_size, on_arrival
        self.answers = Counter[str]()
        """The events that this process was given: `accepted`, or by the code that turned them away."""
        self._sizes = Counter[int]()
        """By project: what was last measured, and what this node has added since."""
        self._measured_at = self._measuring_took = 0.0
        self._commits = GroupCommit("inbox", self._write)

    def append(self, project_id: int, pieces: Sequence[Packed]) -> Future[None]:
        """The future completes after an fsync, or fails with Unavailable. Each piece becomes an entry.

        A large request takes several commits, so that other requests get theirs in between. The backlog
        limit lets it in whole or not at all, but an outage may leave its first entries stored.
        """
        kept: Future[None] = Future()
        kept.set_running_or_notify_cancel()
        waiting = list(pieces)

        def submit_next(last: Future[None] | None) -> None:
            if last and (failure := last.exception()):
                kept.set_exception(failure)
            elif waiting:
                events = sum(piece.event_count for piece in waiting)
                write = _Write(project_id, _take_one_commit(waiting), last is None, events)
                self._commits.submit(write).add_done_callback(submit_next)
            else:
                kept.set_result(None)

        submit_next(None)
        return kept

    def close(self) -> None:
        self._commits.close()

    def _write(self, writes: list[_Write]) -> dict[int, Exception]:
        refused: dict[int, Exception] = {}
        rows: list[Row] = []
        try:
            for position, write in enumerate(writes):
                if write.is_first and not self._has_room(write.project_id):
                    refused[position] = _backlog_is_full()
                    continue
                at = now_micros()
                common = {"project_id": write.project_id, "received_at": at, "available_at": at}
                rows += [common | columns_of(piece) for piece in write.pieces]
                self._sizes[write.project_id] += sum(len(piece.body) for piece in write.pieces)
            if rows:
                with self._database.write() as connection:
                    connection.execute(inbox.insert(), rows)
        except Unavailable as failure:
            self._turned_away(writes, failure)
            raise
        if refused:
            self._turned_away([writes[position] for position in refused], _backlog_is_full())
        if rows:
            self.answers["accepted"] += sum(row["event_count"] for row in rows)
            self._on_arrival({row["project_id"] for row in rows})
        return refused

    def _turned_away(self, writes: list[_Write], failure: Unavailable) -> None:
        self.answers[failure.code] += sum(write.events_left for write in writes)
        log.warning("Capture answers 503. %s", failure)

    def _has_room(self, project_id: int) -> bool:
        # The running totals only grow, so they are measured again when they look full, and now and then
        # for what other nodes add. Everyone waits meanwhile, so a long backlog is measured less often.
        looks_full = not may_add(project_id, self._sizes, self._max_size)
        pause = _LEAST_SECONDS_BETWEEN_MEASURES if looks_full else _MEASURE_EVERY_SECONDS
        if time.monotonic() - self._measured_at > max(pause, min(20 * self._measuring_took, 10)):
            self._measure()
        return may_add(project_id, self._sizes, self._max_size)

    def _measure(self) -> None:
        began = time.monotonic()
        totals = sa.select(inbox.c.project_id, sa.func.sum(inbox.c.size)).where(~IS_SET_ASIDE)
        rows = self._database.all(totals.group_by(inbox.c.project_id))
        self._sizes = Counter({project_id: int(size) for project_id, size in rows})
        self._measured_at = time.monotonic()
        self._measuring_took = self._measured_at - began


def _take_one_commit(waiting: list[Packed]) -> list[Packed]:
    taken = [waiting.pop(0)]
    while waiting and sum(len(piece.body) for piece in [*taken, waiting[0]]) <= 2 * ENTRY_SIZE:
        taken.append(waiting.pop(0))
    return taken


def _backlog_is_full() -> Unavailable:
    detail = "Too many of this project's events wait to be scored. Send these again shortly."
    return Unavailable(detail, code="backlog")


def columns_of(piece: Packed) -> Row:
    return {"event_count": piece.event_count, "size": len(piece.body), "body": piece.body}
