"""A report as its author writes it, and as it is saved."""

from datetime import UTC, datetime, timedelta
from typing import Any, Literal
from zoneinfo import ZoneInfo

import sqlalchemy as sa
from pydantic import Field

from assay.errors import InvalidInput
from assay.evaluations.definition import ModelConfiguration
from assay.evaluations.evaluation import Evaluation
from assay.llm.providers import known_provider
from assay.reports.addresses import AddressBook
from assay.reports.clock import is_ahead
from assay.reports.schedule import Schedule
from assay.reports.subscriptions import SAVED_FIELDS, SavedSubscription, Subscription, Subscriptions
from assay.store.accounts.projects import ZoneName
from assay.store.store import Store
from assay.store.tables.reports import reports
from assay.times import now

Frequency = Literal["every_n", "scheduled"]

READ_ONLY_FIELDS = SAVED_FIELDS | {
    *("next_delivery_date", "covered_until", "last_delivered_at"),
    *("generated_report_count", "last_generated_at"),
}
_YEARS = range(2000, 2200)
_SETBACK_TO_SIT_OUT = timedelta(days=1)
"""A clock that is set back by less than this makes no report come a second time."""


class ReportDefinition(Subscription):
    read_only = READ_ONLY_FIELDS

    frequency: Frequency | None = None
    """`scheduled` follows `rrule`, and `every_n` comes after `trigger_threshold` new results. The default
    is `scheduled` if there is an `rrule`."""
    rrule: str = Field("", max_length=300)
    """Hourly at most, such as FREQ=WEEKLY;BYDAY=MO;BYHOUR=9."""
    timezone_name: ZoneName | None = None
    """The zone of the rule's hours and of the report's times. The default is the project's."""
    starts_at: datetime | None = None
    """The rule counts from here, and takes from it any day or time that it omits. The default is now."""
    trigger_threshold: int = Field(100, ge=1, le=10**9)
    """For `every_n`: how many new results make a report. N/A counts, and skipped results do not."""
    cooldown_minutes: int = Field(60, ge=0, le=525_600)
    """For `every_n`: the least time between two reports."""
    daily_run_cap: int = Field(10, ge=1, le=1440)
    """For `every_n`: the most reports in a day."""
    report_prompt_guidance: str = Field("", max_length=10_000)
    """What the narrative should dwell on, its tone or its language."""
    model_configuration: ModelConfiguration | None = None
    """The model that writes the narrative. The default is the evaluation's judge, or else the project's."""
    max_sample_size: int = Field(200, ge=0, le=10_000)
    """The most results that the model is shown. With 0 there is no narrative, and no model is called."""
    deleted: bool = False
    """Hides the report and stops it. Its runs stay, and setting this to false restores it."""

    @property
    def active(self) -> bool:
        return self.enabled and not self.deleted

    @property
    def zone(self) -> ZoneInfo:
        return ZoneInfo(self.timezone_name or "UTC")

    def schedule(self) -> Schedule:
        return Schedule(self.rrule, self.starts_at or now(), self.zone)


class Report(ReportDefinition, SavedSubscription):
    read_only = frozenset()

    next_delivery_date: datetime | None
    covered_until: datetime | None
    """Where the last automatic report ended, and the next one begins."""


def is_reportable(evaluation: Evaluation) -> bool:
    return evaluation.output_config.has_rule or evaluation.output_type == "sentiment"


def check_reportable(evaluation: Evaluation) -> None:
    if not is_reportable(evaluation):
        raise InvalidInput(
            f"This {evaluation.output_type} evaluation has no passing rule, so it has no failures to tell"
            " of. Set `output_config.passing_rule` on it first.",
            code="no_passing_rule",
            attr="evaluation",
        )


class Reports(Subscriptions[ReportDefinition, Report]):
    table = reports
    noun = "report"
    written = ReportDefinition
    stored = Report

    def __init__(self, store: Store, addresses: AddressBook) -> None:
        super().__init__(store.database, addresses)
        self._accounts = store.accounts

    def reopen_period(self, connection: sa.Connection, id: str, start: datetime, end: datetime) -> None:
        """Leave a period that could not be read to the next automatic report."""
        its_latest = reports.update().where(reports.c.id == id, reports.c.covered_until == end)
        connection.execute(its_latest.values(covered_until=start, revision=reports.c.revision + 1))

    def timing_by_this_clock(self, report: Report, at: datetime) -> dict[str, Any]:
        """The columns to change in a scheduled report that a clock that was ahead has saved, or none."""
        changes: dict[str, Any] = {}
        if _starts_when_saved(report) and is_ahead(report.starts_at, at):
            report = report.model_copy(update={"starts_at": at.replace(microsecond=0)})
            changes = {
                "definition": self._definition(report),
                "next_delivery_date": report.schedule().after(at),
            }
        schedule = report.schedule()
        due = report.next_delivery_date
        latest_believable = schedule.after(at + _SETBACK_TO_SIT_OUT)
        if latest_believable and (due is None or due > latest_believable):
            changes["next_delivery_date"] = schedule.after(at)
        return changes

    def _prepare(self, new: ReportDefinition, evaluation: Evaluation, old: Report | None) -> dict[str, Any]:
        if new.active and not (old and old.active):
            check_reportable(evaluation)
        if model := new.model_configuration:
            try:
                known_provider(model.provider)
            except ValueError as failure:
                raise InvalidInput(f"{failure}.", attr="model_configuration__provider") from None
        new.frequency = new.frequency or ("scheduled" if new.rrule else "every_n")
        new.timezone_name = new.timezone_name or self._accounts.project(evaluation.project_id).timezone
        if new.starts_at:
            new.starts_at = _checked_start(new.starts_at, new.zone)
        if new.frequency == "every_n":
            return {"next_delivery_date": None}
        new.starts_at = new.starts_at or now().replace(microsecond=0)
        timing = ("frequency", "rrule", "timezone_name", "starts_at")
        same_timing = old is not None and all(getattr(old, name) == getattr(new, name) for name in timing)
        if old and same_timing and old.active == new.active:
            return {}
        following = _next_occurrence(new)
        if not following and not same_timing:
            raise InvalidInput("`rrule`: This rule matches no time in the future.", attr="rrule")
        return {"next_delivery_date": following if new.active else None}


def _starts_when_saved(report: Report) -> bool:
    """Whether `starts_at` is the default, which came from the clock, and not a time that the author chose."""
    start = report.starts_at
    saves = (report.created_at, report.updated_at)
    return start is not None and any(abs(saved - start) < timedelta(seconds=30) for saved in saves)


def _checked_start(start: datetime, zone: ZoneInfo) -> datetime:
    if start.year not in _YEARS:
        raise InvalidInput(f"`starts_at` must lie in {_YEARS[0]} to {_YEARS[-1]}.", attr="starts_at")
    return (start if start.tzinfo else start.replace(tzinfo=zone)).astimezone(UTC)


def _next_occurrence(report: ReportDefinition) -> datetime | None:
    try:
        return report.schedule().after(now())
    except ValueError as failure:
        raise InvalidInput(f"`rrule`: {failure}.", attr="rrule") from None
