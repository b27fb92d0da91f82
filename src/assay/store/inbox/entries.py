"""Accepted events, kept durably until they and their results are in ClickHouse.

A lease only spares work. A node that overruns it writes the same rows under the same keys as the node that
takes over, and an entry is deleted only by one that has stored all of it. `available_at` holds an entry's
state: its `received_at` until it is first claimed, then the end of its lease or pause, or `SET_ASIDE`.
"""

import logging
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass

import msgspec
import sqlalchemy as sa

from assay.events.event import Event
from assay.events.packing import pack
from assay.store.database import Database
from assay.store.inbox.appending import Appender, columns_of
from assay.store.jobs import LEASE
from assay.store.tables.queues import IS_SET_ASIDE, inbox
from assay.times import now_micros

log = logging.getLogger(__name__)

_WAS_CLAIMED = inbox.c.available_at != inbox.c.received_at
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


class Inbox:
    def __init__(self, database: Database, max_size: int) -> None:
        self.database = database
        self.arrived = threading.Event()
        self.appender = Appender(database, max_size, lambda _: self.arrived.set())

    def append(self, project_id: int, events: Sequence[Event]) -> Future[None]:
        """The future completes after an fsync, or fails with Unavailable."""
        return self.appender.append(project_id, [pack(events)])

    def claim(self, max_size: int) -> list[Entry]:
        """Lease the oldest entries, up to about `max_size` bytes."""
        now = now_micros()
        available = (
            sa.select(inbox.c.id, inbox.c.size, _WAS_CLAIMED).where(_is_available(now)).order_by(inbox.c.id)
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

    def renew(self, ids: Iterable[int]) -> None:
        self._make_available(ids, LEASE)

    def postpone(self, entries: Sequence[Entry], delay: int) -> None:
        self._make_available([entry.id for entry in entries], delay)

    def events_of(self, project_id: int) -> Iterator[Event]:
        """All that are here, also those that are being stored or were set aside."""
        for _, events in self._read_entries(inbox.c.project_id == project_id):
            yield from events

    def remove(self, project_id: int, is_unwanted: Callable[[Event], bool], *, only_set_aside: bool) -> None:
        """The drain may hold a copy of an entry, from which only a tombstone keeps these events."""
        chosen = sa.and_(inbox.c.project_id == project_id, IS_SET_ASIDE if only_set_aside else sa.true())
        for id, events in self._read_entries(chosen):
            if any(map(is_unwanted, events)):
                self._remove_from(id, is_unwanted)

    def remove_project(self, project_id: int) -> None:
        # One at a time, so that capture never waits long for its turn to write.
        for (id,) in self.database.all(sa.select(inbox.c.id).where(inbox.c.project_id == project_id)):
            self.database.change(inbox.delete().where(inbox.c.id == id))

    def end_leases(self) -> None:
        """For a lone node at start: whoever held them is gone."""
        leased = inbox.update().where(_WAS_CLAIMED, ~IS_SET_ASIDE)
        self.database.change(leased.values(available_at=inbox.c.received_at - 1))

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
        waiting = sa.select(inbox.c.id).where(_of(project_id), inbox.c.id <= self.newest_id())
        deadline = time.monotonic() + seconds
        while self.database.first(waiting.limit(1)) and time.monotonic() < deadline:
            time.sleep(0.02)

    def close(self) -> None:
        self.appender.close()

    def _make_available(self, ids: Iterable[int], delay: int) -> None:
        chosen = inbox.update().where(inbox.c.id.in_(list(ids)), ~IS_SET_ASIDE)
        self.database.change(chosen.values(available_at=now_micros() + delay))

    def _read_entries(self, condition: sa.ColumnElement[bool]) -> Iterator[tuple[int, list[Event]]]:
        """One at a time. An entry that is stored meanwhile is passed over, and so is a damaged one."""
        for (id,) in self.database.all(sa.select(inbox.c.id).where(condition)):
            if row := self.database.first(sa.select(inbox.c.body).where(inbox.c.id == id)):
                try:
                    events = _decode(row.body)
                except ValueError:
                    continue
                yield id, events

    def _remove_from(self, id: int, is_unwanted: Callable[[Event], bool]) -> None:
        its_row = inbox.c.id == id
        with self.database.write() as connection:  # read again, since two erasures may edit one entry
            body = connection.scalar(sa.select(inbox.c.body).where(its_row).with_for_update())
            kept = [event for event in _decode(body) if not is_unwanted(event)] if body else []
            edit = inbox.update().values(columns_of(pack(kept))) if kept else inbox.delete()
            connection.execute(edit.where(its_row))


def _of(project_id: int | None) -> sa.ColumnElement[bool]:
    """The entries that wait their turn."""
    return sa.and_(~IS_SET_ASIDE, sa.true() if project_id is None else inbox.c.project_id == project_id)


def _is_available(now: int) -> sa.ColumnElement[bool]:
    # No lease or pause is this long, so the time was read from a clock that has been set back since.
    is_from_a_wrong_clock = sa.and_(inbox.c.available_at > now + 2 * LEASE, ~IS_SET_ASIDE)
    return sa.or_(~_WAS_CLAIMED, inbox.c.available_at <= now, is_from_a_wrong_clock)


def _fitting(rows: Iterable[sa.Row[int, int, bool]], max_size: int) -> dict[int, bool]:
    """By id, whether each was claimed before."""
    retried: dict[int, bool] = {}
    for id, size, was_claimed in rows:
        retried[id] = was_claimed
        if (max_size := max_size - size) <= 0:
            break
    return retried
