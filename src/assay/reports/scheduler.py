"""Decides which reports are due. A period is closed in the transaction that enqueues its report."""

import logging
import time
from datetime import datetime, timedelta

from assay.evaluations.evaluation import Evaluation
from assay.evaluations.repository import Evaluations
from assay.reports.clock import CLOCK_SKEW, is_ahead
from assay.reports.configuration import Report, Reports, is_reportable
from assay.reports.messages import Brief, Messages
from assay.reports.watermark import Pacer, closed_until
from assay.results.period import Period
from assay.results.query import ResultQuery
from assay.store.store import Store
from assay.times import parse_instant

log = logging.getLogger(__name__)

_SECONDS_BETWEEN_RESETS = 3600
_UNKNOWN_START = timedelta(days=7)
"""How far a first report looks back if the time of its creation cannot be believed."""


class Scheduler:
    def __init__(self, store: Store, evaluations: Evaluations, reports: Reports, messages: Messages) -> None:
        self._store, self._evaluations, self._reports, self._messages = store, evaluations, reports, messages
        self._pacer = Pacer(store)
        self._confirmed: dict[str, tuple[datetime | None, datetime]] = {}
        """By report: a next delivery date, and when it was found believable."""
        self._no_reset_until: dict[str, float] = {}

    def tick(self, at: datetime) -> bool:
        """Whether any report was enqueued."""
        reports, enqueued = self._reports.enabled(), False
        if any(report.frequency == "every_n" for report in reports):
            self._pacer.note_arrivals(at)
        for report in reports:
            try:
                consider = self._by_count if report.frequency == "every_n" else self._by_schedule
                enqueued |= consider(report, at)
            except Exception:
                log.exception("Could not tell whether report %s is due", report.id)
        return enqueued

    def _by_schedule(self, report: Report, at: datetime) -> bool:
        due = report.next_delivery_date
        if due is None or due > at:
            self._check_next_turn(report, at)
            return False
        if due > (closed := closed_until(self._store, report, at)):
            return False
        schedule = report.schedule()
        following, upcoming = schedule.after(due), schedule.after(at)
        if not self._running_evaluation(report):
            with self._store.database.write() as connection:
                self._reports.update_if_unchanged(connection, report, next_delivery_date=upcoming)
            return False
        start = self._covered_until(report, at) or min(report.created_at, due - ((following or due) - due))
        # After downtime, one report covers all the turns that were missed.
        return self._enqueue(report, start, due if following == upcoming else closed, at, upcoming)

    def _check_next_turn(self, report: Report, at: datetime) -> None:
        """Reset a next delivery date that a clock that was ahead has put far beyond the next turn."""
        due = report.next_delivery_date
        confirmed = self._confirmed.get(report.id)
        if confirmed and confirmed[0] == due and confirmed[1] <= at:  # reading a rule is slow
            return
        changes = self._reports.timing_by_this_clock(report, at)
        if not changes:
            self._confirmed[report.id] = (due, at)
        # A node whose clock is still ahead answers each reset with a report, so resets must be rare.
        elif time.monotonic() >= self._no_reset_until.get(report.id, 0):
            with self._store.database.write() as connection:
                if self._reports.update_if_unchanged(connection, report, **changes):
                    self._no_reset_until[report.id] = time.monotonic() + _SECONDS_BETWEEN_RESETS

    def _covered_until(self, report: Report, at: datetime) -> datetime | None:
        """Where a period ended in the future, the next begins at the last end that can be believed."""
        if is_ahead(report.covered_until, at):
            return self._messages.last_period_end(report.id, before=at)
        return report.covered_until

    def _by_count(self, report: Report, at: datetime) -> bool:
        if not self._pacer.is_worth_a_look(report):
            return False
        with self._pacer.look(report, at) as closed:
            evaluation = self._running_evaluation(report)
            if not evaluation or self._is_held_back(report, at):
                return False
            created = at - _UNKNOWN_START if is_ahead(report.created_at, at) else report.created_at
            start = self._covered_until(report, at) or created
            uncovered = Period(start, closed, report.zone)
            scored = ResultQuery.of(evaluation).live().scored().within(uncovered, by="first_scored_at")
            count = scored.count(self._store.clickhouse)
            return count >= report.trigger_threshold and self._enqueue(report, start, closed, at, None)

    def _is_held_back(self, report: Report, at: datetime) -> bool:
        """By its cooldown or its daily cap."""
        midnight = parse_instant("dStart", report.zone, at)
        cooled = at - timedelta(minutes=report.cooldown_minutes)
        runs = self._messages.triggered_between(report.id, min(midnight, cooled), at + CLOCK_SKEW)
        return (
            any(run > cooled for run in runs) or sum(run >= midnight for run in runs) >= report.daily_run_cap
        )

    def _running_evaluation(self, report: Report) -> Evaluation | None:
        evaluation = self._evaluations.get(report.project_id, report.evaluation, deleted=True)
        return evaluation if evaluation.enabled and is_reportable(evaluation) else None

    def _enqueue(
        self, report: Report, start: datetime, end: datetime, at: datetime, upcoming: datetime | None
    ) -> bool:
        end = max(start, end)
        progress = {"covered_until": end, "next_delivery_date": upcoming}
        run = {"trigger": report.frequency, "period_start": start, "period_end": end, "created_at": at}
        with self._store.database.write() as connection:
            if won := self._reports.update_if_unchanged(connection, report, **progress):
                self._messages.enqueue(connection, report, "report", Brief(), **run)
        return won
