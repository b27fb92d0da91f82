"""Accepted events, kept durably until they and their results are in ClickHouse.

A lease only spares work. A node that overruns it writes the same rows under the same keys as the node that
takes over, and an entry is deleted only by one that has stored all of it.
"""

import logging
import threading
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import msgspec
import sqlalchemy as sa

from assay.errors import Unavailable
from assay.events.event import Event, RawEvent
from assay.store.database import Database
from assay.store.group_commit import GroupCommit
from assay.store.jobs import LEASE
from assay.store.stamps import FirstStamps
from assay.store.tables.queues import inbox
from assay.times import now_micros

log = logging.getLogger(__name__)

_MAX_ROWS_A_CLAIM = 5000
_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder(list[RawEvent]).decode


@dataclass(frozen=True, slots=True)
class Entry:
    """The events of one request."""

    id: int
    project_id: int
    body: bytes
    retried: bool
    """It was claimed before, so part of its work may be stored already."""

    def events(self) -> list[RawEvent]:
        return _decode(self.body)


@dataclass(frozen=True, slots=True)
class Backlog:
    events: int
    size: int
    oldest: int | None
    """When the oldest waiting event was received."""


@dataclass(frozen=True, slots=True)
class _Append:
    project_id: int
    events: Sequence[Event]
    body: bytes
    at: int

    def row(self) -> dict[str, Any]:
        content = {"event_count": len(self.events), "size": len(self.body), "body": self.body}
        return content | {"project_id": self.project_id, "received_at": self.at, "available_at": self.at}


class Inbox:
    def __init__(self, database: Database, max_size: int, *, shared: bool = False) -> None:
        self.database = database
        self.arrived = threading.Event()
        self.answers = Counter[str]()
        """The events that this process was given: `accepted`, or by the code that turned them away."""
        self._max_size = max_size
        self._size = 0
        self._measured_at = 0.0
        self._stamps = FirstStamps(database) if shared else None
        self._appends = GroupCommit("inbox", self._write)

    def append(self, project_id: int, events: Sequence[Event]) -> Future[None]:
        """The future completes after an fsync, or fails with Unavailable."""
        return self._appends.submit(_Append(project_id, events, _encode(events), now_micros()))

    def claim(self, max_size: int) -> list[Entry]:
        """Lease the oldest entries, up to about `max_size` bytes."""
        now = now_micros()
        available = (
            sa.select(inbox.c.id, inbox.c.size, (inbox.c.available_at != inbox.c.received_at))
            .where(inbox.c.available_at <= now)
            .order_by(inbox.c.id)
        )
        # Counted first, since PostgreSQL locks every row of an answer and other nodes would skip them all.
        with (
            self.database.read() as connection,
            connection.execute(available.limit(_MAX_ROWS_A_CLAIM)) as rows,
        ):
            wanted = len(_fitting(rows, max_size))
        if not wanted:
            return []
        with self.database.write() as connection:
            locked = connection.execute(available.limit(wanted).with_for_update(skip_locked=True))
            retried = _fitting(locked.all(), max_size)
            connection.execute(inbox.update().where(inbox.c.id.in_(retried)).values(available_at=now + LEASE))
        bodies = sa.select(inbox.c.id, inbox.c.project_id, inbox.c.body).where(inbox.c.id.in_(retried))
        return [
            Entry(id, project_id, body, retried[id])
            for id, project_id, body in self.database.all(bodies.order_by(inbox.c.id))
        ]

    def finish(self, entries: Sequence[Entry]) -> None:
        self.database.change(inbox.delete().where(inbox.c.id.in_([each.id for each in entries])))

    def postpone(self, entries: Sequence[Entry], delay: int) -> None:
        chosen = inbox.c.id.in_([each.id for each in entries])
        self.database.change(inbox.update().where(chosen).values(available_at=now_micros() + delay))

    def end_leases(self) -> None:
        """For a lone node at start: whoever held them is gone."""
        leased = inbox.c.available_at != inbox.c.received_at
        self.database.change(inbox.update().where(leased).values(available_at=inbox.c.received_at - 1))

    def backlog(self, project_id: int | None = None) -> Backlog:
        totals = sa.select(
            sa.func.sum(inbox.c.event_count), sa.func.sum(inbox.c.size), sa.func.min(inbox.c.received_at)
        )
        [(events, size, oldest)] = self.database.all(totals.where(_of(project_id)))
        return Backlog(int(events or 0), int(size or 0), oldest)

    def oldest(self, project_id: int | None = None) -> int | None:
        """When the first waiting request was received."""
        first = sa.select(inbox.c.received_at).where(_of(project_id)).order_by(inbox.c.id).limit(1)
        row = self.database.first(first)
        return row.received_at if row else None

    @contextmanager
    def standing_still(self) -> Iterator[None]:
        """No event enters or leaves during the block. Capture waits."""
        with self.database.write() as connection:
            if not self.database.is_sqlite:
                connection.exec_driver_sql("LOCK TABLE inbox IN SHARE MODE")
            yield

    def catch_up(self, project_id: int, seconds: float = 3) -> None:
        """Wait briefly until what was accepted so far is stored, so that a caller reads its own writes."""
        waiting = sa.select(inbox.c.id).where(
            inbox.c.project_id == project_id, inbox.c.received_at <= now_micros()
        )
        deadline = time.monotonic() + seconds
        while self.database.first(waiting.limit(1)) and time.monotonic() < deadline:
            time.sleep(0.02)

    def close(self) -> None:
        self._appends.close()

    def _write(self, appends: list[_Append]) -> None:
        events = sum(len(each.events) for each in appends)
        try:
            self._reserve(sum(len(each.body) for each in appends))
            rows = [each.row() for each in self._with_first_stamps(appends)]
            with self.database.write() as connection:
                connection.execute(inbox.insert(), rows)
        except Unavailable as failure:
            self.answers[failure.code] += events
            log.warning("Capture answers 503. %s", failure)
            raise
        self.answers["accepted"] += events
        self.arrived.set()

    def _with_first_stamps(self, appends: list[_Append]) -> list[_Append]:
        if self._stamps and self._stamps.apply((each.project_id, each.events) for each in appends):
            return [replace(each, body=_encode(each.events)) for each in appends]
        return appends

    def _reserve(self, size: int) -> None:
        # The running total only grows, so it is measured again when it looks full, and now and then
        # for what other nodes add.
        age = time.monotonic() - self._measured_at
        if age > 10 or (self._size >= self._max_size and age > 0.25):
            self._size, self._measured_at = self.backlog().size, time.monotonic()
        if self._size >= self._max_size:
            raise Unavailable("Too many events wait to be scored. Send these again shortly.", code="backlog")
        self._size += size


def _of(project_id: int | None) -> sa.ColumnElement[bool]:
    return sa.true() if project_id is None else inbox.c.project_id == project_id


def _fitting(rows: Iterable[sa.Row[int, int, bool]], max_size: int) -> dict[int, bool]:
    """By id, whether each was claimed before."""
    retried: dict[int, bool] = {}
    for id, size, was_claimed in rows:
        retried[id] = was_claimed
        if (max_size := max_size - size) <= 0:
            break
    return retried
