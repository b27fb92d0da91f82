"""The job that stands for a queued target."""

import msgspec

from assay.evaluations.conditions import Choice
from assay.evaluations.evaluation import Evaluation
from assay.evaluations.kinds import TargetKind
from assay.events.event import Event
from assay.store.new_job import NewJob
from assay.times import SECOND, to_micros

SCORE = "score"
"""The kind of job. Its subject is the evaluation, and its key the target's id."""


class ScoreJob(msgspec.Struct, array_like=True):
    kind: TargetKind
    timestamp: int
    """Of the event that set it off."""
    received_at: int
    sampling_rate: float
    waits_for_gate: bool
    """Or for conditions that do not compile to be mended."""
    edition: int = 0
    """The evaluation's `updated_at` when it selected the target."""


def job_for(
    evaluation: Evaluation, target_id: str, trigger: Event, choice: Choice, held_until: int
) -> NewJob:
    """A generation's job is held until its event is stored. A trace or session has its time to settle."""
    settling = evaluation.target_config.least_seconds * SECOND
    run_at = trigger.received_at + settling if settling else held_until
    payload = ScoreJob(
        evaluation.target,
        trigger.timestamp,
        trigger.received_at,
        choice.sampling_rate,
        choice.waits,
        edition_of(evaluation),
    )
    # A trace or session that gains a generation while it is being graded needs another look.
    return NewJob(
        SCORE,
        evaluation.id,
        target_id,
        evaluation.project_id,
        msgspec.json.encode(payload),
        run_at,
        reopens=settling > 0,
    )


read_score_job = msgspec.json.Decoder(ScoreJob).decode


def edition_of(evaluation: Evaluation) -> int:
    return to_micros(evaluation.updated_at)
