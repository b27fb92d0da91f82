"""What judges would cost, and what they have cost today."""

from datetime import date, timedelta

from assay.evaluations.evaluation import Evaluation
from assay.evaluations.kinds import TargetKind
from assay.llm.budget import today
from assay.model import Model
from assay.operations.context import Context
from assay.operations.operation import operation
from assay.operations.requests import Nothing, OfEvaluation
from assay.scoring.backfill.records import Plan
from assay.store.clickhouse.driver import literal
from assay.times import from_micros, now

_RECENT = timedelta(days=7)
_SHORTEST_BASIS = timedelta(hours=1)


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
    is_capped = evaluation.evaluator_type.asks_a_model
    exceeded = _exceeded_cap(context, evaluation, units, daily or 0) if is_capped else None
    price = "at an unknown price" if daily is None else f"for about {daily:,.2f} USD"
    message = f"It would grade about {units:,.0f} {evaluation.target}s a day, {price}."
    if not estimate.matching:
        message = "No traffic of the last week matches, so there is no estimate."
    elif exceeded:
        message += f" That exceeds {exceeded}: raise it, or lower `rollout_percentage`."
    return CostEstimate(
        unit=evaluation.target,
        units_per_day=round(units, 1),
        based_on_days=round(days, 2),
        cost_per_unit_usd=None if each is None else round(each, 9),
        cost_per_day_usd=None if daily is None else round(daily, 4),
        cost_per_month_usd=None if daily is None else round(daily * 30, 2),
        fits_caps=not exceeded,
        message=message,
    )


def _recent_traffic(context: Context, evaluation: Evaluation) -> Plan:
    """A project that is a day old is not averaged over a week."""
    end = now()
    [(count, first)] = context.clickhouse.rows(
        f"""
        SELECT count(), toUnixTimestamp64Micro(min(timestamp)) FROM {context.clickhouse.events}
        WHERE project = {context.project.id} AND {evaluation.kind.trigger_sql}
            AND timestamp >= {literal(end - 2 * _RECENT)}
        """,
        tuple[int, int],
    )
    start = max(end - _RECENT, min(from_micros(first), end - _SHORTEST_BASIS)) if count else end - _RECENT
    return Plan(window_start=start, window_end=end, conditions=evaluation.conditions, rerun_existing=True)


def _exceeded_cap(context: Context, evaluation: Evaluation, calls: float, cost: float) -> str | None:
    for owner, caps in (("evaluation", evaluation), ("project", context.project)):
        for setting, amount in (("daily_call_cap", calls), ("daily_cost_cap_usd", cost)):
            if (cap := getattr(caps, setting)) is not None and amount > cap:
                return f"the {owner}'s `{setting}` of {cap:,.15g}"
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
