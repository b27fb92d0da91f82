"""An evaluation's alerts, and what they have sent."""

from starlette.responses import Response

from assay.operations import alerts
from assay.server.web.page_request import PageRequest
from assay.server.web.pages import delivery
from assay.server.web.pages.editor import EVALUATIONS
from assay.server.web.pages.evaluations import evaluation_of, with_switch
from assay.server.web.routing import page

_ALERTS = f"{EVALUATIONS}/{{id}}/alerts"


@with_switch
@page(_ALERTS)
def alert_list(request: PageRequest) -> Response:
    found = request.ask(alerts.list_alerts, evaluation=request.path("id")).results
    return request.render(
        "evaluation/alerts.html",
        evaluation=evaluation_of(request),
        alerts=[
            (alert, request.ask(alerts.list_alert_events, id=alert.id, **delivery.paging(request)))
            for alert in found
            if request.query("only", alert.id) == alert.id
        ],
        size=delivery.PAGE_SIZE,
        held_back=delivery.why_nothing_is_sent(request),
    )


@alert_list.on("test")
def _test_alert(request: PageRequest) -> Response:
    return delivery.after_test(
        request, request.ask(alerts.send_alert_test, id=request.posted.text("subject"))
    )


@with_switch
@page(f"{_ALERTS}/new", f"{_ALERTS}/{{own_id}}")
def alert_form(request: PageRequest) -> Response:
    id = request.path("own_id")
    saved = request.ask(alerts.get_alert, id=id) if id else None
    return delivery.show_form(request, "evaluation/alert_form.html", saved)


alert_form.on("reshape")(alert_form.show)


@alert_form.on("save")
def _save_alert(request: PageRequest) -> Response:
    kind = request.posted.text("kind")
    fields = delivery.shared_fields(request.posted) | {"kind": kind}
    if setting := {"below": "threshold", "silence": "silence_minutes"}.get(kind):
        fields[setting] = request.posted.number(setting)
    if id := request.path("own_id"):
        saved = request.ask(alerts.update_alert, id=id, **fields)
    else:
        saved = request.ask(alerts.create_alert, evaluation=request.path("id"), **fields)
    return delivery.after_saving(request, _ALERTS, saved.delivery_targets)


@alert_form.on("delete")
def _delete_alert(request: PageRequest) -> Response:
    request.ask(alerts.delete_alert, id=request.path("own_id"))
    return request.redirect(delivery.tab_url(request, _ALERTS), "The alert is deleted.")
