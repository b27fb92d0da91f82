"""Frees scoring that was put off while the clock was fast.

Every kind of wait has a longest length. Whatever lies further ahead was dated by a clock that has been set
back since, and its wait starts again.
"""

import sqlalchemy as sa

from assay.evaluations.repository import Evaluations
from assay.scoring.backfill.records import BACKFILL
from assay.scoring.jobs import CLOCK_SLACK, LONGEST_RETRY
from assay.scoring.score_job import SCORE
from assay.store.database import Database
from assay.store.jobs import LEASE
from assay.store.tables.evaluations import evaluations as evaluations_table
from assay.store.tables.queues import jobs
from assay.times import SECOND, from_micros, now_micros


class ClockRepair:
    def __init__(self, database: Database, evaluations: Evaluations) -> None:
        self._database, self._evaluations = database, evaluations

    def run(self) -> None:
        now = now_micros()
        # Whoever holds such a lease may be alive, so it gets the usual time to renew.
        self._move_jobs(jobs.c.lease.is_not(None), now + LEASE, to=now + LEASE)
        waiting = jobs.c.lease.is_(None)
        far_ahead = sa.select(jobs.c.kind, jobs.c.subject, jobs.c.project_id).where(
            waiting, jobs.c.kind.in_([SCORE, BACKFILL]), jobs.c.run_at > now + LONGEST_RETRY + CLOCK_SLACK
        )
        for kind, subject, project_id in self._database.all(far_ahead.distinct()):
            its_jobs = sa.and_(waiting, jobs.c.kind == kind, jobs.c.subject == subject)
            if kind == SCORE:
                evaluation = self._evaluations.get(project_id, subject, deleted=True)
                settling = evaluation.target_config.least_seconds * SECOND
                self._move_jobs(its_jobs, now + max(settling, LONGEST_RETRY), to=now + settling)
            else:
                self._move_jobs(its_jobs, now + LONGEST_RETRY, to=now)
        paused_too_long = evaluations_table.c.retry_at > from_micros(now + LONGEST_RETRY + CLOCK_SLACK)
        self._change(evaluations_table, paused_too_long, retry_at=from_micros(now))

    def _move_jobs(self, which: sa.ColumnElement[bool], latest: int, *, to: int) -> None:
        self._change(jobs, which & (jobs.c.run_at > latest + CLOCK_SLACK), run_at=to)

    def _change(self, table: sa.Table, which: sa.ColumnElement[bool], **values: object) -> None:
        # There is nearly never such a row, and looking does not take the write lock.
        if self._database.first(sa.select(1).select_from(table).where(which).limit(1)):
            self._database.change(table.update().where(which).values(values))
