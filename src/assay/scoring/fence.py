"""Turns back results that were under way when their events were erased."""

import hashlib
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Literal, get_args

import msgspec
import sqlalchemy as sa

from assay.events.event import Event
from assay.store.database import Database
from assay.store.tables.erasures import erasures
from assay.times import DAY, now_micros

IdField = Literal["distinct_id", "trace_id"]

_LONGEST_RUN = DAY
_WRITING = "writing results"


@dataclass(frozen=True)
class Erasure:
    """The events of one user or trace that were received up to `erased_at`."""

    field: IdField
    digest: str
    """Stands for the id, which may be personal itself, in whatever is kept: ClickHouse files its DELETEs."""
    erased_at: int

    def covers(self, event: Event) -> bool:
        return event.received_at <= self.erased_at and digest_of(getattr(event, self.field)) == self.digest


class Erasable(msgspec.Struct, gc=False):
    """What an erasure knows an event by."""

    distinct_id: str
    trace_id: str
    received_at: int


def erasables(events: Iterable[Event]) -> list[Erasable]:
    return [Erasable(event.distinct_id, event.trace_id, event.received_at) for event in events]


def digest_of(id: str) -> str:
    return hashlib.sha256(id.encode()).hexdigest()


class Fence:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._writes: set[threading.Event] = set()

    @contextmanager
    def writing(self, project_id: int) -> Iterator[Callable[[Erasable], bool] | None]:
        """Around each write of results. Tells which events were erased, or gives None if none were lately."""
        self._writes.add(done := threading.Event())
        try:
            with self._database.under_way(_WRITING) as connection:
                rows = connection.execute(
                    sa.select(erasures.c.field, erasures.c.digest, erasures.c.erased_at)
                    .where(erasures.c.project_id == project_id)
                    .where(erasures.c.erased_at > now_micros() - _LONGEST_RUN)
                    .order_by(erasures.c.erased_at)
                )
                latest = {(row.field, row.digest): row.erased_at for row in rows}
                yield partial(_was_erased, latest) if latest else None
        finally:
            self._writes.remove(done)
            done.set()

    def covers(self, project_id: int, events: Iterable[Event]) -> bool:
        """Whether any of these, read a while ago, has been erased since."""
        with self.writing(project_id) as was_erased:
            return was_erased is not None and any(map(was_erased, erasables(events)))

    def put_up(self, project_id: int, erasure: Erasure) -> None:
        with self._database.write() as connection:
            connection.execute(
                erasures.delete().where(erasures.c.erased_at < erasure.erased_at - _LONGEST_RUN)
            )
            connection.execute(erasures.insert().values(project_id=project_id, **vars(erasure)))
        self.wait_for_writes()

    def wait_for_writes(self) -> None:
        for done in self._writes.copy():
            done.wait()
        self._database.wait_for(_WRITING)


def _was_erased(latest: dict[tuple[str, str], int], event: Erasable) -> bool:
    return any(
        event.received_at <= latest.get((field, digest_of(getattr(event, field))), -1)
        for field in get_args(IdField)
    )
