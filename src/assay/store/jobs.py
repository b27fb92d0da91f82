"""A durable job queue. A job runs at least once: it is leased, and comes back if the lease runs out."""

import hashlib
import secrets
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from operator import itemgetter
from typing import Any

import sqlalchemy as sa

from assay.store.database import Database
from assay.store.tables.queues import jobs
from assay.times import SECOND, now_micros

LEASE = 30 * SECOND
_LONGEST_INDEXED_KEY = 400
_KEYS_AT_ONCE = 10_000
_WHOLE_KEY = sa.func.coalesce(jobs.c.long_key, jobs.c.key)


@dataclass(frozen=True, slots=True)
class NewJob:
    kind: str
    subject: str
    """What the job belongs to, such as an evaluation. Jobs are claimed by kind and subject."""
    key: str
    """Adding a job whose kind, subject and key are waiting already does nothing."""
    project_id: int
    payload: bytes
    run_at: int


@dataclass(frozen=True, slots=True)
class Job:
    id: int
    subject: str
    key: str
    project_id: int
    payload: bytes
    attempts: int
    """How often it was claimed, this time included."""
    lease: str


class JobQueue:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._node = secrets.token_hex(6)

    def add(self, new: Sequence[NewJob], within: sa.Connection | None = None) -> None:
        if within is None:
            with self._database.write() as connection:
                return self.add(new, connection)
        rows = [_row(job) for job in new]
        if not self._database.is_sqlite:  # two nodes that add the same jobs in opposite orders would deadlock
            rows.sort(key=itemgetter("kind", "subject", "key"))
        within.execute(self._database.upsert(jobs).values(attempts=0).on_conflict_do_nothing(), rows)
        return None

    def claim(self, kind: str, subject: str | None, limit: int, *, due_by: int | None = None) -> list[Job]:
        """Lease the jobs that have been due longest. `due_by` also takes those that are not due yet."""
        now = now_micros()
        due = sa.select(jobs.c.id).where(
            jobs.c.kind == kind,
            sa.true() if subject is None else jobs.c.subject == subject,
            jobs.c.run_at <= (due_by or now),
            sa.or_(jobs.c.lease.is_(None), jobs.c.run_at <= now),
        )
        if self._database.first(due.limit(1)) is None:
            return []
        chosen = due.order_by(jobs.c.run_at).limit(limit).with_for_update(skip_locked=True)
        lease = self._node + secrets.token_hex(6)
        with self._database.write() as connection:
            rows = connection.execute(
                jobs.update()
                .where(jobs.c.id.in_(connection.scalars(chosen).all()))
                .values(run_at=now + LEASE, lease=lease, attempts=jobs.c.attempts + 1)
                .returning(*(_WHOLE_KEY if name == "key" else jobs.c[name] for name in Job.__slots__))
            )
            return [Job(*row) for row in rows]

    def waiting(self, kind: str, subjects: Sequence[str], keys: Sequence[str]) -> Iterator[tuple[str, str]]:
        """The subject and key of each job that is in the queue."""
        query = sa.select(jobs.c.subject, jobs.c.key).where(jobs.c.kind == kind, jobs.c.subject.in_(subjects))
        for start in range(0, len(keys), _KEYS_AT_ONCE):
            some = query.where(jobs.c.key.in_(keys[start : start + _KEYS_AT_ONCE]))
            yield from ((subject, key) for subject, key in self._database.all(some))

    def ids_still_held(self, held: Sequence[Job]) -> set[int]:
        return (
            {id for (id,) in self._database.all(sa.select(jobs.c.id).where(_still_held(held)))}
            if held
            else set()
        )

    def renew(self, held: Iterable[Job]) -> None:
        self._database.change(jobs.update().where(_still_held(held)).values(run_at=now_micros() + LEASE))

    def finish(self, held: Iterable[Job]) -> None:
        self._database.change(jobs.delete().where(_still_held(held)))

    def postpone(self, delays: Sequence[tuple[Job, int]], *, count_attempt: bool = True) -> None:
        """Give jobs back, each to run after its delay in microseconds."""
        statement = (
            jobs.update()
            .where(jobs.c.id == sa.bindparam("job"), jobs.c.lease == sa.bindparam("held"))
            .values(run_at=sa.bindparam("at"), lease=None, attempts=jobs.c.attempts - int(not count_attempt))
        )
        now = now_micros()
        with self._database.write() as connection:
            connection.execute(
                statement, [{"job": job.id, "held": job.lease, "at": now + delay} for job, delay in delays]
            )

    def bring_forward(self, kind: str, subjects: Iterable[str], run_at: int) -> None:
        """Make the jobs that were added for exactly `run_at` due now."""
        waiting = sa.and_(jobs.c.kind == kind, jobs.c.subject.in_(list(subjects)), jobs.c.run_at == run_at)
        self._database.change(
            jobs.update().where(waiting, jobs.c.lease.is_(None)).values(run_at=now_micros())
        )

    def give_back(self) -> None:
        """At shutdown: what this node still holds is due at once, and the attempt does not count."""
        ours = jobs.update().where(jobs.c.lease.startswith(self._node))
        self._database.change(ours.values(run_at=now_micros(), lease=None, attempts=jobs.c.attempts - 1))

    def end_leases(self) -> None:
        """For a lone node at start: whoever held them is gone."""
        self._database.change(
            jobs.update().where(jobs.c.lease.is_not(None)).values(run_at=now_micros(), lease=None)
        )


def _row(job: NewJob) -> dict[str, Any]:
    row = {name: getattr(job, name) for name in NewJob.__slots__} | {"long_key": None}
    if len(job.key) > _LONGEST_INDEXED_KEY:
        row |= {"key": hashlib.sha256(job.key.encode()).hexdigest(), "long_key": job.key}
    return row


def _still_held(held: Iterable[Job]) -> sa.ColumnElement[bool]:
    """A node that overran its lease must not touch a job that another has claimed since."""
    leases = {job.id: job.lease for job in held}
    return sa.and_(jobs.c.id.in_(leases), jobs.c.lease.in_(set(leases.values())))
