"""Calibration, the labelling queue, and the review of disagreements."""

from starlette.responses import Response

from assay.errors import InvalidInput
from assay.operations.labels import (
    delete_label,
    draw_label_queue,
    get_calibration,
    import_labels,
    list_disagreements,
    save_labels,
)
from assay.server.web.pages.editor import EVALUATIONS
from assay.server.web.pages.evaluations import evaluation_of, with_switch
from assay.server.web.routing import page
from assay.server.web.visit import Visit

_PAGE_SIZE = 10


@with_switch
@page(f"{EVALUATIONS}/{{id}}/labels")
def calibration(visit: Visit) -> Response:
    evaluation = evaluation_of(visit)
    if not evaluation.output_config.has_rule:
        return visit.render("evaluation/labels.html", evaluation=evaluation)
    return visit.render(
        "evaluation/labels.html",
        evaluation=evaluation,
        calibration=visit.ask_with_filters(get_calibration, id=evaluation.id, **visit.period),
        disagreements=visit.ask(
            list_disagreements, id=evaluation.id, limit=_PAGE_SIZE, **visit.given("offset")
        ),
        size=_PAGE_SIZE,
    )


@calibration.on("review")
def _review(visit: Visit) -> Response:
    _save(visit, reviewed=True)
    return visit.redirect(notice="The label is changed.")


@calibration.on("import")
def _import(visit: Visit) -> Response:
    try:
        text = visit.posted.file("csv").decode("utf-8-sig")
    except UnicodeDecodeError:
        raise InvalidInput("This file is not UTF-8 text. Save it as CSV UTF-8.", attr="csv") from None
    at_random = "random_sample" in visit.posted
    saved = visit.ask(import_labels, id=visit.path("id"), csv=text, random_sample=at_random)
    notice = f"Labels imported: {saved.saved:,}."
    if missing := saved.not_found:
        notice += f" Not found in this project: {len(missing):,}, such as {missing[0]}."
    return visit.redirect(notice=notice)


@with_switch
@page(f"{EVALUATIONS}/{{id}}/labels/queue")
def queue(visit: Visit) -> Response:
    evaluation = evaluation_of(visit)
    drawn = visit.ask(draw_label_queue, id=evaluation.id, limit=1, **visit.period)
    return visit.render("evaluation/queue.html", evaluation=evaluation, queue=drawn)


@queue.on("label")
def _label(visit: Visit) -> Response:
    _save(visit, reviewed=False)
    return visit.redirect(visit.here(last=visit.posted.text("subject")))


@queue.on("undo")
def _undo(visit: Visit) -> Response:
    visit.ask(delete_label, id=visit.path("id"), target_id=visit.posted.text("subject"))
    return visit.redirect(visit.here(last=None))


def _save(visit: Visit, *, reviewed: bool) -> None:
    text = visit.posted.text
    label = {"target_id": text("subject"), "label": text("label"), "note": text("note")}
    visit.ask(save_labels, id=visit.path("id"), labels=[label], reviewed=reviewed)
