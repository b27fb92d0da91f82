"""Backfills: the estimate, the start, and progress."""

from starlette.responses import Response

from assay.operations.backfills import cancel_backfill, create_backfill, estimate_backfill, list_backfills
from assay.server.web.forms import Fields
from assay.server.web.pages.editor import EVALUATIONS
from assay.server.web.pages.evaluations import evaluation_of, with_switch
from assay.server.web.routing import page
from assay.server.web.visit import Visit


@with_switch
@page(f"{EVALUATIONS}/{{id}}/backfills")
def backfills(visit: Visit) -> Response:
    evaluation = evaluation_of(visit)
    # The page polls for progress, and an estimate is too dear to repeat for that.
    wanted = visit.query("window_start") and not visit.is_partial
    return visit.render(
        "evaluation/backfills.html",
        evaluation=evaluation,
        estimate=visit.ask_with_filters(estimate_backfill, **_plan(visit)) if wanted else None,
        backfills=visit.ask(list_backfills, id=evaluation.id).results,
    )


def _plan(visit: Visit) -> Fields:
    return {"id": visit.path("id")} | visit.given("window_start", "window_end", "rerun_existing")


@backfills.on("start")
def _start(visit: Visit) -> Response:
    visit.ask(create_backfill, **_plan(visit))
    return visit.redirect(visit.own_path, "The backfill has started.")


@backfills.on("cancel")
def _cancel(visit: Visit) -> Response:
    visit.ask(cancel_backfill, id=visit.path("id"), backfill_id=visit.posted.text("subject"))
    return visit.redirect(notice="The backfill is cancelled. What it scored stays.")
