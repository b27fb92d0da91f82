"""An evaluation's reports, and what they have sent."""

from starlette.responses import Response

from assay.operations import reports
from assay.server.web.pages import delivery
from assay.server.web.pages.editor import EVALUATIONS
from assay.server.web.pages.evaluations import evaluation_of, with_switch
from assay.server.web.routing import page
from assay.server.web.visit import Visit

_REPORTS = f"{EVALUATIONS}/{{id}}/reports"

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
            (report, visit.ask(reports.list_report_runs, id=report.id, **delivery.paging(visit)))
            for report in found
            if visit.query("only", report.id) == report.id
        ],
        schedules=SCHEDULES,
        size=delivery.PAGE_SIZE,
        held_back=delivery.why_nothing_is_sent(visit),
    )


@report_list.on("generate")
def _generate(visit: Visit) -> Response:
    run = visit.ask(reports.generate_report, id=visit.posted.text("subject"))
    return visit.redirect(delivery.tab_url(visit, _REPORTS) + f"/{run.report}/runs/{run.id}")


@report_list.on("test")
def _test_report(visit: Visit) -> Response:
    return delivery.after_test(visit, visit.ask(reports.send_report_test, id=visit.posted.text("subject")))


@with_switch
@page(f"{_REPORTS}/{{own_id}}/runs/{{run_id}}")
def report_run(visit: Visit) -> Response:
    run = visit.ask(reports.get_report_run, id=visit.path("own_id"), run_id=visit.path("run_id"))
    return visit.render("evaluation/report_run.html", evaluation=evaluation_of(visit), run=run)


@with_switch
@page(f"{_REPORTS}/new", f"{_REPORTS}/{{own_id}}")
def report_form(visit: Visit) -> Response:
    saved = visit.ask(reports.get_report, id=id) if (id := visit.path("own_id")) else None
    return delivery.show_form(
        visit,
        "evaluation/report_form.html",
        saved,
        schedules=SCHEDULES,
    )


report_form.on("reshape")(report_form.show)


@report_form.on("save")
def _save_report(visit: Visit) -> Response:
    posted, when = visit.posted, visit.posted.text("when")
    fields = delivery.shared_fields(posted) | {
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
    return delivery.after_saving(visit, _REPORTS, saved.delivery_targets)


@report_form.on("delete")
def _delete_report(visit: Visit) -> Response:
    visit.ask(reports.update_report, id=visit.path("own_id"), deleted=True)
    return visit.redirect(delivery.tab_url(visit, _REPORTS), "The report is deleted.")
