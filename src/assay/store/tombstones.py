"""Keeps erased events from coming back through work that had read them before the erasure.

A batch, a queued run or a backfill holds events in memory for as long as it takes. So an erasure first saves
a tombstone that lists its events, then waits for the writes that are under way, and only then deletes. Every
write of events or results happens inside `Tombstones.writing`, and leaves out what the tombstones list. A
write is thus either over before the deletion begins, or knows of it.
"""

import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import Protocol, get_args

import msgspec
import sqlalchemy as sa

from assay.errors import Unavailable
from assay.events.event import Origin
from assay.store.database import Database
from assay.store.deletions import Deletions, ErasureKind
from assay.store.tables.accounts import projects
from assay.store.tables.deletions import deletions

_WRITING = "writing events and results"


class Erasable(Protocol):
    """What a tombstone knows an event by."""

    @property
    def uuid(self) -> str: ...

    @property
    def timestamp(self) -> int: ...

    @property
    def received_at(self) -> int: ...

    @property
    def origin(self) -> Origin: ...


class Tombstone(msgspec.Struct):
    """The plan of an erasure. It outlives the erasure, so it holds no id that could be personal itself."""

    uuids: set[str]
    received_until: int
    """When the last of the events arrived."""
    group_digests: dict[str, set[int]]
    """By kind of target, the digests of the ids of the groups that hold one of the events."""

    def covers(self, event: Erasable) -> bool:
        return event.uuid in self.uuids and _is_the_erased_copy(event, self.received_until)

    def encode(self) -> bytes:
        return msgspec.msgpack.encode(self)

    @classmethod
    def decode(cls, plan: bytes) -> "Tombstone":
        return msgspec.msgpack.decode(plan, type=cls)


def _is_the_erased_copy(event: Erasable, received_until: int) -> bool:
    """An SDK's retry is the same event again. A later import is someone's wish to have it back."""
    return event.origin != "import" or event.received_at <= received_until


@dataclass(frozen=True)
class Erasures:
    """A project's tombstones, as they stood at one moment. False if there are none."""

    ids: frozenset[int] = frozenset()
    project_is_deleted: bool = False
    received_until: Mapping[str, int] = field(default_factory=dict, compare=False)
    """By uuid."""
    expired_before: int = field(default=0, compare=False)
    """Retention may have deleted an event that is older. It lists none, so only ClickHouse can tell."""

    def __bool__(self) -> bool:
        return bool(self.ids) or self.project_is_deleted

    def covers(self, event: Erasable) -> bool:
        until = self.received_until.get(event.uuid)
        return self.project_is_deleted or (until is not None and _is_the_erased_copy(event, until))

    def covers_any(self, events: Iterable[Erasable]) -> bool:
        return bool(self) and any(map(self.covers, events))


class Tombstones:
    def __init__(self, database: Database, deletions: Deletions) -> None:
        self._database, self._deletions = database, deletions
        self._latest: dict[int, Erasures] = {}
        self._writes: set[threading.Event] = set()
        self._failed_writes: list[dict[int, Erasures]] = []

    def of(self, project_id: int) -> Erasures:
        """As they stand now, whichever node saved them."""
        with self._database.read() as connection:
            return self._read(connection, project_id)

    @contextmanager
    def writing(self, project_ids: Iterable[int]) -> Iterator[Mapping[int, Erasures]]:
        """Around each write of events or results. Gives, by project, what the write must leave out."""
        done = threading.Event()
        self._writes.add(done)
        known: dict[int, Erasures] = {}
        try:
            with self._database.under_way(_WRITING) as connection:
                known = {id: self._read(connection, id) for id in project_ids}
                yield known
        except Exception:
            self._failed_writes.append(known)
            with suppress(Unavailable):
                self.repeat_overtaken_erasures()
            raise
        finally:
            self._writes.remove(done)
            done.set()

    def wait_for_writes(self) -> None:
        """Until the writes that are under way now, on any node, are over."""
        for done in self._writes.copy():
            done.wait()
        self._database.wait_for(_WRITING)

    def repeat_overtaken_erasures(self) -> None:
        """PostgreSQL stops waiting for a node that freezes inside a write, and lets an erasure go ahead.

        The node's insert lands when it thaws, and only then does its write fail. So every erasure that began
        during a write which failed is carried out again.
        """
        while self._failed_writes:
            known = self._failed_writes.pop()
            try:
                for project_id, before in known.items():
                    self._repeat_since(project_id, before)
            except Exception:
                self._failed_writes.append(known)
                raise

    def _repeat_since(self, project_id: int, before: Erasures) -> None:
        current = self.of(project_id)
        if current.project_is_deleted and not before.project_is_deleted:
            with self._database.write() as connection:
                self._deletions.request(connection, project_id, "project")
        for id in current.ids - before.ids:
            self._deletions.repeat(id)

    def _read(self, connection: sa.Connection, project_id: int) -> Erasures:
        rows = connection.execute(_LISTING, {"project": project_id}).all()
        ids = frozenset(row.id for row in rows if row.kind in get_args(ErasureKind))
        expired_before = max((int(row.cutoff) for row in rows if row.cutoff), default=0)
        is_deleted = any(row.deleted_at for row in rows)
        known = self._latest.get(project_id, Erasures())
        if (ids, is_deleted) == (known.ids, known.project_is_deleted):
            return replace(known, expired_before=expired_before)
        if not known.ids <= ids:  # some have expired
            known = Erasures()
        received_until = dict(known.received_until)
        for id in sorted(ids - known.ids):
            if plan := connection.scalar(sa.select(deletions.c.plan).where(deletions.c.id == id)):
                tombstone = Tombstone.decode(plan)
                received_until |= dict.fromkeys(tombstone.uuids, tombstone.received_until)
        self._latest[project_id] = erasures = Erasures(ids, is_deleted, received_until, expired_before)
        return erasures


_IS_ITS_PLAN = sa.and_(deletions.c.project_id == projects.c.id, deletions.c.plan.is_not(None))
_CUTOFF = sa.case((deletions.c.kind == "retention", deletions.c.plan)).label("cutoff")
_LISTING = (
    sa.select(projects.c.deleted_at, deletions.c.id, deletions.c.kind, _CUTOFF)
    .select_from(projects.outerjoin(deletions, _IS_ITS_PLAN))
    .where(projects.c.id == sa.bindparam("project"))
)
