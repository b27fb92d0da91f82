"""Running an evaluator on demand: a saved one on one target, or an unsaved one on samples."""

from collections.abc import Sequence
from typing import Any, Literal

from pydantic import AliasChoices, Field

from assay.errors import InvalidInput, NotFound
from assay.evaluations.definition import EvaluatorSpec
from assay.evaluations.evaluation import Evaluation
from assay.evaluations.evaluator_types import EvaluationType
from assay.evaluations.kinds import TriggerEvent, single_kind_of
from assay.evaluations.outputs import OutputType
from assay.events.event import GENERATION
from assay.model import Model
from assay.operations.context import Context
from assay.operations.operation import operation
from assay.operations.samples import MAX_SAMPLES, Sample, Sampling, Trial, canonical_id, pick
from assay.results.reading import Graded
from assay.scoring.stored_targets import StoredTarget
from assay.times import now_micros


class RunEvaluation(Model):
    evaluation_id: str = Field(validation_alias=AliasChoices("evaluationId", "evaluation_id", "id"))
    target_event_id: str
    """The generation's uuid. For an evaluation of traces or sessions, the one that it is in is graded."""
    timestamp: str | None = None
    """Not needed: the uuid alone finds the generation."""
    event: TriggerEvent = GENERATION
    distinct_id: str | None = None
    """Not needed."""


class Named(Model):
    id: str
    name: str


class ManualRun(Model):
    workflow_id: str
    status: Literal["started"] = "started"
    """PostHog's word. The run has finished, and `result` holds it."""
    evaluation: Named
    target_event_id: str
    result: Graded
    version: int
    counted: bool
    """Whether rates count this target, which they do only if live scoring or a backfill selected it."""
    url: str


@operation("POST evaluation_runs/", scope="evaluation:write", tool="llma-evaluation-run", status=202)
def run_evaluation(context: Context, request: RunEvaluation) -> ManualRun:
    """Score one generation now and return the verdict, whether or not the evaluation is enabled or matches.

    The result is stored and replaces the generation's earlier one, except that a skip never replaces a
    verdict. Rates count it only if live scoring or a backfill selected the generation.
    """
    evaluation = context.evaluation(request.evaluation_id)
    found = find_target(context, evaluation, request.target_event_id)
    outcome, counted = context.services.scoring.on_demand.manual_run(context.project, evaluation, found)
    trace_id = found.decoded().event.trace_id
    return ManualRun(
        workflow_id=f"llma-eval-{evaluation.id}-{found.id}-manual-{now_micros() // 1000}",
        evaluation=Named(id=evaluation.id, name=evaluation.name),
        target_event_id=request.target_event_id,
        result=Graded.of(outcome, evaluation.output_config),
        version=evaluation.version,
        counted=counted,
        url=context.links.target(evaluation.target, found.id, trace_id),
    )


def find_event(context: Context, names: Sequence[str], id: str, attr: str) -> StoredTarget:
    """`names` are those of events that can be a target by themselves."""
    context.catch_up()
    for kind in map(single_kind_of, names):
        uuid = canonical_id(kind.name, id)
        if uuid and (found := context.services.scoring.targets.one(context.project.id, kind.name, uuid)):
            return found
    raise NotFound(f"This project has no {' or '.join(names)} event with the uuid {id[:40]!r}.", attr=attr)


def find_target(context: Context, evaluation: Evaluation, target_event_id: str) -> StoredTarget:
    """The event itself, or the trace or session that it is in."""
    kind = evaluation.kind
    single = find_event(context, [kind.trigger], target_event_id, "target_event_id")
    if not kind.is_group:
        return single
    if not (id := kind.id_of(single.decoded().event)):
        raise InvalidInput(
            f"This evaluation grades a {kind.name}, and the {kind.trigger_noun} has no `$ai_{kind.column}`."
        )
    group = context.services.scoring.targets.one(context.project.id, kind.name, id, [single.timestamp])
    if group is None:
        raise NotFound(f"The {kind.name} has just been deleted.", attr="target_event_id")
    return group


class TestHog(Sampling):
    source: str
    """Hog code that returns the verdict. What it prints becomes the reasoning."""
    allows_na: bool = False
    """Null means N/A."""
    output_type: Literal["boolean", "numeric", "categorical"] = "boolean"
    output_config: dict[str, Any] = Field({})
    """As an evaluation's: bounds, options and the passing rule."""


class Trials(Model):
    results: list[Trial]
    message: str | None


@operation(
    "POST evaluations/test_hog/", scope="evaluation:read", tool="llma-evaluation-test-hog", effect="read"
)
def test_hog(context: Context, request: TestHog) -> Trials:
    """Try Hog source on recent generations, on named ones (`sample_ids`) or on given `events`.

    Nothing is saved. Each row has the raw result, the outcome under the rule, and any error with its line.
    Useful globals: `reply_text`, `user_text`, `tool_calls`, `properties`, `input`, `output`, `event`.
    """
    spec = EvaluatorSpec.parse(
        request.model_dump(include={"output_type", "target", "target_config"})
        | {
            "evaluation_type": "hog",
            "evaluation_config": {"source": request.source},
            "output_config": {"allows_na": request.allows_na} | request.output_config,
        }
    )
    return _trials(context, spec, request)


class TestEvaluator(Sampling):
    evaluation_type: EvaluationType
    evaluation_config: dict[str, Any]
    output_type: OutputType | None = None
    output_config: dict[str, Any] = Field({})
    """As an evaluation's: `allows_na`, bounds, options and the passing rule."""


@operation("POST evaluations/test_evaluator/", scope="evaluation:read", effect="read")
def test_evaluator(context: Context, request: TestEvaluator) -> Trials:
    """Try an evaluator that needs no model on recent targets, on named ones or on given `events`.

    It takes the fields of an evaluation, and answers as `test_hog` does. Nothing is saved.
    """
    spec = EvaluatorSpec.parse(request.model_dump(include=set(EvaluatorSpec.model_fields)))
    if spec.evaluator_type.place != "inline":  # a key that only reads must not pay for a model or load one
        raise InvalidInput(
            f"A {spec.evaluation_type} evaluation needs a model, so it cannot be tried here.",
            attr="evaluation_type",
        )
    return _trials(context, spec, request)


def _trials(context: Context, spec: EvaluatorSpec, sampling: Sampling) -> Trials:
    found, message = pick(context, sampling)
    outcomes = context.services.scoring.on_demand.dry_run(context.project.id, spec, found)
    results = [
        Trial.of_outcome(context, each, outcome, spec.output_config)
        for each, outcome in zip(found, outcomes, strict=True)
    ]
    return Trials(results=results, message=message)


class SampleTraffic(Sampling):
    sample_count: int = Field(5, ge=1, le=MAX_SAMPLES, validation_alias=AliasChoices("count", "sample_count"))


class Samples(Model):
    results: list[Sample]
    message: str | None


@operation("POST evaluations/sample_traffic/", scope="evaluation:read", effect="read")
def sample_traffic(context: Context, request: SampleTraffic) -> Samples:
    """Show the newest targets that a set of conditions takes."""
    found, message = pick(context, request)
    return Samples(results=[Sample.of_target(context, each) for each in found], message=message)
