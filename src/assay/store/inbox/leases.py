"""Hands a project's inbox entries to one node at a time.

A lease only spares work. A node that overruns it writes the same rows under the same keys as the node that
takes over, and an entry is deleted only by one that has stored all of it.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import sqlalchemy as sa

from assay.events.packing import Packed
from assay.store.database import Database
from assay.store.jobs import LEASE
from assay.store.tables.queues import IS_SET_ASIDE, inbox
from assay.times import now_micros

_MAX_ROWS_A_CLAIM = 5000
_WAS_CLAIMED = inbox.c.available_at != inbox.c.received_at


@dataclass(frozen=True, slots=True)
class Entry:
    """The events of one request, or of a part of a large one."""

    id: int
    project_id: int
    event_count: int
    size: int
    retried: bool
    """It was claimed before, so part of its work may be stored already."""


class BatchLimit(NamedTuple):
    """A batch ends with the entry that reaches either."""

    size: int
    events: int


class InboxLeases:
    def __init__(self, database: Database) -> None:
        self._database = database

    def projects(self) -> set[int]:
        """Those that have entries."""
        return {id for (id,) in self._database.all(sa.select(inbox.c.project_id).distinct())}

    def claim(self, project_id: int, limit: BatchLimit) -> list[Entry]:
        """Lease the project's oldest entries."""
        now = now_micros()
        columns = sa.select(inbox.c.id, inbox.c.project_id, inbox.c.event_count, inbox.c.size, _WAS_CLAIMED)
        available = columns.where(inbox.c.project_id == project_id, _is_available(now)).order_by(inbox.c.id)
        # Counted first, since PostgreSQL locks every row of an answer and other nodes would skip them all.
        with (
            self._database.read() as connection,
            connection.execute(available.limit(_MAX_ROWS_A_CLAIM)) as rows,
        ):
            wanted = len(_fitting((Entry(*row) for row in rows), limit))
        if not wanted:
            return []
        with self._database.write() as connection:
            locked = connection.execute(available.limit(wanted).with_for_update(skip_locked=True)).all()
            entries = _fitting((Entry(*row) for row in locked), limit)
            connection.execute(inbox.update().where(_among(entries)).values(available_at=now + LEASE))
        return entries

    def read(self, entries: Sequence[Entry]) -> dict[int, Packed]:
        """By id. An entry that was erased or stored meanwhile is missing."""
        bodies = sa.select(inbox.c.id, inbox.c.body, inbox.c.event_count).where(_among(entries))
        return {id: Packed(body, event_count) for id, body, event_count in self._database.all(bodies)}

    def finish(self, entries: Iterable[Entry]) -> None:
        self._database.change(inbox.delete().where(_among(entries)))

    def renew(self, entries: Iterable[Entry]) -> None:
        self.postpone(entries, LEASE)

    def postpone(self, entries: Iterable[Entry], delay: int) -> None:
        chosen = inbox.update().where(_among(entries), ~IS_SET_ASIDE)
        self._database.change(chosen.values(available_at=now_micros() + delay))

    def end_all(self) -> None:
        """For a lone node at start: whoever held them is gone."""
        leased = inbox.update().where(_WAS_CLAIMED, ~IS_SET_ASIDE)
        self._database.change(leased.values(available_at=inbox.c.received_at - 1))


def _among(entries: Iterable[Entry]) -> sa.ColumnElement[bool]:
    return inbox.c.id.in_([entry.id for entry in entries])


def _is_available(now: int) -> sa.ColumnElement[bool]:
    # No lease or pause is this long, so the time was read from a clock that has been set back since.
    is_from_a_wrong_clock = sa.and_(inbox.c.available_at > now + 2 * LEASE, ~IS_SET_ASIDE)
    return sa.or_(~_WAS_CLAIMED, inbox.c.available_at <= now, is_from_a_wrong_clock)


def _fitting(entries: Iterable[Entry], limit: BatchLimit) -> list[Entry]:
    fitting = []
    size = events = 0
    for entry in entries:
        fitting.append(entry)
        size += entry.size
        events += entry.event_count
        if size >= limit.size or events >= limit.events:
            break
    return fitting
