"""A queued target."""

import msgspec

from assay.evaluations.conditions import Choice
from assay.evaluations.evaluation import Evaluation
from assay.evaluations.settling import TargetKind
from assay.events.event import Event
from assay.store.jobs import NewJob
from assay.times import SECOND

SCORE = "score"
"""The kind of job. Its subject is the evaluation, and its key the target's id."""


class Work(msgspec.Struct, array_like=True):
    kind: TargetKind
    timestamp: int
    """Of the generation that set it off."""
    received_at: int
    sampling_rate: float
    waits_for_gate: bool


def job_for(
    evaluation: Evaluation, target_id: str, generation: Event, choice: Choice, held_until: int
) -> NewJob:
    """A generation's job is held until its event is stored. A trace or session has its time to settle."""
    settling = evaluation.target_config.least_seconds * SECOND
    run_at = generation.received_at + settling if settling else held_until
    work = Work(
        evaluation.target, generation.timestamp, generation.received_at, choice.sampling_rate, choice.waits
    )
    return NewJob(SCORE, evaluation.id, target_id, evaluation.project_id, msgspec.json.encode(work), run_at)


read_work = msgspec.json.Decoder(Work).decode
