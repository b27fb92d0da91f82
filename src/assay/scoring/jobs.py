"""Which targets are queued, and how long scoring waits at most."""

from collections.abc import Collection
from datetime import datetime

import sqlalchemy as sa

from assay.evaluations.evaluation import Evaluation
from assay.scoring.score_job import SCORE
from assay.store.jobs import JobQueue
from assay.store.tables.queues import jobs
from assay.times import MINUTE, SECOND, from_micros, now_micros

LONGEST_RETRY = MINUTE
"""Scoring looks again at least this often, so that a longer wait gives away a wrong clock."""
CLOCK_SLACK = MINUTE
"""By how much the clocks of nodes may differ before a time ahead of ours counts as wrong."""


def retry_delay(seconds: float) -> int:
    """In microseconds. An evaluator that needs longer says so again when it is asked."""
    return min(int(seconds * SECOND), LONGEST_RETRY)


def retry_time(seconds: float) -> datetime:
    return from_micros(now_micros() + retry_delay(seconds))


def queued_among(queue: JobQueue, evaluation: Evaluation, target_ids: Collection[str]) -> set[str]:
    """The targets that have a job.

    A job is written before its event, and deleted after its result is written. So ask after reading the
    events and before reading the results: a selected target that is in neither place has lost its job.
    """
    return {id for _, id in queue.waiting(SCORE, [evaluation.id], list(target_ids))}


def count_queued(queue: JobQueue, evaluation: Evaluation, start: int, end: int | None) -> int:
    """The jobs whose `ScoreJob.timestamp` is from `start` and before `end`."""
    database = queue.database
    if database.is_sqlite:
        field = sa.func.json_extract(sa.cast(jobs.c.payload, sa.Text), "$[1]")
    else:
        field = sa.func.json_extract_path_text(
            sa.cast(sa.func.convert_from(jobs.c.payload, "UTF8"), sa.JSON), "1"
        )
    timestamp = sa.cast(field, sa.BigInteger)
    in_period = timestamp >= start if end is None else timestamp.between(start, end - 1)
    is_ours = sa.and_(jobs.c.kind == SCORE, jobs.c.subject == evaluation.id)
    # Other kinds have other payloads, and only a CASE makes sure that those are not parsed.
    counted = sa.select(sa.func.count()).where(is_ours, sa.case((is_ours, in_period), else_=sa.false()))
    return int(database.all(counted)[0][0])
