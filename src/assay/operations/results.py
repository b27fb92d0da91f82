"""Reading results: the summary, lists by outcome, and what happened to one generation."""

from datetime import datetime

from pydantic import Field

from assay.errors import InvalidInput
from assay.evaluations.evaluation import Evaluation
from assay.evaluations.filters import Filter
from assay.evaluations.gates import gate_warning
from assay.evaluations.kinds import TRIGGERS
from assay.events.previews import preview_of_input, preview_of_output
from assay.insights.coverage import bucket_of
from assay.insights.distribution import Scores, distribution
from assay.insights.result_search import ResultSearch, search_results
from assay.insights.summary import Summary, Trend, count_generations, summarize, trends
from assay.model import Model
from assay.operations.context import Context
from assay.operations.operation import operation
from assay.operations.requests import InPeriod, OfEvaluation, Page, Paged, QueryList
from assay.operations.runs import find_event
from assay.results.query import ResultQuery
from assay.results.reading import Result, read_results
from assay.scoring.jobs import queued_among
from assay.scoring.stored_targets import MAX_SIZE
from assay.store.clickhouse.driver import literal
from assay.store.clickhouse.events import Decision, read_events, timestamp_among, uuid_in
from assay.times import to_micros


class EvaluationInPeriod(OfEvaluation, InPeriod):
    pass


class BackfillOffer(Model):
    """Earlier traffic is unscored. These are the arguments of a backfill that scores it."""

    window_start: datetime
    window_end: datetime


class SummaryView(Summary):
    name: str
    status: str
    status_reason_detail: str | None
    gate_warning: str | None
    """Set where a condition waits for an evaluation that is off, deleted or without a rule."""
    backfill_offer: BackfillOffer | None
    url: str


@operation("GET evaluations/{id}/summary/", scope="evaluation:read", tool="llma-evaluation-summary")
def get_summary(context: Context, request: EvaluationInPeriod) -> SummaryView:
    """How an evaluation is doing: counts, the pass rate with its 95% interval, and a series over time.

    `coverage` accounts for every target, so start here also when results are missing. Rates are
    percentages, and leave out skips, N/A and generations that were only picked by hand.
    """
    evaluation = context.evaluation(request.id)
    summary = summarize(context.clickhouse, context.store.jobs, evaluation, request.period(context))
    offer = BackfillOffer(window_start=summary.date_from, window_end=summary.date_to)
    return SummaryView(
        **dict(summary),
        name=evaluation.name,
        status=evaluation.status,
        status_reason_detail=evaluation.status_reason_detail,
        gate_warning=_gate_warning(context, evaluation),
        backfill_offer=offer if summary.coverage.not_attempted or summary.manual_runs else None,
        url=context.links.evaluation(evaluation.id),
    )


def _gate_warning(context: Context, evaluation: Evaluation) -> str | None:
    if not evaluation.gates:
        return None
    saved = context.services.evaluations.all(context.project.id, deleted=True)
    return gate_warning(evaluation, {each.id: each for each in saved})


class GetOverview(InPeriod):
    evaluation_ids: QueryList[str] | None = None
    refresh: bool = False
    """Not needed: nothing is cached."""


class Overview(Model):
    generations: int
    results: list[Trend]


@operation("GET evaluations/overview/", scope="evaluation:read")
def get_overview(context: Context, request: GetOverview) -> Overview:
    """The pass rate, its change and a series for every evaluation."""
    project_id, period, ids = context.project.id, request.period(context), request.evaluation_ids
    chosen = [each for each in context.services.evaluations.all(project_id) if ids is None or each.id in ids]
    return Overview(
        generations=count_generations(context.clickhouse, project_id, period),
        results=trends(context.clickhouse, project_id, chosen, period),
    )


class ScoreDistribution(Model):
    scores: Scores | None


@operation("GET evaluations/{id}/score_distribution/", scope="evaluation:read")
def get_score_distribution(context: Context, request: EvaluationInPeriod) -> ScoreDistribution:
    """The histogram of a numeric evaluation's scores."""
    evaluation = context.evaluation(request.id)
    if evaluation.output_type != "numeric":
        raise InvalidInput("Only a numeric evaluation has scores. The summary has the other distributions.")
    results = ResultQuery.of(evaluation).counted().within(request.period(context))
    return ScoreDistribution(scores=distribution(context.clickhouse, evaluation, results).scores)


class ResultView(Result):
    url: str
    """The page of what was graded."""

    @classmethod
    def linked(cls, context: Context, evaluation: Evaluation, result: Result) -> "ResultView":
        return cls(
            **dict(result), url=context.links.target(evaluation.target, result.target_id, result.trace_id)
        )


class ListedResult(ResultView):
    input_preview: str | None = None
    """The start of the generation's question. Null for a trace or session, and once a page has read 64 MB."""
    output_preview: str | None = None


class ListResults(ResultSearch, OfEvaluation, InPeriod, Paged):
    limit: int = Field(25, ge=1, le=1000)
    properties: QueryList[Filter] | None = None
    """Filters on the generation, such as `{"key": "$ai_model", "value": "gpt-4o"}`."""


@operation(
    "GET evaluations/{id}/results/",
    "GET evaluations/{id}/runs/",
    scope="evaluation:read",
    tool="llma-evaluation-results",
)
def list_results(context: Context, request: ListResults) -> Page[ListedResult]:
    """List an evaluation's results, newest first, with reasoning, the start of the text, and trace links.

    `outcome: "fail"` gives the failures under the current passing rule, with no SQL to write.
    """
    evaluation = context.evaluation(request.id)
    page = range(request.offset, request.offset + request.limit)
    count, results = search_results(
        context.clickhouse, evaluation, request, request.period(context), context.project.zone, page
    )
    previews = _previews(context, results) if results and not evaluation.kind.is_group else {}
    listed = [
        ListedResult(**dict(ResultView.linked(context, evaluation, each)), **previews.get(each.target_id, {}))
        for each in results
    ]
    return Page(count=count, results=listed)


def _previews(context: Context, results: list[Result]) -> dict[str, dict[str, str]]:
    times = timestamp_among(to_micros(each.timestamp) for each in results)
    where = f"{uuid_in(each.target_id for each in results)} AND {times}"
    return {
        each.event.uuid: {
            "input_preview": preview_of_input(each.event),
            "output_preview": preview_of_output(each.event),
        }
        for each in read_events(context.clickhouse, context.project.id, where, max_size=MAX_SIZE)
    }


class OfGeneration(Model):
    generation_id: str
    """The generation's uuid."""


class Explanation(Model):
    evaluation_id: str
    name: str
    status: str
    """scored, skipped, queued, sampled_out, filtered_out or not_attempted."""
    explanation: str
    result: ResultView | None


class GenerationExplained(Model):
    generation_id: str
    trace_id: str | None
    url: str
    evaluations: list[Explanation]


_EXPLANATIONS = {
    "scored": "It was scored.",
    "skipped": "It could not be graded. The result says why.",
    "queued": "It is waiting to be scored.",
    "sampled_out": "It matched a condition, and fell outside the sample.",
    "filtered_out": "It matched no condition.",
    "not_attempted": (
        "It was imported, the evaluation was off, or its job or result is gone."
        " A manual run or a backfill can score it."
    ),
}


@operation(
    "GET generations/{generation_id}/evaluations/", scope="evaluation:read", tool="llma-generation-explain"
)
def explain_generation(context: Context, request: OfGeneration) -> GenerationExplained:
    """What happened to one generation under each evaluation: its result, or why it has none."""
    found = find_event(context, TRIGGERS, request.generation_id, "generation_id")
    event = found.decoded().event
    evaluations = [
        evaluation
        for evaluation in context.services.evaluations.all(context.project.id)
        if evaluation.kind.trigger == event.event
    ]
    targets = {evaluation.id: evaluation.kind.id_of(event) for evaluation in evaluations}
    its_results = _results_of(context.project.id, targets)
    queued = {
        evaluation.id
        for evaluation in evaluations
        if found.live_decision(evaluation) is Decision.SELECTED
        and queued_among(context.store.jobs, evaluation, [targets[evaluation.id]])
    }
    states_sql = its_results.including_closing_rows().select("evaluation_id, state")
    states = dict(context.clickhouse.rows(states_sql, tuple[str, str]))
    results = {
        each.evaluation_id: each for each in read_results(context.clickhouse, its_results, evaluations)
    }

    def explain(evaluation: Evaluation) -> Explanation:
        decision = found.live_decision(evaluation)
        if decision is Decision.SELECTED and evaluation.id not in queued:
            decision = Decision.NOT_ATTEMPTED
        status = states.get(evaluation.id) or bucket_of(decision)
        cause = evaluation.status_reason_detail if status == "queued" else None
        if status == "filtered_out":
            cause = _gate_warning(context, evaluation)
        result = results.get(evaluation.id)
        return Explanation(
            evaluation_id=evaluation.id,
            name=evaluation.name,
            status=status,
            explanation=f"{_EXPLANATIONS[status]} {cause or ''}".rstrip(),
            result=ResultView.linked(context, evaluation, result) if result else None,
        )

    return GenerationExplained(
        generation_id=event.uuid,
        trace_id=event.trace_id or None,
        url=context.links.target(found.raw.kind, event.uuid, event.trace_id),
        evaluations=list(map(explain, evaluations)),
    )


def _results_of(project_id: int, targets: dict[str, str]) -> ResultQuery:
    """`targets` gives one target's id for each evaluation's."""
    results = ResultQuery.of_project(project_id)
    if not targets:
        return results.where("false")
    # An evaluation grades one kind of target, and an id of one kind may equal an id of another.
    its_target = f"transform(evaluation_id, {literal(targets.keys())}, {literal(targets.values())}, '')"
    return results.where(f"target_id IN {literal(set(targets.values()))}", f"target_id = {its_target}")
