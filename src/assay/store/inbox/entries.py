"""Accepted events, kept durably until they and their results are in ClickHouse."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import sqlalchemy as sa

from assay.events.event import Event
from assay.events.packing import pack, unpack
from assay.store.database import Database
from assay.store.inbox.appending import Appender, columns_of
from assay.store.inbox.leases import InboxLeases
from assay.store.tables.queues import IS_SET_ASIDE, inbox

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Backlog:
    events: int
    size: int
    oldest: int | None
    """When the oldest waiting event was received."""


class Arrivals:
    """The projects that this process has added entries for, until the drain has looked at them."""

    def __init__(self) -> None:
        self._projects: set[int] = set()
        self.on_first: Callable[[], None] = lambda: None

    def note(self, project_ids: set[int]) -> None:
        if not project_ids <= self._projects:
            self._projects |= project_ids
            self.on_first()

    def projects(self) -> set[int]:
        return self._projects.copy()

    def forget(self, project_id: int) -> None:
        self._projects.discard(project_id)


class Inbox:
    def __init__(self, database: Database, max_size: int) -> None:
        self.database = database
        self.arrivals = Arrivals()
        self.leases = InboxLeases(database)
        self.appender = Appender(database, max_size, self.arrivals.note)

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

    def _read_entries(self, condition: sa.ColumnElement[bool]) -> Iterator[tuple[int, list[Event]]]:
        """One at a time. An entry that is stored meanwhile is passed over, and so is a damaged one."""
        for (id,) in self.database.all(sa.select(inbox.c.id).where(condition)):
            if row := self.database.first(sa.select(inbox.c.body).where(inbox.c.id == id)):
                try:
                    events = unpack(row.body)
                except ValueError:
                    continue
                yield id, events

    def _remove_from(self, id: int, is_unwanted: Callable[[Event], bool]) -> None:
        its_row = inbox.c.id == id
        with self.database.write() as connection:  # read again, since two erasures may edit one entry
            body = connection.scalar(sa.select(inbox.c.body).where(its_row).with_for_update())
            kept = [event for event in unpack(body) if not is_unwanted(event)] if body else []
            edit = inbox.update().values(columns_of(pack(kept))) if kept else inbox.delete()
            connection.execute(edit.where(its_row))


def _of(project_id: int | None) -> sa.ColumnElement[bool]:
    """The entries that wait their turn."""
    return sa.and_(~IS_SET_ASIDE, sa.true() if project_id is None else inbox.c.project_id == project_id)
