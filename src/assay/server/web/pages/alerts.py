"""An evaluation's alerts, and what they have sent."""

from starlette.responses import Response

from assay.operations import alerts
from assay.server.web.pages import delivery
from assay.server.web.pages.editor import EVALUATIONS
from assay.server.web.pages.evaluations import evaluation_of, with_switch
from assay.server.web.routing import page
from assay.server.web.visit import Visit

_ALERTS = f"{EVALUATIONS}/{{id}}/alerts"


@with_switch
@page(_ALERTS)
def alert_list(visit: Visit) -> Response:
    found = visit.ask(alerts.list_alerts, evaluation=visit.path("id")).results
    return visit.render(
        "evaluation/alerts.html",
        evaluation=evaluation_of(visit),
        alerts=[
            (alert, visit.ask(alerts.list_alert_events, id=alert.id, **delivery.paging(visit)))
            for alert in found
            if visit.query("only", alert.id) == alert.id
        ],
        size=delivery.PAGE_SIZE,
        held_back=delivery.why_nothing_is_sent(visit),
    )


@alert_list.on("test")
def _test_alert(visit: Visit) -> Response:
    return delivery.after_test(visit, visit.ask(alerts.send_alert_test, id=visit.posted.text("subject")))


@with_switch
@page(f"{_ALERTS}/new", f"{_ALERTS}/{{own_id}}")
def alert_form(visit: Visit) -> Response:
    saved = visit.ask(alerts.get_alert, id=id) if (id := visit.path("own_id")) else None
    return delivery.show_form(visit, "evaluation/alert_form.html", saved)


alert_form.on("reshape")(alert_form.show)


@alert_form.on("save")
def _save_alert(visit: Visit) -> Response:
    fields = delivery.shared_fields(visit.posted) | {"kind": (kind := visit.posted.text("kind"))}
    if setting := {"below": "threshold", "silence": "silence_minutes"}.get(kind):
        fields[setting] = visit.posted.number(setting)
    if id := visit.path("own_id"):
        saved = visit.ask(alerts.update_alert, id=id, **fields)
    else:
        saved = visit.ask(alerts.create_alert, evaluation=visit.path("id"), **fields)
    return delivery.after_saving(visit, _ALERTS, saved.delivery_targets)


@alert_form.on("delete")
def _delete_alert(visit: Visit) -> Response:
    visit.ask(alerts.delete_alert, id=visit.path("own_id"))
    return visit.redirect(delivery.tab_url(visit, _ALERTS), "The alert is deleted.")
