"""An evaluation's reports, and what they have sent."""

from starlette.responses import Response

from assay.operations import reports
from assay.server.web.page_request import PageRequest
from assay.server.web.pages import delivery
from assay.server.web.pages.editor import EVALUATIONS
from assay.server.web.pages.evaluations import evaluation_of, with_switch
from assay.server.web.routing import page

_REPORTS = f"{EVALUATIONS}/{{id}}/reports"

SCHEDULES = {
    "FREQ=DAILY;BYHOUR=9": "Every day at 09:00",
    "FREQ=WEEKLY;BYDAY=MO,TU,WE,TH,FR;BYHOUR=9": "Every weekday at 09:00",
    "FREQ=WEEKLY;BYDAY=MO;BYHOUR=9": "Every Monday at 09:00",
    "FREQ=MONTHLY;BYMONTHDAY=1;BYHOUR=9": "On the first of the month at 09:00",
}


@with_switch
@page(_REPORTS)
def report_list(request: PageRequest) -> Response:
    found = request.ask(reports.list_reports, evaluation=request.path("id")).results
    return request.render(
        "evaluation/reports.html",
        evaluation=evaluation_of(request),
        reports=[
            (report, request.ask(reports.list_report_runs, id=report.id, **delivery.paging(request)))
            for report in found
            if request.query("only", report.id) == report.id
        ],
        schedules=SCHEDULES,
        size=delivery.PAGE_SIZE,
        held_back=delivery.why_nothing_is_sent(request),
    )


@report_list.on("generate")
def _generate(request: PageRequest) -> Response:
    run = request.ask(reports.generate_report, id=request.posted.text("subject"))
    return request.redirect(delivery.tab_url(request, _REPORTS) + f"/{run.report}/runs/{run.id}")


@report_list.on("test")
def _test_report(request: PageRequest) -> Response:
    return delivery.after_test(
        request, request.ask(reports.send_report_test, id=request.posted.text("subject"))
    )


@with_switch
@page(f"{_REPORTS}/{{own_id}}/runs/{{run_id}}")
def report_run(request: PageRequest) -> Response:
    run = request.ask(reports.get_report_run, id=request.path("own_id"), run_id=request.path("run_id"))
    return request.render("evaluation/report_run.html", evaluation=evaluation_of(request), run=run)


@with_switch
@page(f"{_REPORTS}/new", f"{_REPORTS}/{{own_id}}")
def report_form(request: PageRequest) -> Response:
    id = request.path("own_id")
    saved = request.ask(reports.get_report, id=id) if id else None
    return delivery.show_form(
        request,
        "evaluation/report_form.html",
        saved,
        schedules=SCHEDULES,
    )


report_form.on("reshape")(report_form.show)


@report_form.on("save")
def _save_report(request: PageRequest) -> Response:
    posted = request.posted
    when = request.posted.text("when")
    fields = delivery.shared_fields(posted) | {
        "frequency": "every_n" if when == "every_n" else "scheduled",
        "rrule": {"custom": posted.text("rrule").strip(), "every_n": ""}.get(when, when),
        "timezone_name": posted.optional("timezone_name"),
        "report_prompt_guidance": posted.text("report_prompt_guidance"),
    }
    for name in ("trigger_threshold", "cooldown_minutes", "daily_run_cap", "max_sample_size"):
        fields[name] = posted.number(name)
    if id := request.path("own_id"):
        saved = request.ask(reports.update_report, id=id, **fields)
    else:
        saved = request.ask(reports.create_report, evaluation=request.path("id"), **fields)
    return delivery.after_saving(request, _REPORTS, saved.delivery_targets)


@report_form.on("delete")
def _delete_report(request: PageRequest) -> Response:
    request.ask(reports.update_report, id=request.path("own_id"), deleted=True)
    return request.redirect(delivery.tab_url(request, _REPORTS), "The report is deleted.")
