"""Trying a judge, and seeing what it is sent."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, Literal

from pydantic import Field

from assay.errors import InvalidInput
from assay.evaluations.definition import EvaluatorSpec, ModelConfiguration
from assay.evaluations.evaluator_types import JudgeConfig
from assay.evaluators.judge.evaluator import Judge
from assay.evaluators.outcome import Outcome
from assay.evaluators.protocol import Skip
from assay.model import Model
from assay.operations.context import Context
from assay.operations.operation import operation
from assay.operations.requests import OfEvaluation
from assay.operations.runs import find_target
from assay.operations.samples import Sampling, Trial, pick
from assay.percent import percentage
from assay.results.reading import Graded

MAX_TRIAL_CALLS = 200


class TestJudge(Sampling):
    evaluation_type: Literal["llm_judge"] = "llm_judge"
    evaluation_config: JudgeConfig
    model_configuration: ModelConfiguration | None = None
    """The default is the active key's `default_model`."""
    output_type: Literal["boolean", "numeric", "categorical"] = "boolean"
    output_config: dict[str, Any] = Field({})
    """As an evaluation's: `allows_na`, bounds, options and the passing rule."""
    repeats: int = Field(1, ge=1, le=20)
    """Judge each sample this often, to see how steady the verdicts are."""


class JudgeTrial(Trial):
    repeats: list[Graded]
    """Every run, where there were several. The row itself shows the most frequent verdict."""
    flips: int
    """The runs whose verdict differs from that. With a passing rule, only another outcome counts."""


class JudgeTrials(Model):
    results: list[JudgeTrial]
    message: str | None
    flip_rate: float | None
    """The chance, in per cent, that two runs on one sample disagree. Null without repeats."""
    cost_usd: float | None


@operation("POST evaluations/test_on_sample/", scope="evaluation:write", tool="llma-evaluation-test-judge")
def test_judge(context: Context, request: TestJudge) -> JudgeTrials:
    """Try a judge's prompt on recent generations, on named ones (`sample_ids`) or on given `events`.

    No result is stored, but the calls cost money and count against the project's daily cap. With `repeats`,
    `flip_rate` says how much of a change in the pass rate could be the judge's own noise.
    """
    fields = request.model_dump(include=set(EvaluatorSpec.model_fields))
    spec = EvaluatorSpec.parse(
        fields | {"model_configuration": request.model_configuration or default_model(context)}
    )
    context.services.evaluators.require_ready(_judge(context, spec))
    found, message = pick(context, request)
    if len(found) * request.repeats > MAX_TRIAL_CALLS:
        raise InvalidInput(
            f"A dry run makes at most {MAX_TRIAL_CALLS} calls. Take fewer samples or repeats.", attr="repeats"
        )
    outcomes = context.services.scoring.on_demand.dry_run(context.project.id, spec, found * request.repeats)
    samples = [_Runs(outcomes[position :: len(found)], spec) for position in range(len(found))]
    results = [
        JudgeTrial(
            **dict(Trial.of_outcome(context, each, runs.usual, spec.output_config)),
            repeats=[Graded.of(run, spec.output_config) for run in runs.all if request.repeats > 1],
            flips=runs.flips,
        )
        for each, runs in zip(found, samples, strict=True)
    ]
    pairs = sum(runs.pairs for runs in samples)
    disagreeing = pairs - sum(runs.agreeing_pairs for runs in samples)
    costs = [outcome.cost_usd for outcome in outcomes if outcome.cost_usd is not None]
    return JudgeTrials(
        results=results,
        message=message,
        flip_rate=percentage(disagreeing / pairs) if pairs else None,
        cost_usd=round(sum(costs), 9) if costs else None,
    )


class _Runs:
    """Of one sample. A skipped run has no verdict, so it neither agrees nor flips."""

    def __init__(self, outcomes: Sequence[Outcome], spec: EvaluatorSpec) -> None:
        def meaning(outcome: Outcome) -> str:
            verdict = sorted(outcome.verdict) if isinstance(outcome.verdict, list) else outcome.verdict
            return outcome.grade(spec.output_config) or str(verdict)

        scored = [outcome for outcome in outcomes if outcome.state == "scored"]
        counts = Counter(map(meaning, scored))
        self.all = outcomes
        self.usual = max(scored, key=lambda outcome: counts[meaning(outcome)], default=outcomes[0])
        self.flips = len(scored) - max(counts.values(), default=0)
        self.pairs = len(scored) * (len(scored) - 1)
        self.agreeing_pairs = sum(count * (count - 1) for count in counts.values())


def default_model(context: Context) -> ModelConfiguration | None:
    model = context.services.evaluators.models.default_model(context.project.id)
    return ModelConfiguration(provider=model.provider, model=model.model) if model else None


def _judge(context: Context, spec: EvaluatorSpec) -> Judge:
    if not spec.evaluator_type.asks_a_model:
        raise InvalidInput(
            f"This is a {spec.evaluation_type} evaluation, and only an llm_judge has a prompt."
        )
    return context.services.evaluators.build_model(context.project.id, spec, "manual")


class ShowPrompt(OfEvaluation):
    target_event_id: str
    """The generation's uuid. For an evaluation of traces or sessions, any generation in it."""


class JudgePrompt(Model):
    system: str | None = None
    user: str | None = None
    response_schema: dict[str, Any] | None = None
    truncated: bool = False
    estimated_input_tokens: int = 0
    skip_reason: str | None = None
    """Set, in place of a prompt, where no call would be made."""
    message: str | None = None


@operation("GET evaluations/{id}/judge_prompt/", scope="evaluation:read", tool="llma-evaluation-judge-prompt")
def get_judge_prompt(context: Context, request: ShowPrompt) -> JudgePrompt:
    """The exact messages that the judge, as it is now, is sent for one generation. No model is called.

    They are shown after redaction and cutting. Read them when a verdict makes no sense.
    """
    evaluation = context.evaluation(request.id)
    judge = _judge(context, evaluation)
    found = find_target(context, evaluation, request.target_event_id)
    try:
        if found.problem:
            raise found.problem
        prompt = judge.prompt(context.project, found.decoded())
    except Skip as skip:
        return JudgePrompt(skip_reason=skip.reason, message=str(skip))
    return JudgePrompt(
        **prompt._asdict(), response_schema=judge.schema, estimated_input_tokens=prompt.likely_tokens
    )
