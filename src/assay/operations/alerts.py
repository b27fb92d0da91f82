"""Alerts on an evaluation's live results."""

from typing import ClassVar, Literal

from pydantic import Field

from assay.model import Model
from assay.operations.context import Context
from assay.operations.operation import operation
from assay.operations.reports import READ, WRITE, OfEvaluationOrAll, Sent, TestOutcome
from assay.operations.requests import Page, Paged, page_of, patch_of
from assay.reports.alerts.configuration import READ_ONLY_FIELDS, Alert, AlertDefinition

_ALERTS = "llm_analytics/evaluation_alerts/"


class OfAlert(Model):
    id: str
    """The alert's id."""

    def alert(self, context: Context) -> Alert:
        return context.services.reporting.alerts.get(context.project.id, self.id)


@operation(f"GET {_ALERTS}", scope=READ, tool="llma-evaluation-alert-list")
def list_alerts(context: Context, request: OfEvaluationOrAll) -> Page[Alert]:
    """List alerts, newest first. `state` says which are firing."""
    return page_of(context.services.reporting.alerts.all(context.project.id, request.evaluation), request)


@operation(f"GET {_ALERTS}{{id}}/", scope=READ, tool="llma-evaluation-alert-get")
def get_alert(context: Context, request: OfAlert) -> Alert:
    """Get one alert. Secrets are masked."""
    return request.alert(context)


@operation(f"POST {_ALERTS}", scope=WRITE, tool="llma-evaluation-alert-create", status=201)
def create_alert(context: Context, request: AlertDefinition) -> Alert:
    """Watch an evaluation's live results for a real drop, a rate under a threshold, silence or rising skips.

    The targets hear once when an incident starts, with the diagnosis, and once when it is over. `drop`
    needs no threshold: it learns the usual rate from the past week.
    """
    reporting = context.services.reporting
    context.catch_up()
    alert = reporting.alerts.create(request, context.evaluation(request.evaluation), context.key.name)
    reporting.check_alerts()
    return alert


class UpdateAlert(patch_of(AlertDefinition), OfAlert):  # type: ignore[misc]
    read_only: ClassVar[frozenset[str]] = READ_ONLY_FIELDS - {"id"}


@operation(
    f"PATCH {_ALERTS}{{id}}/", f"PUT {_ALERTS}{{id}}/", scope=WRITE, tool="llma-evaluation-alert-update"
)
def update_alert(context: Context, request: UpdateAlert) -> Alert:
    """Change an alert. Send only the fields to change; `delivery_targets` is replaced whole."""
    services, alert = context.services, request.alert(context)
    evaluation = services.evaluations.get(context.project.id, alert.evaluation, deleted=True)
    updated = services.reporting.alerts.update(alert.id, evaluation, request.changes())
    services.reporting.cancel_unwanted(updated)
    services.reporting.check_alerts()
    return updated


@operation(f"DELETE {_ALERTS}{{id}}/", scope=WRITE, tool="llma-evaluation-alert-delete", status=204)
def delete_alert(context: Context, request: OfAlert) -> None:
    """Delete an alert and its events. To keep them, update it with `enabled: false` instead."""
    reporting, alert = context.services.reporting, request.alert(context)
    reporting.alerts.delete(alert)
    reporting.cancel_unwanted(alert)


class AlertEvent(Sent):
    alert: str
    kind: Literal["alert", "recovery"]


class ListAlertEvents(OfAlert, Paged):
    limit: int = Field(10, ge=1, le=1000)


@operation(f"GET {_ALERTS}{{id}}/events/", scope=READ, tool="llma-evaluation-alert-event-list")
def list_alert_events(context: Context, request: ListAlertEvents) -> Page[AlertEvent]:
    """List when an alert fired and recovered, newest first, each with what was sent."""
    alert = request.alert(context)
    count, found = context.services.reporting.messages.page(alert.id, request.limit, request.offset)
    events = [Sent.fields_of(message) | {"alert": alert.id, "kind": message.kind} for message in found]
    return Page(count=count, results=[AlertEvent.model_validate(event) for event in events])


@operation(f"POST {_ALERTS}{{id}}/test/", scope=WRITE, tool="llma-evaluation-alert-test")
def send_alert_test(context: Context, request: OfAlert) -> TestOutcome:
    """Send a short test message to each of an alert's targets, and say how each fared."""
    return TestOutcome.of(context, request.alert(context))
