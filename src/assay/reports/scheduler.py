"""Decides which reports are due. A period is closed in the transaction that enqueues its report."""

import logging
from datetime import datetime, timedelta

from assay.evaluations.evaluation import Evaluation
from assay.evaluations.repository import Evaluations
from assay.reports.configuration import Report, Reports, is_reportable
from assay.reports.figures import LIVE
from assay.reports.horizon import Pacer, closed_until
from assay.reports.messages import Brief, Messages
from assay.scoring.results import of_evaluation
from assay.store.clickhouse import literal
from assay.store.store import Store
from assay.times import parse_instant

log = logging.getLogger(__name__)


class Scheduler:
    def __init__(self, store: Store, evaluations: Evaluations, reports: Reports, messages: Messages) -> None:
        self._store, self._evaluations, self._reports, self._messages = store, evaluations, reports, messages
        self._pacer = Pacer(store)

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
        if due is None or due > at or due > (closed := closed_until(self._store, report, at)):
            return False
        schedule = report.schedule()
        following, upcoming = schedule.after(due), schedule.after(at)
        if not self._running_evaluation(report):
            with self._store.database.write() as connection:
                self._reports.update_if_unchanged(connection, report, next_delivery_date=upcoming)
            return False
        start = report.covered_until or min(report.created_at, due - ((following or due) - due))
        # After downtime, one report covers all the turns that were missed.
        return self._enqueue(report, start, due if following == upcoming else closed, at, upcoming)

    def _by_count(self, report: Report, at: datetime) -> bool:
        if not self._pacer.is_worth_a_look(report):
            return False
        with self._pacer.look(report, at) as closed:
            evaluation, start = self._running_evaluation(report), report.covered_until or report.created_at
            if not evaluation or self._is_held_back(report, at):
                return False
            sql = f"""
                SELECT count() FROM results FINAL
                WHERE {of_evaluation(evaluation)} AND {LIVE} AND state = 'scored'
                    AND first_scored_at >= {literal(start)} AND first_scored_at < {literal(closed)}
            """
            [(count,)] = self._store.clickhouse.rows(sql, tuple[int])
            return count >= report.trigger_threshold and self._enqueue(report, start, closed, at, None)

    def _is_held_back(self, report: Report, at: datetime) -> bool:
        """By its cooldown or its daily cap."""
        midnight = parse_instant("dStart", report.zone, at)
        cooled = at - timedelta(minutes=report.cooldown_minutes)
        runs = self._messages.triggered_since(report.id, min(midnight, cooled))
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
