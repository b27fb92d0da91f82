"""Trying a judge, seeing what it is sent, and what it will cost and has cost."""

from collections import Counter
from collections.abc import Sequence
from datetime import date, timedelta
from typing import Any, Literal

from pydantic import Field

from assay.errors import InvalidInput
from assay.evaluations.definition import EvaluatorSpec, JudgeConfig, ModelConfiguration
from assay.evaluations.evaluation import Evaluation
from assay.evaluations.settling import TargetKind
from assay.evaluators.judge.evaluator import Judge
from assay.evaluators.protocol import Skip
from assay.insights.results import Graded
from assay.llm.budget import today
from assay.model import Model
from assay.operations.context import Context
from assay.operations.operation import operation
from assay.operations.requests import Nothing, OfEvaluation
from assay.operations.runs import find_generation, target_of
from assay.operations.samples import Sampling, Trial, pick
from assay.scoring.backfill.records import Plan
from assay.scoring.outcome import Outcome
from assay.scoring.targets import IS_GENERATION
from assay.store.clickhouse import literal
from assay.times import from_micros, now

MAX_TRIAL_CALLS = 200
_RECENT = timedelta(days=7)
_SHORTEST_BASIS = timedelta(hours=1)


class TestJudge(Sampling):
    evaluation_type: Literal["llm_judge"] = "llm_judge"
    evaluation_config: JudgeConfig
    model_configuration: ModelConfiguration | None = None
    """The default is the active key's `default_model`."""
    output_type: Literal["boolean", "numeric", "categorical"] = "boolean"
    output_config: dict[str, Any] = Field({})
    """As an evaluation's: `allows_na`, bounds, options and the passing rule."""
    target_config: dict[str, Any] = Field({})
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
    runs = [_Runs(outcomes[position :: len(found)], spec) for position in range(len(found))]
    results = [
        JudgeTrial(
            **dict(Trial.of_outcome(context, each.target, its.usual, spec.output_config)),
            repeats=[Graded.of(run, spec.output_config) for run in its.all if request.repeats > 1],
            flips=its.flips,
        )
        for each, its in zip(found, runs, strict=True)
    ]
    pairs = sum(its.pairs for its in runs)
    costs = [outcome.cost_usd for outcome in outcomes if outcome.cost_usd is not None]
    return JudgeTrials(
        results=results,
        message=message,
        flip_rate=round(100 - 100 * sum(its.agreeing_pairs for its in runs) / pairs, 2) if pairs else None,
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
    judge = context.services.evaluators.build(context.project.id, spec, "manual")
    if not isinstance(judge, Judge):
        raise InvalidInput(
            f"This is a {spec.evaluation_type} evaluation, and only an llm_judge has a prompt."
        )
    return judge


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
    found = target_of(
        context, evaluation, find_generation(context, request.target_event_id, "target_event_id")
    )
    try:
        if found.problem:
            raise found.problem
        prompt = judge.prompt(context.project, found.target)
    except Skip as skip:
        return JudgePrompt(skip_reason=skip.reason, message=str(skip))
    return JudgePrompt(
        **prompt._asdict(), response_schema=judge.schema, estimated_input_tokens=prompt.likely_tokens
    )


class CostEstimate(Model):
    unit: TargetKind
    units_per_day: float
    """Those that the conditions and sampling would have taken."""
    based_on_days: float
    cost_per_unit_usd: float | None
    """Null where the model has no known price."""
    cost_per_day_usd: float | None
    cost_per_month_usd: float | None
    fits_caps: bool
    """Whether a usual day fits the evaluation's and the project's caps, other judges aside."""
    message: str


@operation(
    "GET evaluations/{id}/cost_estimate/", scope="evaluation:read", tool="llma-evaluation-cost-estimate"
)
def estimate_cost(context: Context, request: OfEvaluation) -> CostEstimate:
    """What an evaluation would cost a day on the last week's traffic. Ask before enabling a judge."""
    evaluation, services = context.evaluation(request.id), context.services
    context.catch_up()
    plan = _recent_traffic(context, evaluation)
    estimate = services.scoring.estimate(evaluation, plan)
    days = (plan.window_end - plan.window_start) / timedelta(days=1)
    units = estimate.matching / days
    each = services.evaluators.mean_cost(context.project.id, evaluation, estimate.examples)
    daily = None if each is None else each * units
    passed = (
        _cap_passed(context, evaluation, units, daily or 0)
        if evaluation.evaluation_type == "llm_judge"
        else None
    )
    price = "at an unknown price" if daily is None else f"for about {daily:,.2f} USD"
    message = f"It would grade about {units:,.0f} {evaluation.target}s a day, {price}."
    if passed:
        message += f" That passes {passed}: raise it, or lower `rollout_percentage`."
    return CostEstimate(
        unit=evaluation.target,
        units_per_day=round(units, 1),
        based_on_days=round(days, 2),
        cost_per_unit_usd=None if each is None else round(each, 9),
        cost_per_day_usd=None if daily is None else round(daily, 4),
        cost_per_month_usd=None if daily is None else round(daily * 30, 2),
        fits_caps=not passed,
        message=message
        if estimate.matching
        else "No traffic of the last week matches, so there is no estimate.",
    )


def _recent_traffic(context: Context, evaluation: Evaluation) -> Plan:
    """A project that is a day old is not averaged over a week."""
    end = now()
    [(count, first)] = context.clickhouse.rows(
        f"""
        SELECT count(), toUnixTimestamp64Micro(min(timestamp)) FROM {context.clickhouse.events}
        WHERE project = {context.project.id} AND {IS_GENERATION} AND timestamp >= {literal(end - 2 * _RECENT)}
        """,
        tuple[int, int],
    )
    start = max(end - _RECENT, min(from_micros(first), end - _SHORTEST_BASIS)) if count else end - _RECENT
    return Plan(window_start=start, window_end=end, conditions=evaluation.conditions, rerun_existing=True)


def _cap_passed(context: Context, evaluation: Evaluation, calls: float, cost: float) -> str | None:
    for owner, caps in (("evaluation", evaluation), ("project", context.project)):
        for setting, amount in (("daily_call_cap", calls), ("daily_cost_cap_usd", cost)):
            if (cap := getattr(caps, setting)) is not None and amount > cap:
                return f"the {owner}'s `{setting}` of {cap:,g}"
    return None


class Spent(Model):
    calls: int
    cost_usd: float
    daily_call_cap: int | None
    daily_cost_cap_usd: float | None


class SpentByEvaluation(Spent):
    evaluation_id: str | None
    """Null for dry runs and reports."""
    name: str


class Spending(Spent):
    day: date
    """In the project's time zone."""
    evaluations: list[SpentByEvaluation]
    """Dearest first."""


@operation(
    "GET llm_analytics/spending/",
    scope=("llm_analytics:read", "evaluation:read"),
    tool="llma-evaluation-spending",
)
def get_spending(context: Context, request: Nothing) -> Spending:
    """Today's model calls and their cost, beside the caps.

    Retries count. A call that is under way, or whose answer never came, counts at its highest possible cost.
    """
    project, day = context.project, today(context.project)
    evaluations = {each.id: each for each in context.services.evaluations.all(project.id, deleted=True)}
    rows = []
    for id, spent in context.services.evaluators.models.budget.spent(project.id, day).items():
        evaluation = evaluations.get(id)
        rows.append(
            SpentByEvaluation(
                **spent._asdict(),
                evaluation_id=id or None,
                name=evaluation.name if evaluation else "Dry runs and reports",
                daily_call_cap=evaluation.daily_call_cap if evaluation else None,
                daily_cost_cap_usd=evaluation.daily_cost_cap_usd if evaluation else None,
            )
        )
    return Spending(
        day=day,
        calls=sum(row.calls for row in rows),
        cost_usd=round(sum(row.cost_usd for row in rows), 9),
        daily_call_cap=project.daily_call_cap,
        daily_cost_cap_usd=project.daily_cost_cap_usd,
        evaluations=sorted(rows, key=lambda row: (-row.cost_usd, -row.calls)),
    )
