"""Accepted events, kept durably until they and their results are in ClickHouse."""

import logging
import threading
import time
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any

import msgspec
import sqlalchemy as sa

from assay.errors import Unavailable
from assay.events.event import Event
from assay.store.database import Database
from assay.store.group_commit import GroupCommit
from assay.store.tables.queues import inbox
from assay.times import SECOND, now_micros

log = logging.getLogger(__name__)

LEASE = 30 * SECOND
_MAX_ROWS_A_CLAIM = 5000
_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder(list[Event]).decode


@dataclass(frozen=True, slots=True)
class Delivery:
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
        self._max_size = max_size
        self._size = 0
        self._measured_at = 0.0
        self._appends = GroupCommit("inbox", self._write)

    def append(self, project_id: int, events: Sequence[Event]) -> Future[None]:
        """The future completes after an fsync, or fails with Unavailable."""
        body, now = _encode(events), now_micros()
        row = {"project_id": project_id, "event_count": len(events), "size": len(body), "body": body}
        return self._appends.submit(row | {"received_at": now, "available_at": now})

    def claim(self, max_size: int) -> list[Delivery]:
        """Lease the oldest deliveries, up to about `max_size` bytes."""
        now = now_micros()
        available = (
            sa.select(inbox.c.id, inbox.c.size, (inbox.c.available_at != inbox.c.received_at))
            .where(inbox.c.available_at <= now)
            .order_by(inbox.c.id)
            .limit(_MAX_ROWS_A_CLAIM)
        )
        if self.database.first(available.limit(1)) is None:
            return []
        retried: dict[int, bool] = {}
        with self.database.write() as connection:
            with connection.execute(available.with_for_update(skip_locked=True)) as rows:
                for id, size, was_claimed in rows:
                    retried[id] = was_claimed
                    if (max_size := max_size - size) <= 0:
                        break
            connection.execute(inbox.update().where(inbox.c.id.in_(retried)).values(available_at=now + LEASE))
        bodies = sa.select(inbox.c.id, inbox.c.project_id, inbox.c.body).where(inbox.c.id.in_(retried))
        return [
            Delivery(id, project_id, body, retried[id])
            for id, project_id, body in self.database.all(bodies.order_by(inbox.c.id))
        ]

    def finish(self, deliveries: Sequence[Delivery]) -> None:
        self.database.change(inbox.delete().where(inbox.c.id.in_([each.id for each in deliveries])))

    def postpone(self, deliveries: Sequence[Delivery], delay: int) -> None:
        chosen = inbox.c.id.in_([each.id for each in deliveries])
        self.database.change(inbox.update().where(chosen).values(available_at=now_micros() + delay))

    def end_leases(self) -> None:
        """For a lone node at start: whoever held them is gone."""
        leased = inbox.c.available_at != inbox.c.received_at
        self.database.change(inbox.update().where(leased).values(available_at=inbox.c.received_at - 1))

    def backlog(self, project_id: int | None = None) -> Backlog:
        totals = sa.select(
            sa.func.sum(inbox.c.event_count), sa.func.sum(inbox.c.size), sa.func.min(inbox.c.received_at)
        )
        if project_id is not None:
            totals = totals.where(inbox.c.project_id == project_id)
        [(events, size, oldest)] = self.database.all(totals)
        return Backlog(int(events or 0), int(size or 0), oldest)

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

    def _write(self, rows: list[dict[str, Any]]) -> None:
        try:
            self._reserve(sum(row["size"] for row in rows))
            with self.database.write() as connection:
                connection.execute(inbox.insert(), rows)
        except sa.exc.SQLAlchemyError as failure:
            log.error("Could not write to the inbox: %s", getattr(failure, "orig", type(failure).__name__))
            raise Unavailable("The events could not be written to disk. Send them again shortly.") from None
        self.arrived.set()

    def _reserve(self, size: int) -> None:
        # The running total only grows, so it is measured again when it looks full, and now and then
        # for what other nodes add.
        age = time.monotonic() - self._measured_at
        if age > 10 or (self._size >= self._max_size and age > 0.25):
            self._size, self._measured_at = self.backlog().size, time.monotonic()
        if self._size >= self._max_size:
            raise Unavailable("Too many events wait to be scored. Send these again shortly.", code="backlog")
        self._size += size
