"""Scoring earlier traffic."""

from datetime import timedelta

from pydantic import Field

from assay.errors import InvalidInput, NotFound
from assay.evaluations.conditions import Condition
from assay.evaluations.evaluation import Evaluation
from assay.evaluations.kinds import TargetKind
from assay.operations.context import Context
from assay.operations.operation import operation
from assay.operations.requests import OfEvaluation, Page, Paged, page_of
from assay.results.period import Period
from assay.scoring.backfill.records import Backfill, Plan
from assay.times import now


class PlanBackfill(OfEvaluation):
    window_start: str
    """ISO 8601, a distance back such as -30d, or `all`."""
    window_end: str | None = None
    """Not included. The default is now."""
    conditions: list[Condition] | None = Field(None, max_length=100)
    """The default is the evaluation's own."""
    rerun_existing: bool = False
    """Also score what has a verdict. The earlier results stay in `superseded_results`."""

    def plan(self, context: Context, evaluation: Evaluation) -> Plan:
        window = Period.parse(
            self.window_start, self.window_end, context.project.zone, ("window_start", "window_end")
        )
        # A trace or session that may still grow is left to live scoring.
        settled = now() - timedelta(seconds=evaluation.target_config.least_seconds)
        return Plan(
            window_start=window.start,
            window_end=max(window.start, min(window.end, settled)),
            conditions=evaluation.conditions if self.conditions is None else self.conditions,
            rerun_existing=self.rerun_existing,
        )


class BackfillEstimate(Plan):
    unit: TargetKind
    total_units: int
    """What the backfill would score."""
    already_evaluated_units: int
    exact: bool
    """False where the counts are scaled up from a sample."""
    estimated_cost_usd: float | None
    """Null where the judge's model has no known price, or nothing that it would score is stored yet."""
    unstored_events: int
    """Accepted, and in none of these figures yet. The backfill waits for them, and covers them too."""


@operation(
    "POST evaluations/{id}/backfills/estimate/",
    scope="evaluation:read",
    tool="llma-evaluation-backfill-estimate",
    effect="read",
)
def estimate_backfill(context: Context, request: PlanBackfill) -> BackfillEstimate:
    """Say how many targets a backfill would score and what that would cost, without starting it."""
    evaluation = context.evaluation(request.id)
    context.catch_up()
    plan = request.plan(context, evaluation)
    unstored = context.store.inbox.backlog(context.project.id).events
    estimate = context.services.scoring.estimate(evaluation, plan)
    total = estimate.matching - (0 if plan.rerun_existing else estimate.scored_already)
    each = context.services.evaluators.mean_cost(context.project.id, evaluation, estimate.examples)
    if unstored and not total and evaluation.evaluation_type == "llm_judge":
        each = None  # it must not look free
    return BackfillEstimate(
        **dict(plan),
        unit=evaluation.target,
        total_units=total,
        already_evaluated_units=estimate.scored_already,
        exact=estimate.exact,
        estimated_cost_usd=None if each is None else round(each * total, 4),
        unstored_events=unstored,
    )


@operation(
    "POST evaluations/{id}/backfills/",
    scope="evaluation:write",
    tool="llma-evaluation-backfill-create",
    status=201,
)
def create_backfill(context: Context, request: PlanBackfill) -> Backfill:
    """Score earlier traffic, newest first. For a judge, ask for the estimate first: this spends money.

    Results land on the day of their generation, and set off no alert or report.
    """
    evaluation = context.evaluation(request.id)
    if not evaluation.enabled:
        raise InvalidInput(
            "Enable the evaluation first. Switching it off stops its backfill.", attr="enabled"
        )
    estimate = estimate_backfill.handler(context, request)
    plan = Plan(**{name: getattr(estimate, name) for name in Plan.model_fields})
    return context.services.scoring.start_backfill(evaluation, plan, estimate.total_units, context.key.name)


class ListBackfills(OfEvaluation, Paged):
    pass


@operation("GET evaluations/{id}/backfills/", scope="evaluation:read", tool="llma-evaluation-backfill-list")
def list_backfills(context: Context, request: ListBackfills) -> Page[Backfill]:
    """List an evaluation's backfills, newest first."""
    return page_of(context.services.scoring.backfills.of(context.evaluation(request.id).id), request)


class OfBackfill(OfEvaluation):
    backfill_id: str


@operation(
    "GET evaluations/{id}/backfills/{backfill_id}/",
    scope="evaluation:read",
    tool="llma-evaluation-backfill-get",
)
def get_backfill(context: Context, request: OfBackfill) -> Backfill:
    """Get a backfill's status and progress."""
    for backfill in context.services.scoring.backfills.of(context.evaluation(request.id).id):
        if backfill.id == request.backfill_id:
            return backfill
    raise NotFound("This evaluation has no such backfill.", attr="backfill_id")


@operation(
    "POST evaluations/{id}/backfills/{backfill_id}/cancel/",
    scope="evaluation:write",
    tool="llma-evaluation-backfill-cancel",
)
def cancel_backfill(context: Context, request: OfBackfill) -> Backfill:
    """Stop a backfill. What it has scored stays."""
    backfills, id = context.services.scoring.backfills, get_backfill.handler(context, request).id
    backfills.end(id, "cancelled", f"Cancelled by {context.key.name}.")
    return backfills.get(id)
