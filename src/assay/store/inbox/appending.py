"""Adds accepted requests to the inbox, for as long as the backlog has room."""

import logging
import time
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Any

import sqlalchemy as sa

from assay.errors import Unavailable
from assay.events.packing import Packed
from assay.runtime.group_commit import GroupCommit
from assay.store.database import Database
from assay.store.tables.queues import IS_SET_ASIDE, inbox
from assay.times import now_micros

log = logging.getLogger(__name__)

Row = dict[str, Any]


class Appender:
    def __init__(self, database: Database, max_size: int, on_arrival: Callable[[set[int]], None]) -> None:
        """`on_arrival` hears which projects have new entries."""
        self._database, self._max_size, self._on_arrival = database, max_size, on_arrival
        self.answers = Counter[str]()
        """The events that this process was given: `accepted`, or by the code that turned them away."""
        self._size = 0
        self._measured_at = 0.0
        self._commits = GroupCommit("inbox", self._write)

    def append(self, project_id: int, pieces: Sequence[Packed]) -> Future[None]:
        """The future completes after an fsync, or fails with Unavailable. Each piece becomes an entry."""
        at = now_micros()
        common = {"project_id": project_id, "received_at": at, "available_at": at}
        return self._commits.submit([common | columns_of(piece) for piece in pieces])

    def close(self) -> None:
        self._commits.close()

    def _write(self, requests: list[list[Row]]) -> None:
        rows = [row for request in requests for row in request]
        events = sum(row["event_count"] for row in rows)
        try:
            self._reserve(sum(row["size"] for row in rows))
            with self._database.write() as connection:
                connection.execute(inbox.insert(), rows)
        except Unavailable as failure:
            self.answers[failure.code] += events
            log.warning("Capture answers 503. %s", failure)
            raise
        self.answers["accepted"] += events
        self._on_arrival({row["project_id"] for row in rows})

    def _reserve(self, size: int) -> None:
        # The running total only grows, so it is measured again when it looks full, and now and then
        # for what other nodes add.
        age = time.monotonic() - self._measured_at
        if age > 10 or (self._size >= self._max_size and age > 0.25):
            [(waiting,)] = self._database.all(sa.select(sa.func.sum(inbox.c.size)).where(~IS_SET_ASIDE))
            self._size, self._measured_at = int(waiting or 0), time.monotonic()
        if self._size >= self._max_size:
            raise Unavailable("Too many events wait to be scored. Send these again shortly.", code="backlog")
        self._size += size


def columns_of(piece: Packed) -> Row:
    return {"event_count": piece.event_count, "size": len(piece.body), "body": piece.body}
