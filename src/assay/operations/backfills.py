"""Scoring earlier traffic, and comparing an edit with the saved version on it."""

import time
from datetime import timedelta

from pydantic import Field

from assay.errors import InvalidInput, NotFound
from assay.evaluations.conditions import Condition
from assay.evaluations.evaluation import Evaluation
from assay.evaluations.settling import TargetKind
from assay.insights.period import Period
from assay.insights.results import Graded
from assay.model import Model
from assay.operations.context import Context
from assay.operations.operation import operation
from assay.operations.requests import InPeriod, OfEvaluation, Page, Paged, page_of
from assay.operations.samples import Sample
from assay.scoring.backfill.records import Backfill, Plan
from assay.scoring.on_demand import MAX_HOG_SECONDS
from assay.scoring.selection import Cursor
from assay.times import now, to_micros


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
    """Null where the judge's model has no known price."""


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
    estimate = context.services.scoring.estimate(evaluation, plan)
    total = estimate.matching - (0 if plan.rerun_existing else estimate.scored_already)
    each = context.services.evaluators.mean_cost(context.project.id, evaluation, estimate.examples)
    return BackfillEstimate(
        **dict(plan),
        unit=evaluation.target,
        total_units=total,
        already_evaluated_units=estimate.scored_already,
        exact=estimate.exact,
        estimated_cost_usd=None if each is None else round(each * total, 4),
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


class CompareSource(OfEvaluation, InPeriod):
    source: str
    """The edited Hog source."""
    limit: int = Field(25, ge=0, le=1000)
    """How many of the flipped verdicts to list."""


class Flip(Sample):
    saved: Graded
    edited: Graded


class Comparison(Model):
    compared: int
    flipped: int
    complete: bool
    """False if time ran out, so that only the newest part of the period was compared."""
    flips: list[Flip]


@operation(
    "POST evaluations/{id}/compare/",
    scope="evaluation:read",
    tool="llma-evaluation-compare-hog",
    effect="read",
)
def compare_source(context: Context, request: CompareSource) -> Comparison:
    """Run an edited Hog source beside the saved one over a period, and list the verdicts that would flip.

    Nothing is saved.
    """
    saved, scoring = context.evaluation(request.id), context.services.scoring
    if saved.evaluation_type != "hog":
        raise InvalidInput("Only a Hog evaluation has a source to compare.", attr="source")
    edited = saved.edited({"evaluation_config": {"source": request.source}})
    context.services.evaluators.check(context.project.id, edited)
    context.catch_up()
    period = request.period(context)
    selection = scoring.selection(context.project, saved.target, saved.conditions, saved.id)
    comparison, seen = Comparison(compared=0, flipped=0, complete=False, flips=[]), set[str]()
    cursor, deadline = Cursor(to_micros(period.end)), time.monotonic() + MAX_HOG_SECONDS
    while time.monotonic() < deadline and not comparison.complete:
        page = selection.page(to_micros(period.start), cursor, limit=min(4096, 8 + comparison.compared))
        found = [each for each, _ in page.chosen if each.target.id not in seen]
        seen.update(each.target.id for each in found)
        runs = (scoring.on_demand.dry_run(context.project.id, spec, found) for spec in (saved, edited))
        for each, before, after in zip(found, *runs, strict=True):
            comparison.compared += 1
            if (before.state, before.verdict) == (after.state, after.verdict):
                continue
            comparison.flipped += 1
            if len(comparison.flips) < request.limit:
                old, new = (Graded.of(outcome, saved.output_config) for outcome in (before, after))
                comparison.flips.append(
                    Flip(**dict(Sample.of_target(context, each.target)), saved=old, edited=new)
                )
        cursor, comparison.complete = page.next or cursor, page.next is None
    return comparison
