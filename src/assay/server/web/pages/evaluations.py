"""The list of evaluations, and an evaluation's overview, results and versions."""

from itertools import pairwise

from starlette.responses import Response

from assay.operations.alerts import list_alerts
from assay.operations.backfills import list_backfills
from assay.operations.diagnosis import get_diagnosis
from assay.operations.evaluations import (
    EvaluationView,
    delete_evaluation,
    get_evaluation,
    list_activity,
    list_evaluations,
    list_versions,
    roll_back,
    update_evaluation,
)
from assay.operations.results import get_overview, get_summary, list_results
from assay.operations.spending import estimate_cost
from assay.server.web.filters import property_filters
from assay.server.web.page_request import PageRequest
from assay.server.web.pages.editor import EVALUATIONS
from assay.server.web.routing import WebPage, page

_PAGE_SIZE = 50
_COUNT_UP_TO = 1000
"""A property filter reads the events of the whole period to count, which is slow."""


def evaluation_of(request: PageRequest) -> EvaluationView:
    return request.ask(get_evaluation, id=request.path("id"))


def with_switch(tab: WebPage) -> WebPage:
    """Each page of an evaluation has its on/off switch."""
    tab.on("switch")(_switch)
    return tab


def _switch(request: PageRequest) -> Response:
    enabled = request.posted.text("enabled") == "true"
    saved = request.ask(update_evaluation, id=request.posted.text("subject"), enabled=enabled)
    return request.redirect(notice=f"{saved.name} is {'on' if enabled else 'off'}.")


@with_switch
@page(EVALUATIONS, "/ai-evals", "/llm-analytics/evaluations")
def evaluations(request: PageRequest) -> Response:
    listed = request.ask(list_evaluations, limit=1000, order_by="name", **request.given("search", "deleted"))
    ids = [each.id for each in listed.results]
    overview = request.ask_with_filters(get_overview, evaluation_ids=ids, **request.period)
    return request.render(
        "evaluations.html",
        evaluations=listed.results,
        unlisted=listed.count - len(listed.results),
        generations=overview.generations if overview else None,
        trends={trend.evaluation_id: trend for trend in overview.results} if overview else {},
        deleted=request.ask(list_evaluations, limit=1, deleted=True).count,
        firing=_with_alert_firing(request),
    )


def _with_alert_firing(request: PageRequest) -> set[str]:
    """Evaluation ids."""
    return {
        each.evaluation for each in request.ask(list_alerts, limit=1000).results if each.state == "firing"
    }


@evaluations.on("restore")
def _restore(request: PageRequest) -> Response:
    saved = request.ask(update_evaluation, id=request.posted.text("subject"), deleted=False)
    return request.redirect(request.links.evaluation(saved.id), f"{saved.name} is restored, and off.")


@with_switch
@page(f"{EVALUATIONS}/{{id}}", "/llm-analytics/evaluations/{id}")
def overview(request: PageRequest) -> Response:
    evaluation = evaluation_of(request)
    summary = request.ask_with_filters(get_summary, id=evaluation.id, **request.period)
    outcome = "fail" if evaluation.output_config.has_rule else None
    newest = {"outcome": outcome, "limit": 5, "count_up_to": 1} | request.period
    latest = summary and request.ask(list_results, id=evaluation.id, **newest)
    is_idle_judge = evaluation.evaluator_type.asks_a_model and not evaluation.enabled
    return request.render(
        "evaluation/overview.html",
        evaluation=evaluation,
        summary=summary,
        latest=latest,
        firing=_with_alert_firing(request),
        cost=request.ask(estimate_cost, id=evaluation.id) if is_idle_judge else None,
        backfills=request.ask(list_backfills, id=evaluation.id, limit=1).results,
    )


@overview.on("delete")
def _delete(request: PageRequest) -> Response:
    deleted = request.ask(delete_evaluation, id=request.path("id"))
    return request.redirect(request.url(EVALUATIONS), f"{deleted.name} is deleted. Its results stay.")


@with_switch
@page(f"{EVALUATIONS}/{{id}}/diagnosis")
def diagnosis(request: PageRequest) -> Response:
    """The overview fetches this, since a diagnosis takes longer than the rest of that page."""
    evaluation = evaluation_of(request)
    found = request.ask_with_filters(get_diagnosis, id=evaluation.id, **request.period)
    return request.render("evaluation/diagnosis.html", evaluation=evaluation, diagnosis=found)


@with_switch
@page(f"{EVALUATIONS}/{{id}}/results")
def results(request: PageRequest) -> Response:
    evaluation = evaluation_of(request)
    filters = property_filters(request.http.query_params)
    asked = request.given("outcome", "category", "search", "version", "trigger", "offset") | request.period
    if filters:
        asked |= {"properties": filters, "count_up_to": _COUNT_UP_TO}
    found = request.ask_with_filters(list_results, id=evaluation.id, limit=_PAGE_SIZE, **asked)
    return request.render(
        "evaluation/results.html",
        evaluation=evaluation,
        found=found,
        filters=filters,
        size=_PAGE_SIZE,
        count_up_to=asked.get("count_up_to"),
    )


@with_switch
@page(f"{EVALUATIONS}/{{id}}/versions")
def versions(request: PageRequest) -> Response:
    evaluation = evaluation_of(request)
    # One more than is shown, for the last diff.
    found = request.ask(list_versions, id=evaluation.id, limit=_PAGE_SIZE + 1, **request.given("offset"))
    return request.render(
        "evaluation/versions.html",
        evaluation=evaluation,
        versions=list(pairwise([*found.results, None]))[:_PAGE_SIZE],
        count=found.count,
        size=_PAGE_SIZE,
        activity=request.ask(list_activity, id=evaluation.id).results,
    )


@versions.on("roll-back")
def _roll_back(request: PageRequest) -> Response:
    version = request.posted.text("subject")
    saved = request.ask(roll_back, id=request.path("id"), version=version)
    return request.redirect(notice=f"Version {version} is back, as version {saved.version}.")
