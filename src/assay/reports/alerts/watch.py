"""Looks at each alert's evaluation, and enqueues a message when an incident starts or ends."""

import logging
from datetime import datetime, timedelta
from typing import Any, NamedTuple

import msgspec

from assay.evaluations.evaluation import Evaluation
from assay.evaluations.repository import Evaluations
from assay.percent import percent
from assay.reports.alerts.configuration import Alert, Alerts
from assay.reports.alerts.rates import HOUR, AlertMemory, Rates
from assay.reports.clock import CLOCK_SKEW, is_ahead
from assay.reports.configuration import is_reportable
from assay.reports.content import Kind
from assay.reports.messages import Brief, Messages
from assay.reports.watermark import LONGEST_WAIT, Pacer
from assay.results.query import ResultQuery
from assay.store.clickhouse.driver import literal
from assay.store.store import Store
from assay.wording import plural

log = logging.getLogger(__name__)


class _Reading(NamedTuple):
    firing: bool
    since: datetime
    title: str
    """With `lead`, what the message says if the alert has just entered this state."""
    lead: str
    memory: dict[str, Any] | None = None


class Watch:
    def __init__(self, store: Store, evaluations: Evaluations, alerts: Alerts, messages: Messages) -> None:
        self._store, self._evaluations, self._alerts, self._messages = store, evaluations, alerts, messages
        self._pacer = Pacer(store)
        self._last_on_standby: datetime | None = None

    def stand_by(self, at: datetime) -> None:
        """In place of `tick`. A server on standby gets no traffic, and that is no silence to tell of."""
        self._last_on_standby = at

    def tick(self, at: datetime) -> bool:
        """Whether any message was enqueued."""
        alerts, enqueued = self._alerts.enabled(), False
        if alerts:
            self._pacer.note_arrivals(at)
        for alert in filter(self._pacer.is_worth_a_look, alerts):
            try:
                with self._pacer.look(alert, at) as closed:
                    reading = self._read(alert, closed)
                enqueued |= reading is not None and self._record(alert, reading, closed, at)
            except Exception:
                log.exception("Could not check alert %s", alert.id)
        return enqueued

    def _read(self, alert: Alert, closed: datetime) -> _Reading | None:
        evaluation = self._evaluations.get(alert.project_id, alert.evaluation, deleted=True)
        if not evaluation.enabled or (alert.kind in ("drop", "below") and not is_reportable(evaluation)):
            return None
        if alert.kind == "silence":
            return self._silence(alert, evaluation, closed)
        memory = Rates(self._store.clickhouse, evaluation, alert).observe(closed)
        return _rate_reading(alert, evaluation, memory) if memory else None

    def _silence(self, alert: Alert, evaluation: Evaluation, closed: datetime) -> _Reading | None:
        length = timedelta(minutes=alert.silence_minutes or 0)
        # `closed` lags behind the present, but not by more than this. Anything later is a wrong clock's.
        present = closed + LONGEST_WAIT
        since = closed - length
        if alert.firing_since is None:
            beginnings = (alert.created_at, evaluation.enabled_at, self._last_on_standby)
            if any(began and began > since and not is_ahead(began, present) for began in beginnings):
                return None
        elif alert.firing_since < closed:
            since = alert.firing_since
        # Any row of a target has its first scoring's time, so none needs merging away.
        live = ResultQuery.of(evaluation).live().unmerged()
        recent = live.where(f"first_scored_at BETWEEN {literal(since)} AND {literal(present + CLOCK_SKEW)}")
        if recent.exists(self._store.clickhouse):
            lead = f"Live traffic is being scored again, after about {_duration(closed - since)}."
            return _Reading(False, since, "Results are coming in again", lead)
        lead = f"No live result has been stored for {_duration(length)}."
        if evaluation.status_reason_detail:
            lead += f" The evaluation has paused itself: {evaluation.status_reason_detail}"
        return _Reading(True, since, f"No results for {_duration(length)}", lead)

    def _record(self, alert: Alert, reading: _Reading, closed: datetime, at: datetime) -> bool:
        turned = reading.firing != (alert.firing_since is not None)
        if not turned and reading.memory is None:
            return False
        since = alert.firing_since
        if since is None or is_ahead(since, at):
            since = reading.since
        columns = {"memory": reading.memory, "firing_since": since if reading.firing else None}
        period = {"period_start": since, "period_end": closed, "created_at": at}
        with self._store.database.write() as connection:
            if won := self._alerts.update_if_unchanged(connection, alert, **columns) and turned:
                brief = Brief(title=reading.title, lead=reading.lead)
                kind: Kind = "alert" if reading.firing else "recovery"
                self._messages.enqueue(connection, alert, kind, brief, **period)
        return won


def _rate_reading(alert: Alert, evaluation: Evaluation, memory: AlertMemory) -> _Reading:
    monitor = memory.monitor
    name = "pass rate"
    if alert.kind == "skips" or evaluation.output_type == "sentiment":
        name = "share of skipped results" if alert.kind == "skips" else "negative share"

    def shown(good: float | None) -> str:
        return percent(100 * ((good or 0) if name == "pass rate" else 1 - (good or 0)))

    normal = f"the usual {shown(monitor.usual_rate)}"
    if alert.threshold:
        normal = f"the threshold of {alert.threshold:g}%"
    if monitor.alarmed:
        moved = "is down" if name == "pass rate" else "is up"
        title = f"{name.capitalize()} {moved} to {shown(monitor.incident_rate)}"
        lead = f"In recent live traffic the {name} is {shown(monitor.incident_rate)}, against {normal}."
        lead += " That is more than chance explains. You will hear once more, when it is over."
    elif memory.recovered:
        title = f"{name.capitalize()} has recovered"
        lead = f"The {name} is back {'above' if alert.threshold else 'at about'} {normal}."
    else:
        title = f"{name.capitalize()} has settled at {shown(monitor.usual_rate)}"
        lead = f"The {name} has not recovered in two weeks, so its new level now counts as the usual one."
    since = memory.observed_until - monitor.hours * HOUR
    return _Reading(monitor.alarmed, since, title, lead, msgspec.to_builtins(memory))


def _duration(length: timedelta) -> str:
    minutes = round(length / timedelta(minutes=1))
    if minutes < 120:
        return plural(minutes, "minute")
    return plural(round(minutes / 60), "hour") if minutes < 2880 else plural(round(minutes / 1440), "day")
