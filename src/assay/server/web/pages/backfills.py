"""Backfills: the estimate, the start, and progress."""

from starlette.responses import Response

from assay.operations.backfills import cancel_backfill, create_backfill, estimate_backfill, list_backfills
from assay.server.web.forms import Fields
from assay.server.web.page_request import PageRequest
from assay.server.web.pages.editor import EVALUATIONS
from assay.server.web.pages.evaluations import evaluation_of, with_switch
from assay.server.web.routing import page


@with_switch
@page(f"{EVALUATIONS}/{{id}}/backfills")
def backfills(request: PageRequest) -> Response:
    evaluation = evaluation_of(request)
    # The page polls for progress, and an estimate is too dear to repeat for that.
    wanted = request.query("window_start") and not request.is_partial
    return request.render(
        "evaluation/backfills.html",
        evaluation=evaluation,
        estimate=request.ask_with_filters(estimate_backfill, **_plan(request)) if wanted else None,
        backfills=request.ask(list_backfills, id=evaluation.id).results,
    )


def _plan(request: PageRequest) -> Fields:
    return {"id": request.path("id")} | request.given("window_start", "window_end", "rerun_existing")


@backfills.on("start")
def _start(request: PageRequest) -> Response:
    request.ask(create_backfill, **_plan(request))
    return request.redirect(request.own_path, "The backfill has started.")


@backfills.on("cancel")
def _cancel(request: PageRequest) -> Response:
    request.ask(cancel_backfill, id=request.path("id"), backfill_id=request.posted.text("subject"))
    return request.redirect(notice="The backfill is cancelled. What it scored stays.")
