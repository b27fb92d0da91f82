"""A durable job queue. A job runs at least once: it is leased, and comes back if the lease runs out."""

import hashlib
import secrets
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from operator import itemgetter
from typing import Any

import sqlalchemy as sa

from assay.store.database import Database
from assay.store.new_job import NewJob
from assay.store.tables.queues import jobs
from assay.times import SECOND, now_micros

LEASE = 30 * SECOND
_LONGEST_INDEXED_KEY = 400
_KEYS_AT_ONCE = 10_000
_WHOLE_KEY = sa.func.coalesce(jobs.c.long_key, jobs.c.key)
_REOPENED = 0
"""As the attempts of a leased job, which has at least one otherwise: it starts over."""
_REOPENED_DELAY = 2 * SECOND
"""For whoever added it again to store what it is about."""
_ONE_ATTEMPT_LESS = sa.case((jobs.c.attempts > 0, jobs.c.attempts - 1), else_=0)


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
        self.database = database
        self._node = secrets.token_hex(6)

    def add(self, new: Sequence[NewJob], within: sa.Connection | None = None) -> None:
        if not new:
            return None
        if within is None:
            with self.database.write() as connection:
                return self.add(new, connection)
        insert = self.database.upsert(jobs).values(attempts=0)
        if plain := self._rows(job for job in new if not job.reopens):
            within.execute(insert.on_conflict_do_nothing(), plain)
        if reopening := self._rows(job for job in new if job.reopens):
            reopen = insert.on_conflict_do_update(
                index_elements=["kind", "subject", "key"],
                set_={"attempts": _REOPENED},
                where=jobs.c.lease.is_not(None),
            )
            within.execute(reopen, reopening)
        return None

    def _rows(self, new: Iterable[NewJob]) -> list[dict[str, Any]]:
        """Of several jobs that are the same, the first."""
        first: dict[tuple[str, str, str], NewJob] = {}
        for job in new:
            first.setdefault((job.kind, job.subject, job.key), job)
        rows = [_row(job) for job in first.values()]
        if not self.database.is_sqlite:  # two nodes that add the same jobs in opposite orders would deadlock
            rows.sort(key=itemgetter("kind", "subject", "key"))
        return rows

    def claim(self, kind: str, subject: str | None, limit: int, *, due_by: int | None = None) -> list[Job]:
        """Lease the jobs that have been due longest. `due_by` also takes those that are not due yet."""
        now = now_micros()
        due = sa.select(jobs.c.id).where(
            jobs.c.kind == kind,
            sa.true() if subject is None else jobs.c.subject == subject,
            jobs.c.run_at <= (due_by or now),
            sa.or_(jobs.c.lease.is_(None), jobs.c.run_at <= now),
        )
        if self.database.first(due.limit(1)) is None:
            return []
        chosen = due.order_by(jobs.c.run_at).limit(limit).with_for_update(skip_locked=True)
        lease = f"{self._node}{secrets.token_hex(6)}@{now}"
        with self.database.write() as connection:
            rows = connection.execute(
                jobs.update()
                .where(jobs.c.id.in_(connection.scalars(chosen).all()))
                .values(run_at=now + LEASE, lease=lease, attempts=jobs.c.attempts + 1)
                .returning(*(_WHOLE_KEY if name == "key" else jobs.c[name] for name in Job.__slots__))
            )
            return [Job(*row) for row in rows]

    def waiting(self, kind: str, subjects: Sequence[str], keys: Sequence[str]) -> Iterator[tuple[str, str]]:
        """The subject and key of each job that is in the queue."""
        query = sa.select(jobs.c.subject, _WHOLE_KEY).where(jobs.c.kind == kind, jobs.c.subject.in_(subjects))
        if not keys or self.database.first(query.limit(1)) is None:
            return
        for start in range(0, len(keys), _KEYS_AT_ONCE):
            indexed = [_indexed(key) for key in keys[start : start + _KEYS_AT_ONCE]]
            yield from (
                (subject, key) for subject, key in self.database.all(query.where(jobs.c.key.in_(indexed)))
            )

    def keys(self, kind: str, subject: str) -> set[str]:
        """Of all its jobs. They come as one value, which is several times quicker than as rows."""
        gather = sa.func.json_group_array if self.database.is_sqlite else sa.func.json_agg
        query = sa.select(gather(_WHOLE_KEY, type_=sa.JSON)).where(
            jobs.c.kind == kind, jobs.c.subject == subject
        )
        return set(self.database.all(query)[0][0] or ())

    def held_since(self, kind: str, subject: str) -> int | None:
        """When the oldest of its current leases began. Renewing one does not change that."""
        leases = sa.select(jobs.c.lease).where(
            jobs.c.kind == kind, jobs.c.subject == subject, jobs.c.lease.is_not(None)
        )
        starts = (int(lease.partition("@")[2] or 0) for (lease,) in self.database.all(leases.distinct()))
        return min(starts, default=None)

    def ids_still_held(self, held: Sequence[Job]) -> set[int]:
        return (
            {id for (id,) in self.database.all(sa.select(jobs.c.id).where(_still_held(held)))}
            if held
            else set()
        )

    def renew(self, held: Iterable[Job]) -> None:
        self.database.change(jobs.update().where(_still_held(held)).values(run_at=now_micros() + LEASE))

    def finish(self, held: Iterable[Job]) -> None:
        ours = _still_held(held)
        with self.database.write() as connection:
            connection.execute(jobs.delete().where(ours, jobs.c.attempts != _REOPENED))
            connection.execute(
                jobs.update().where(ours).values(run_at=now_micros() + _REOPENED_DELAY, lease=None)
            )

    def postpone(self, delays: Sequence[tuple[Job, int]], *, count_attempt: bool = True) -> None:
        """Give jobs back, each to run after its delay in microseconds."""
        attempts = jobs.c.attempts if count_attempt else _ONE_ATTEMPT_LESS
        statement = (
            jobs.update()
            .where(jobs.c.id == sa.bindparam("job"), jobs.c.lease == sa.bindparam("held"))
            .values(run_at=sa.bindparam("at"), lease=None, attempts=attempts)
        )
        now = now_micros()
        with self.database.write() as connection:
            connection.execute(
                statement, [{"job": job.id, "held": job.lease, "at": now + delay} for job, delay in delays]
            )

    def bring_forward(self, kind: str, subjects: Iterable[str], run_at: int) -> None:
        """Make the jobs that were added for exactly `run_at` due now."""
        waiting = sa.and_(jobs.c.kind == kind, jobs.c.subject.in_(list(subjects)), jobs.c.run_at == run_at)
        self.database.change(jobs.update().where(waiting, jobs.c.lease.is_(None)).values(run_at=now_micros()))

    def give_back(self) -> None:
        """At shutdown: what this node still holds is due at once, and the attempt does not count."""
        ours = jobs.update().where(jobs.c.lease.startswith(self._node))
        self.database.change(ours.values(run_at=now_micros(), lease=None, attempts=_ONE_ATTEMPT_LESS))

    def end_leases(self) -> None:
        """For a lone node at start: whoever held them is gone."""
        self.database.change(
            jobs.update().where(jobs.c.lease.is_not(None)).values(run_at=now_micros(), lease=None)
        )


def _row(job: NewJob) -> dict[str, Any]:
    key = _indexed(job.key)
    return {
        "kind": job.kind,
        "subject": job.subject,
        "key": key,
        "long_key": None if key == job.key else job.key,
        "project_id": job.project_id,
        "payload": job.payload,
        "run_at": job.run_at,
    }


def _indexed(key: str) -> str:
    return hashlib.sha256(key.encode()).hexdigest() if len(key) > _LONGEST_INDEXED_KEY else key


def _still_held(held: Iterable[Job]) -> sa.ColumnElement[bool]:
    """A node that overran its lease must not touch a job that another has claimed since."""
    leases = {job.id: job.lease for job in held}
    return sa.and_(jobs.c.id.in_(leases), jobs.c.lease.in_(set(leases.values())))
