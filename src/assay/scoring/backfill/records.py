"""A backfill, and its row in the database."""

import uuid
from datetime import datetime
from typing import Any, Literal

import sqlalchemy as sa
from pydantic import Field

from assay.errors import InvalidInput
from assay.evaluations.conditions import AS_STORED, Condition
from assay.evaluations.evaluation import Evaluation
from assay.evaluations.kinds import TargetKind
from assay.model import Model
from assay.results.rows import CurrentResult
from assay.scoring.history import Cursor
from assay.store.jobs import Job
from assay.store.new_job import NewJob
from assay.store.store import Store
from assay.store.tables.backfills import backfills
from assay.store.tables.evaluations import evaluations
from assay.times import now, now_micros, to_micros

BACKFILL = "backfill"
"""The kind of job. Its subject is the evaluation, and its key the backfill.

Its payload is the id of the newest request that was in the inbox when the backfill began.
"""

Status = Literal["running", "completed", "cancelled", "failed"]


class Plan(Model):
    window_start: datetime
    window_end: datetime
    """Not included."""
    conditions: list[Condition]
    rerun_existing: bool

    def passes_over(self, current: CurrentResult | None) -> bool:
        """A skip is tried again, and so is a hand-picked run, which only then counts in rates."""
        return bool(current and current.counted and current.state == "scored" and not self.rerun_existing)


class Backfill(Plan):
    id: str
    evaluation_id: str
    status: Status
    status_detail: str | None = None
    """What it is waiting for, or why it ended early."""
    target: TargetKind
    total_count: int
    """Targets to score, as estimated at the start. Exact once it has completed."""
    dispatched_count: int = 0
    """Targets that it has scored."""
    skipped_count: int = 0
    """Targets that it passed over because they were scored already."""
    created_by: str
    created_at: datetime
    finished_at: datetime | None = None
    cursor: tuple[int, str] = Field(exclude=True)


class Backfills:
    def __init__(self, store: Store) -> None:
        self._database, self._inbox, self.jobs = store.database, store.inbox, store.jobs

    def of(self, evaluation_id: str) -> list[Backfill]:
        """Newest first."""
        query = backfills.select().where(backfills.c.evaluation_id == evaluation_id)
        return [_read(row) for row in self._database.all(query.order_by(backfills.c.created_at.desc()))]

    def get(self, id: str) -> Backfill:
        return _read(self._database.all(backfills.select().where(backfills.c.id == id))[0])

    def unstored_events(self, job: Job) -> int:
        """Of those that were accepted before the job's backfill began."""
        return self._inbox.waiting_up_to(job.project_id, int(job.payload or 0))

    def start(self, evaluation: Evaluation, plan: Plan, total: int, author: str) -> Backfill:
        backfill = Backfill(
            **dict(plan),
            id=str(uuid.uuid4()),
            evaluation_id=evaluation.id,
            status="running",
            target=evaluation.target,
            total_count=total,
            created_by=author,
            created_at=now(),
            cursor=Cursor(to_micros(plan.window_end)),
        )
        running = backfills.select().where(
            backfills.c.evaluation_id == evaluation.id, backfills.c.status == "running"
        )
        accepted_so_far = b"%d" % self._inbox.newest_id()
        with self._database.write() as connection:
            connection.execute(
                evaluations.select().where(evaluations.c.id == evaluation.id).with_for_update()
            )
            if other := connection.execute(running).first():
                raise InvalidInput(f"Backfill {other.id} is still running. Wait for it, or cancel it.")
            connection.execute(backfills.insert().values(cursor=backfill.cursor, **backfill.model_dump()))
            job = NewJob(
                BACKFILL, evaluation.id, backfill.id, evaluation.project_id, accepted_so_far, now_micros()
            )
            self.jobs.add([job], connection)
        return backfill

    def advance(self, id: str, cursor: Cursor, scored: int, passed_over: int) -> None:
        self._update(
            id,
            cursor=tuple(cursor),
            skipped_count=backfills.c.skipped_count + passed_over,
            **_progress(scored),
        )

    def add_scored(self, id: str, scored: int) -> None:
        self._update(id, **_progress(scored))

    def correct_count(self, id: str, scored: int) -> None:
        too_low = backfills.update().where(backfills.c.id == id, backfills.c.dispatched_count < scored)
        self._database.change(too_low.values(dispatched_count=scored))

    def note(self, id: str, detail: str) -> None:
        self._update(id, status_detail=detail)

    def end(self, id: str, status: Status, detail: str | None = None, **counts: int) -> None:
        self._update(id, status=status, status_detail=detail, finished_at=now(), **counts)

    def _update(self, id: str, **values: Any) -> None:
        running = backfills.update().where(backfills.c.id == id, backfills.c.status == "running")
        self._database.change(running.values(values))


def _read(row: sa.Row[*tuple[Any, ...]]) -> Backfill:
    return Backfill.model_validate(dict(row._mapping), context=AS_STORED)


def _progress(scored: int) -> dict[str, Any]:
    """The total was estimated without the events that were not stored yet, so it may have to grow."""
    done, total = backfills.c.dispatched_count + scored, backfills.c.total_count
    return {
        "dispatched_count": done,
        "total_count": sa.case((done > total, done), else_=total),
        "status_detail": None,
    }
