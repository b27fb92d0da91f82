"""The record of each deletion, from which any node finishes it after a crash."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

import sqlalchemy as sa

from assay.model import Model
from assay.store.database import Database
from assay.store.jobs import JobQueue
from assay.store.new_job import NewJob
from assay.store.tables.deletions import deletions
from assay.times import now, now_micros

DELETE = "delete"
"""The kind of job. Its key is the deletion's id."""

ErasureKind = Literal["user", "trace"]
DeletionKind = ErasureKind | Literal["retention", "project", "lost_events"]


class Erased(Model):
    events: int
    """Stored, or still waiting to be."""
    results: int
    """With those of every trace and session that holds one of the events. Their history goes too."""
    queued: int
    """Runs that were called off."""
    labels: int
    reports: int | None = None
    """Saved reports that lost quotations. A dry run does not count them."""


@dataclass(frozen=True)
class Deletion:
    id: int
    project_id: int
    kind: DeletionKind
    sealed_subject: str | None
    """The id of the user or trace, until `plan` has made it needless."""
    plan: bytes | None
    """What goes. Nothing is deleted before this is saved, and it never changes afterwards."""
    counts: Erased | None
    finished_at: datetime | None


class Deletions:
    def __init__(self, database: Database, jobs: JobQueue) -> None:
        self._database, self._jobs = database, jobs

    def request(
        self,
        connection: sa.Connection,
        project_id: int,
        kind: DeletionKind,
        *,
        sealed_subject: str | None = None,
        plan: bytes | None = None,
        delay: int = 0,
    ) -> int:
        """Record a deletion together with the job that carries it out, and return its id."""
        row = deletions.insert().values(
            project_id=project_id, kind=kind, sealed_subject=sealed_subject, plan=plan
        )
        id: int = connection.execute(row.returning(deletions.c.id)).scalar_one()
        self._jobs.add([NewJob(DELETE, kind, str(id), project_id, b"", now_micros() + delay)], connection)
        return id

    def repeat(self, id: int) -> None:
        """Carry out a deletion's plan once more, for what may have been written behind its back."""
        if done := self.get(id):
            with self._database.write() as connection:
                self.request(connection, done.project_id, done.kind, plan=done.plan)

    def get(self, id: int) -> Deletion | None:
        row = self._database.first(deletions.select().where(deletions.c.id == id))
        if row is None:
            return None
        counts = Erased(**row.counts) if row.counts else None
        return Deletion(id, row.project_id, row.kind, row.sealed_subject, row.plan, counts, row.finished_at)

    def is_finished(self, id: int) -> bool:
        return not self._exists(deletions.c.id == id, deletions.c.finished_at.is_(None))

    def is_requested(self, project_id: int, kind: DeletionKind) -> bool:
        return self._exists(_unfinished_in(project_id), deletions.c.kind == kind)

    def is_under_way(self, project_id: int) -> bool:
        """Whether the project may hold rows that are to go, or only some of those that belong together."""
        return self._exists(_unfinished_in(project_id), deletions.c.plan.is_not(None))

    def save_plan(self, id: int, plan: bytes) -> None:
        unplanned = deletions.update().where(deletions.c.id == id, deletions.c.plan.is_(None))
        self._database.change(unplanned.values(plan=plan, sealed_subject=None))

    def save_counts(self, id: int, counts: Erased) -> None:
        self._update(id, counts=counts.model_dump())

    def finish(self, id: int) -> None:
        self._update(id, finished_at=now(), sealed_subject=None)

    def forget_finished_before(self, instant: datetime) -> None:
        old = deletions.c.finished_at < instant
        if self._exists(old):
            self._database.change(deletions.delete().where(old))

    def _exists(self, *conditions: sa.ColumnElement[bool]) -> bool:
        return self._database.first(sa.select(deletions.c.id).where(*conditions).limit(1)) is not None

    def _update(self, id: int, **values: Any) -> None:
        self._database.change(deletions.update().where(deletions.c.id == id).values(values))


def _unfinished_in(project_id: int) -> sa.ColumnElement[bool]:
    return sa.and_(deletions.c.project_id == project_id, deletions.c.finished_at.is_(None))
