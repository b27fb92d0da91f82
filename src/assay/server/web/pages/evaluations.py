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
from assay.server.web.pages.editor import EVALUATIONS
from assay.server.web.routing import Page, page
from assay.server.web.visit import Visit

_PAGE_SIZE = 50
_COUNT_UP_TO = 1000
"""A property filter reads the events of the whole period to count, which is slow."""


def evaluation_of(visit: Visit) -> EvaluationView:
    return visit.ask(get_evaluation, id=visit.path("id"))


def with_switch(tab: Page) -> Page:
    """Each page of an evaluation has its on/off switch."""
    tab.on("switch")(_switch)
    return tab


def _switch(visit: Visit) -> Response:
    enabled = visit.posted.text("enabled") == "true"
    saved = visit.ask(update_evaluation, id=visit.posted.text("subject"), enabled=enabled)
    return visit.redirect(notice=f"{saved.name} is {'on' if enabled else 'off'}.")


@with_switch
@page(EVALUATIONS, "/ai-evals", "/llm-analytics/evaluations")
def evaluations(visit: Visit) -> Response:
    listed = visit.ask(list_evaluations, limit=1000, order_by="name", **visit.given("search", "deleted"))
    ids = [each.id for each in listed.results]
    overview = visit.ask_with_filters(get_overview, evaluation_ids=ids, **visit.period)
    return visit.render(
        "evaluations.html",
        evaluations=listed.results,
        unlisted=listed.count - len(listed.results),
        generations=overview.generations if overview else None,
        trends={trend.evaluation_id: trend for trend in overview.results} if overview else {},
        deleted=visit.ask(list_evaluations, limit=1, deleted=True).count,
        firing=_with_alert_firing(visit),
    )


def _with_alert_firing(visit: Visit) -> set[str]:
    """Evaluation ids."""
    return {each.evaluation for each in visit.ask(list_alerts, limit=1000).results if each.state == "firing"}


@evaluations.on("restore")
def _restore(visit: Visit) -> Response:
    saved = visit.ask(update_evaluation, id=visit.posted.text("subject"), deleted=False)
    return visit.redirect(visit.links.evaluation(saved.id), f"{saved.name} is restored, and off.")


@with_switch
@page(f"{EVALUATIONS}/{{id}}", "/llm-analytics/evaluations/{id}")
def overview(visit: Visit) -> Response:
    evaluation = evaluation_of(visit)
    summary = visit.ask_with_filters(get_summary, id=evaluation.id, **visit.period)
    outcome = "fail" if evaluation.output_config.has_rule else None
    newest = {"outcome": outcome, "limit": 5, "count_up_to": 1} | visit.period
    latest = summary and visit.ask(list_results, id=evaluation.id, **newest)
    is_idle_judge = evaluation.evaluation_type == "llm_judge" and not evaluation.enabled
    return visit.render(
        "evaluation/overview.html",
        evaluation=evaluation,
        summary=summary,
        latest=latest,
        firing=_with_alert_firing(visit),
        cost=visit.ask(estimate_cost, id=evaluation.id) if is_idle_judge else None,
        backfills=visit.ask(list_backfills, id=evaluation.id, limit=1).results,
    )


@overview.on("delete")
def _delete(visit: Visit) -> Response:
    deleted = visit.ask(delete_evaluation, id=visit.path("id"))
    return visit.redirect(visit.url(EVALUATIONS), f"{deleted.name} is deleted. Its results stay.")


@with_switch
@page(f"{EVALUATIONS}/{{id}}/diagnosis")
def diagnosis(visit: Visit) -> Response:
    """The overview fetches this, since a diagnosis takes longer than the rest of that page."""
    evaluation = evaluation_of(visit)
    found = visit.ask_with_filters(get_diagnosis, id=evaluation.id, **visit.period)
    return visit.render("evaluation/diagnosis.html", evaluation=evaluation, diagnosis=found)


@with_switch
@page(f"{EVALUATIONS}/{{id}}/results")
def results(visit: Visit) -> Response:
    evaluation, filters = evaluation_of(visit), property_filters(visit)
    asked = visit.given("outcome", "category", "search", "version", "trigger", "offset") | visit.period
    if filters:
        asked |= {"properties": filters, "count_up_to": _COUNT_UP_TO}
    found = visit.ask_with_filters(list_results, id=evaluation.id, limit=_PAGE_SIZE, **asked)
    return visit.render(
        "evaluation/results.html",
        evaluation=evaluation,
        found=found,
        filters=filters,
        size=_PAGE_SIZE,
        count_up_to=asked.get("count_up_to"),
    )


@with_switch
@page(f"{EVALUATIONS}/{{id}}/versions")
def versions(visit: Visit) -> Response:
    evaluation = evaluation_of(visit)
    # One more than is shown, for the last diff.
    found = visit.ask(list_versions, id=evaluation.id, limit=_PAGE_SIZE + 1, **visit.given("offset"))
    return visit.render(
        "evaluation/versions.html",
        evaluation=evaluation,
        versions=list(pairwise([*found.results, None]))[:_PAGE_SIZE],
        count=found.count,
        size=_PAGE_SIZE,
        activity=visit.ask(list_activity, id=evaluation.id).results,
    )


@versions.on("roll-back")
def _roll_back(visit: Visit) -> Response:
    version = visit.posted.text("subject")
    saved = visit.ask(roll_back, id=visit.path("id"), version=version)
    return visit.redirect(notice=f"Version {version} is back, as version {saved.version}.")
