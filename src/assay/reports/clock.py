"""Undoes what a wrong clock leaves behind. An instant that was saved a year ahead would silence a year."""

from datetime import datetime, timedelta

import sqlalchemy as sa

from assay.reports.messages import DELIVER, LONGEST_RETRY_SECONDS, WRITE
from assay.scoring.notices import NOTICE
from assay.store.database import Database
from assay.store.jobs import LEASE
from assay.store.tables.queues import jobs
from assay.times import SECOND, to_micros

CLOCK_SKEW = timedelta(minutes=5)
"""Nodes' clocks may differ by this much without either counting as wrong."""


def is_ahead(instant: datetime | None, at: datetime) -> bool:
    """For what is saved only once it has happened: whether a clock that was ahead wrote it."""
    return instant is not None and instant > at + CLOCK_SKEW


def recall_jobs(database: Database, at: datetime) -> None:
    """Bring back the jobs of messages that are due later than any retry would be."""
    soon = to_micros(at + CLOCK_SKEW)
    is_retried_delivery = sa.and_(jobs.c.kind == DELIVER, jobs.c.attempts > 0)
    too_late = sa.and_(
        jobs.c.kind.in_([WRITE, NOTICE, DELIVER]),
        jobs.c.run_at > soon,
        sa.or_(~is_retried_delivery, jobs.c.run_at > soon + LONGEST_RETRY_SECONDS * SECOND),
    )
    if database.first(sa.select(jobs.c.id).where(too_late).limit(1)):
        # A node that is running one gets the time to renew its lease.
        due = sa.case((jobs.c.lease.is_(None), to_micros(at)), else_=to_micros(at) + LEASE)
        database.change(jobs.update().where(too_late).values(run_at=due))
