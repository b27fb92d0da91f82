"""A queued target."""

from collections.abc import Collection
from datetime import datetime

import msgspec
import sqlalchemy as sa

from assay.evaluations.conditions import Choice
from assay.evaluations.evaluation import Evaluation
from assay.evaluations.kinds import TargetKind
from assay.events.event import Event
from assay.store.jobs import JobQueue, NewJob
from assay.store.tables.queues import jobs
from assay.times import MINUTE, SECOND, from_micros, now_micros, to_micros

SCORE = "score"
"""The kind of job. Its subject is the evaluation, and its key the target's id."""
LONGEST_RETRY = MINUTE
"""Scoring looks again at least this often, so that a longer wait gives away a wrong clock."""
CLOCK_SLACK = MINUTE
"""By how much the clocks of nodes may differ before a time ahead of ours counts as wrong."""


class Work(msgspec.Struct, array_like=True):
    kind: TargetKind
    timestamp: int
    """Of the generation that set it off."""
    received_at: int
    sampling_rate: float
    waits_for_gate: bool
    """Or for conditions that do not compile to be mended."""
    edition: int = 0
    """The evaluation's `updated_at` when it selected the target."""


def job_for(
    evaluation: Evaluation, target_id: str, generation: Event, choice: Choice, held_until: int
) -> NewJob:
    """A generation's job is held until its event is stored. A trace or session has its time to settle."""
    settling = evaluation.target_config.least_seconds * SECOND
    run_at = generation.received_at + settling if settling else held_until
    work = Work(
        evaluation.target,
        generation.timestamp,
        generation.received_at,
        choice.sampling_rate,
        choice.waits,
        edition_of(evaluation),
    )
    payload = msgspec.json.encode(work)
    # A trace or session that gains a generation while it is being graded needs another look.
    return NewJob(
        SCORE, evaluation.id, target_id, evaluation.project_id, payload, run_at, reopens=settling > 0
    )


read_work = msgspec.json.Decoder(Work).decode


def edition_of(evaluation: Evaluation) -> int:
    return to_micros(evaluation.updated_at)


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
    """The jobs whose `Work.timestamp` is from `start` and before `end`."""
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
