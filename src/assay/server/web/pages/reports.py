"""An evaluation's reports and alerts, and what they have sent."""

from collections.abc import Sequence

from starlette.responses import Response

from assay.errors import InvalidInput
from assay.operations import alerts, reports
from assay.operations.integrations import list_integrations
from assay.operations.reports import TestOutcome
from assay.reports.targets import MASK, Target, WebhookTarget
from assay.server.web.forms import Fields, Posted
from assay.server.web.pages.editor import EVALUATIONS
from assay.server.web.pages.evaluations import evaluation_of, with_switch
from assay.server.web.routing import page
from assay.server.web.visit import Visit

_REPORTS, _ALERTS = f"{EVALUATIONS}/{{id}}/reports", f"{EVALUATIONS}/{{id}}/alerts"
_LATEST, _PAGE_SIZE = 5, 25

SCHEDULES = {
    "FREQ=DAILY;BYHOUR=9": "Every day at 09:00",
    "FREQ=WEEKLY;BYDAY=MO,TU,WE,TH,FR;BYHOUR=9": "Every weekday at 09:00",
    "FREQ=WEEKLY;BYDAY=MO;BYHOUR=9": "Every Monday at 09:00",
    "FREQ=MONTHLY;BYMONTHDAY=1;BYHOUR=9": "On the first of the month at 09:00",
}


@with_switch
@page(_REPORTS)
def report_list(visit: Visit) -> Response:
    found = visit.ask(reports.list_reports, evaluation=visit.path("id")).results
    return visit.render(
        "evaluation/reports.html",
        evaluation=evaluation_of(visit),
        reports=[
            (report, visit.ask(reports.list_report_runs, id=report.id, **_paging(visit)))
            for report in found
            if visit.query("only", report.id) == report.id
        ],
        schedules=SCHEDULES,
        size=_PAGE_SIZE,
    )


def _paging(visit: Visit) -> Fields:
    """The latest messages of each, or all those of the one that the address names."""
    return {"limit": _PAGE_SIZE} | visit.given("offset") if visit.query("only") else {"limit": _LATEST}


@report_list.on("generate")
def _generate(visit: Visit) -> Response:
    run = visit.ask(reports.generate_report, id=visit.posted.text("subject"))
    return visit.redirect(_tab(visit, _REPORTS) + f"/{run.report}/runs/{run.id}")


@report_list.on("test")
def _test_report(visit: Visit) -> Response:
    return _tested(visit, visit.ask(reports.send_report_test, id=visit.posted.text("subject")))


def _tested(visit: Visit, outcome: TestOutcome) -> Response:
    if failures := [f"{each.target}: {each.error}" for each in outcome.results if each.error]:
        raise InvalidInput("\n".join(["The test message did not reach every target.", *failures]))
    return visit.redirect(notice="The test message reached every target.")


@with_switch
@page(f"{_REPORTS}/{{own_id}}/runs/{{run_id}}")
def report_run(visit: Visit) -> Response:
    run = visit.ask(reports.get_report_run, id=visit.path("own_id"), run_id=visit.path("run_id"))
    return visit.render("evaluation/report_run.html", evaluation=evaluation_of(visit), run=run)


@with_switch
@page(f"{_REPORTS}/new", f"{_REPORTS}/{{own_id}}")
def report_form(visit: Visit) -> Response:
    saved = visit.ask(reports.get_report, id=id) if (id := visit.path("own_id")) else None
    return _form(visit, "evaluation/report_form.html", saved, saved.delivery_targets if saved else [])


report_form.on("reshape")(report_form.show)


@report_form.on("save")
def _save_report(visit: Visit) -> Response:
    posted, when = visit.posted, visit.posted.text("when")
    fields = _shared_fields(posted) | {
        "frequency": "every_n" if when == "every_n" else "scheduled",
        "rrule": {"custom": posted.text("rrule").strip(), "every_n": ""}.get(when, when),
        "timezone_name": posted.optional("timezone_name"),
        "report_prompt_guidance": posted.text("report_prompt_guidance"),
    }
    for name in ("trigger_threshold", "cooldown_minutes", "daily_run_cap", "max_sample_size"):
        fields[name] = posted.number(name)
    if id := visit.path("own_id"):
        saved = visit.ask(reports.update_report, id=id, **fields)
    else:
        saved = visit.ask(reports.create_report, evaluation=visit.path("id"), **fields)
    return _after_saving(visit, _REPORTS, saved.delivery_targets)


@report_form.on("delete")
def _delete_report(visit: Visit) -> Response:
    visit.ask(reports.update_report, id=visit.path("own_id"), deleted=True)
    return visit.redirect(_tab(visit, _REPORTS), "The report is deleted.")


@with_switch
@page(_ALERTS)
def alert_list(visit: Visit) -> Response:
    found = visit.ask(alerts.list_alerts, evaluation=visit.path("id")).results
    return visit.render(
        "evaluation/alerts.html",
        evaluation=evaluation_of(visit),
        alerts=[
            (alert, visit.ask(alerts.list_alert_events, id=alert.id, **_paging(visit)))
            for alert in found
            if visit.query("only", alert.id) == alert.id
        ],
        size=_PAGE_SIZE,
    )


@alert_list.on("test")
def _test_alert(visit: Visit) -> Response:
    return _tested(visit, visit.ask(alerts.send_alert_test, id=visit.posted.text("subject")))


@with_switch
@page(f"{_ALERTS}/new", f"{_ALERTS}/{{own_id}}")
def alert_form(visit: Visit) -> Response:
    saved = visit.ask(alerts.get_alert, id=id) if (id := visit.path("own_id")) else None
    return _form(visit, "evaluation/alert_form.html", saved, saved.delivery_targets if saved else [])


alert_form.on("reshape")(alert_form.show)


@alert_form.on("save")
def _save_alert(visit: Visit) -> Response:
    fields = _shared_fields(visit.posted) | {"kind": (kind := visit.posted.text("kind"))}
    if setting := {"below": "threshold", "silence": "silence_minutes"}.get(kind):
        fields[setting] = visit.posted.number(setting)
    if id := visit.path("own_id"):
        saved = visit.ask(alerts.update_alert, id=id, **fields)
    else:
        saved = visit.ask(alerts.create_alert, evaluation=visit.path("id"), **fields)
    return _after_saving(visit, _ALERTS, saved.delivery_targets)


@alert_form.on("delete")
def _delete_alert(visit: Visit) -> Response:
    visit.ask(alerts.delete_alert, id=visit.path("own_id"))
    return visit.redirect(_tab(visit, _ALERTS), "The alert is deleted.")


def _tab(visit: Visit, path: str) -> str:
    return visit.url(path.format(id=visit.path("id")))


def _form(visit: Visit, template: str, saved: object, targets: Sequence[Target]) -> Response:
    sent = visit.posted.text("form") == "save"
    return visit.render(
        template,
        evaluation=evaluation_of(visit),
        saved=saved,
        targets=_posted_rows(visit.posted) if sent else list(map(_row_of, targets)),
        integrations=visit.ask(list_integrations).results,
        schedules=SCHEDULES,
    )


def _after_saving(visit: Visit, tab: str, targets: Sequence[Target]) -> Response:
    if made := [each for each in targets if isinstance(each, WebhookTarget) and each.secret != MASK]:
        return visit.render("webhook_secrets.html", targets=made, onward=_tab(visit, tab))
    return visit.redirect(_tab(visit, tab), "Saved.")


def _shared_fields(posted: Posted) -> Fields:
    targets = list(map(_target_of, _posted_rows(posted)))
    return {"name": posted.text("name"), "enabled": "enabled" in posted, "delivery_targets": targets}


def _posted_rows(posted: Posted) -> list[Fields]:
    """In the form, every kind of target is one address."""
    names = ("id", "kind", "address", "integration_id")
    rows = [
        {name: posted.text(f"{row}__{name}") for name in names} for row in posted.rows("delivery_targets")
    ]
    return [*rows, dict.fromkeys(names, "")] if posted.adds_to("delivery_targets") else rows


def _row_of(target: Target) -> Fields:
    fields = dict(target)
    address = next(filter(None, map(fields.get, ("value", "channel", "webhook_url", "url"))))
    kind = "channel" if fields.get("channel") else target.type
    return {"id": target.id, "kind": kind, "address": address, "integration_id": fields.get("integration_id")}


def _target_of(row: Fields) -> Fields:
    address, saved = row["address"].strip(), {"id": row["id"]} if row["id"] else {}
    if row["kind"] == "channel":
        return saved | {"type": "slack", "channel": address, "integration_id": row["integration_id"] or None}
    if row["kind"] == "webhook" and address.endswith(MASK):
        saved["secret"] = MASK
    return saved | {"type": row["kind"], "value" if row["kind"] == "email" else "url": address}
