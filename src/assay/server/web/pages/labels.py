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
from assay.server.web.page_request import PageRequest
from assay.server.web.pages.editor import EVALUATIONS
from assay.server.web.pages.evaluations import evaluation_of, with_switch
from assay.server.web.routing import page

_PAGE_SIZE = 10


@with_switch
@page(f"{EVALUATIONS}/{{id}}/labels")
def calibration(request: PageRequest) -> Response:
    evaluation = evaluation_of(request)
    if not evaluation.output_config.has_rule:
        return request.render("evaluation/labels.html", evaluation=evaluation)
    return request.render(
        "evaluation/labels.html",
        evaluation=evaluation,
        calibration=request.ask_with_filters(get_calibration, id=evaluation.id, **request.period),
        disagreements=request.ask(
            list_disagreements, id=evaluation.id, limit=_PAGE_SIZE, **request.given("offset")
        ),
        size=_PAGE_SIZE,
    )


@calibration.on("review")
def _review(request: PageRequest) -> Response:
    _save(request, reviewed=True)
    return request.redirect(notice="The label is changed.")


@calibration.on("import")
def _import(request: PageRequest) -> Response:
    try:
        text = request.posted.file("csv").decode("utf-8-sig")
    except UnicodeDecodeError:
        raise InvalidInput("This file is not UTF-8 text. Save it as CSV UTF-8.", attr="csv") from None
    at_random = "random_sample" in request.posted
    saved = request.ask(import_labels, id=request.path("id"), csv=text, random_sample=at_random)
    notice = f"Labels imported: {saved.saved:,}."
    if missing := saved.not_found:
        notice += f" Not found in this project: {len(missing):,}, such as {missing[0]}."
    return request.redirect(notice=notice)


@with_switch
@page(f"{EVALUATIONS}/{{id}}/labels/queue")
def queue(request: PageRequest) -> Response:
    evaluation = evaluation_of(request)
    drawn = request.ask(draw_label_queue, id=evaluation.id, limit=1, **request.period)
    return request.render("evaluation/queue.html", evaluation=evaluation, queue=drawn)


@queue.on("label")
def _label(request: PageRequest) -> Response:
    _save(request, reviewed=False)
    return request.redirect(request.here(last=request.posted.text("subject")))


@queue.on("undo")
def _undo(request: PageRequest) -> Response:
    request.ask(delete_label, id=request.path("id"), target_id=request.posted.text("subject"))
    return request.redirect(request.here(last=None))


def _save(request: PageRequest, *, reviewed: bool) -> None:
    text = request.posted.text
    label = {"target_id": text("subject"), "label": text("label"), "note": text("note")}
    request.ask(save_labels, id=request.path("id"), labels=[label], reviewed=reviewed)
