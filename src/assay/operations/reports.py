"""Evaluation reports: their settings, their runs, and sending one now."""

from datetime import datetime
from typing import ClassVar

from pydantic import AliasChoices, Field

from assay.errors import InvalidInput, NotFound
from assay.model import Model
from assay.operations.context import Context
from assay.operations.operation import operation
from assay.operations.requests import Page, Paged, page_of, patch_of
from assay.reports.configuration import READ_ONLY_FIELDS, Report, ReportDefinition
from assay.reports.content import Content, Metrics
from assay.reports.messages import Delivery, DeliveryStatus, History, SavedMessage, Trigger
from assay.reports.subscriptions import SavedSubscription
from assay.results.period import Period
from assay.store.accounts.api_keys import Scope

READ: tuple[Scope, ...] = ("evaluation:read", "llm_analytics:read")
WRITE: tuple[Scope, ...] = ("evaluation:write", "llm_analytics:write")
_REPORTS = "llm_analytics/evaluation_reports/"


class ReportView(Report, History):
    @classmethod
    def of(cls, context: Context, report: Report) -> "ReportView":
        history = context.services.reporting.messages.history(report.id)
        return cls.model_construct(**dict(report), **dict(history))


class Sent(Model):
    id: str
    content: Content | None
    """Null while it is being written."""
    period_start: datetime
    period_end: datetime
    delivery_status: DeliveryStatus
    """`generated` is saved, with no target to send to. A failure that is retried may yet be delivered."""
    delivery_errors: list[str]
    deliveries: list[Delivery]
    created_at: datetime

    @staticmethod
    def fields_of(message: SavedMessage) -> dict[str, object]:
        return {name: getattr(message, name) for name in Sent.model_fields}


class Run(Sent):
    report: str
    trigger: Trigger
    metadata: Metrics | None
    """The same as `content.metrics`."""

    @classmethod
    def of(cls, message: SavedMessage) -> "Run":
        own = {"report": message.source_id, "trigger": message.trigger}
        metrics = message.content.metrics if message.content else None
        return cls.model_validate(cls.fields_of(message) | own | {"metadata": metrics})


class OfReport(Model):
    id: str = Field(validation_alias=AliasChoices("id", "report_id", "reportId"))
    """The report's id, not the evaluation's."""

    def report(self, context: Context) -> Report:
        report = context.services.reporting.reports.get(context.project.id, self.id)
        if report.deleted:
            raise NotFound(f"Report {self.id} was deleted. Update it with `deleted: false` to restore it.")
        return report


class OfEvaluationOrAll(Paged):
    evaluation: str | None = Field(
        None, validation_alias=AliasChoices("evaluation", "evaluation_id", "evaluationId")
    )
    """Only those of this evaluation."""


class ListReports(OfEvaluationOrAll):
    deleted: bool = False
    """List the deleted ones instead."""


@operation(f"GET {_REPORTS}", scope=READ, tool="llma-evaluation-report-list")
def list_reports(context: Context, request: ListReports) -> Page[ReportView]:
    """List the settings of reports, newest first. An evaluation has none until one is created."""
    found = context.services.reporting.reports.all(context.project.id, request.evaluation)
    page = page_of([report for report in found if report.deleted == request.deleted], request)
    return Page(count=page.count, results=[ReportView.of(context, report) for report in page.results])


@operation(f"GET {_REPORTS}{{id}}/", scope=READ, tool="llma-evaluation-report-get")
def get_report(context: Context, request: OfReport) -> ReportView:
    """Get a report's settings, and when it comes next. Secrets are masked."""
    return ReportView.of(context, request.report(context))


@operation(f"POST {_REPORTS}", scope=WRITE, tool="llma-evaluation-report-create", status=201)
def create_report(context: Context, request: ReportDefinition) -> ReportView:
    """Add a recurring report to an evaluation, by e-mail, Slack or webhook. An evaluation can have several.

    Use `frequency: scheduled` with an `rrule` and `timezone_name`, or `frequency: every_n` with a
    `trigger_threshold`. A numeric or categorical evaluation needs a passing rule first.
    """
    evaluation = context.evaluation(request.evaluation)
    context.catch_up()  # what arrived before the report is not new to it
    reports = context.services.reporting.reports
    return ReportView.of(context, reports.create(request, evaluation, context.key.name))


class UpdateReport(patch_of(ReportDefinition), OfReport):  # type: ignore[misc]
    read_only: ClassVar[frozenset[str]] = READ_ONLY_FIELDS - {"id"}


@operation(
    f"PATCH {_REPORTS}{{id}}/", f"PUT {_REPORTS}{{id}}/", scope=WRITE, tool="llma-evaluation-report-update"
)
def update_report(context: Context, request: UpdateReport) -> ReportView:
    """Change a report. Send only the fields to change; `delivery_targets` is replaced whole.

    `enabled: false` pauses it and `deleted: true` removes it. Either cancels what is still to be sent.
    """
    services, changes = context.services, request.changes()
    report = services.reporting.reports.get(context.project.id, request.id)
    if changes.get("rrule") and changes["rrule"] != report.rrule:
        changes.setdefault("frequency", "scheduled")
    evaluation = services.evaluations.get(context.project.id, report.evaluation, deleted=True)
    updated = services.reporting.reports.update(report.id, evaluation, changes)
    services.reporting.cancel_unwanted(updated)
    return ReportView.of(context, updated)


class GenerateReport(OfReport):
    date_from: str | None = None
    """ISO 8601, or a distance back such as -30d. The default is one turn of the schedule, or else 7 days."""
    date_to: str | None = None
    """The same. The default is now."""


@operation(
    f"POST {_REPORTS}{{id}}/generate/", scope=WRITE, tool="llma-evaluation-report-generate", status=202
)
def generate_report(context: Context, request: GenerateReport) -> Run:
    """Write a report now and send it to its targets. It includes backfilled results, and leaves the automatic
    reports as they are. If `content` is still null, list the runs again shortly.
    """
    report, period = request.report(context), None
    context.catch_up()
    if request.date_from:
        period = Period.parse(request.date_from, request.date_to, report.zone)
    elif request.date_to:
        raise InvalidInput("`date_to` needs a `date_from`.", attr="date_from")
    return Run.of(context.services.reporting.generate(report, context.evaluation(report.evaluation), period))


class ListRuns(OfReport, Paged):
    limit: int = Field(10, ge=1, le=1000)


@operation(f"GET {_REPORTS}{{id}}/runs/", scope=READ, tool="llma-evaluation-report-run-list")
def list_report_runs(context: Context, request: ListRuns) -> Page[Run]:
    """List a report's runs, newest first, each with what was sent, its figures and its passing rule."""
    reporting = context.services.reporting
    report = reporting.reports.get(context.project.id, request.id)
    count, found = reporting.messages.page(report.id, request.limit, request.offset)
    return Page(count=count, results=[Run.of(message) for message in found])


class OfRun(OfReport):
    run_id: str


@operation(f"GET {_REPORTS}{{id}}/runs/{{run_id}}/", scope=READ)
def get_report_run(context: Context, request: OfRun) -> Run:
    """Get one run of a report, also while it is being written."""
    reporting = context.services.reporting
    report = reporting.reports.get(context.project.id, request.id)
    return Run.of(reporting.messages.get(context.project.id, request.run_id, report.id))


class TestOutcome(Model):
    results: list[Delivery]

    @classmethod
    def of(cls, context: Context, source: SavedSubscription) -> "TestOutcome":
        if not source.delivery_targets:
            raise InvalidInput("There is no target to test. Add one first.", attr="delivery_targets")
        return cls(
            results=context.services.reporting.send_test(source, context.evaluation(source.evaluation))
        )


@operation(f"POST {_REPORTS}{{id}}/test/", scope=WRITE, tool="llma-evaluation-report-test")
def send_report_test(context: Context, request: OfReport) -> TestOutcome:
    """Send a short test message to each of a report's targets, and say how each fared."""
    return TestOutcome.of(context, request.report(context))
