"""Accepted events, kept durably until they and their results are in ClickHouse.

A lease only spares work. A node that overruns it writes the same rows under the same keys as the node that
takes over, and an entry is deleted only by one that has stored all of it.
"""

import logging
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import msgspec
import sqlalchemy as sa

from assay.errors import Unavailable
from assay.events.event import Event
from assay.store.database import Database
from assay.store.group_commit import GroupCommit
from assay.store.jobs import LEASE
from assay.store.stamps import FirstStamps
from assay.store.tables.queues import inbox
from assay.times import now_micros

log = logging.getLogger(__name__)

_MAX_ROWS_A_CLAIM = 5000
# MessagePack copies text, where JSON would search it for characters to escape.
_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(list[Event]).decode


@dataclass(frozen=True, slots=True)
class Entry:
    """The events of one request."""

    id: int
    project_id: int
    body: bytes
    retried: bool
    """It was claimed before, so part of its work may be stored already."""

    def events(self) -> list[Event]:
        return _decode(self.body)


@dataclass(frozen=True, slots=True)
class Backlog:
    events: int
    size: int
    oldest: int | None
    """When the oldest waiting event was received."""


def _content(events: Sequence[Event]) -> dict[str, Any]:
    body = _encode(events)
    return {"event_count": len(events), "size": len(body), "body": body}


@dataclass(frozen=True, slots=True)
class _Append:
    row: dict[str, Any]
    to_stamp: Sequence[Event]
    """Its events, where other nodes may get a retry of them."""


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
        at = now_micros()
        row = _content(events) | {"project_id": project_id, "received_at": at, "available_at": at}
        return self._appends.submit(_Append(row, events if self._stamps else ()))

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

    def remove(self, project_id: int, is_unwanted: Callable[[Event], bool], *, dry_run: bool) -> int:
        """Count the events that will now never be stored. Those that are being stored are waited for."""
        unstored, being_stored = 0, []
        for (id,) in self.database.all(sa.select(inbox.c.id).where(_of(project_id))):
            row = self.database.first(sa.select(inbox.c.body).where(inbox.c.id == id))
            events = _decode(row.body) if row else []
            kept = [event for event in events if not is_unwanted(event)]
            if len(kept) == len(events):
                continue
            free_at = 0 if dry_run else self._replace(id, kept)
            if free_at is not None and free_at > now_micros():
                being_stored.append((id, free_at))
            elif free_at is not None:
                unstored += len(events) - len(kept)
        for id, free_at in being_stored:
            held = sa.select(inbox.c.id).where(inbox.c.id == id, inbox.c.available_at == free_at)
            while now_micros() < free_at and self.database.first(held):
                time.sleep(0.02)
        return unstored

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

    def newest_id(self) -> int:
        """Of the requests that are here now, or 0. Every request that is accepted later gets a higher one."""
        return self.database.all(sa.select(sa.func.max(inbox.c.id)))[0][0] or 0

    def waiting_up_to(self, project_id: int, id: int) -> int:
        """How many of a project's events in the requests up to `id` are still to be stored."""
        total = sa.select(sa.func.sum(inbox.c.event_count)).where(_of(project_id), inbox.c.id <= id)
        return int(self.database.all(total)[0][0] or 0)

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

    def _replace(self, id: int, events: list[Event]) -> int | None:
        """When the entry's lease ends, or None if it has been stored meanwhile."""
        changed = inbox.update().where(inbox.c.id == id).returning(inbox.c.available_at)
        with self.database.write() as connection:
            free_at: int | None = connection.scalar(changed.values(_content(events)))
        return free_at

    def _write(self, appends: list[_Append]) -> None:
        events = sum(each.row["event_count"] for each in appends)
        try:
            self._reserve(sum(each.row["size"] for each in appends))
            rows = self._with_first_stamps(appends)
            with self.database.write() as connection:
                connection.execute(inbox.insert(), rows)
        except Unavailable as failure:
            self.answers[failure.code] += events
            log.warning("Capture answers 503. %s", failure)
            raise
        self.answers["accepted"] += events
        self.arrived.set()

    def _with_first_stamps(self, appends: list[_Append]) -> list[dict[str, Any]]:
        if self._stamps and self._stamps.apply((each.row["project_id"], each.to_stamp) for each in appends):
            return [each.row | _content(each.to_stamp) for each in appends]
        return [each.row for each in appends]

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
