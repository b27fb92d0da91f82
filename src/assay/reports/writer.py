"""Writes the messages that wait in the queue, and hands them to the outbox."""

import asyncio
import logging
from asyncio import to_thread
from dataclasses import dataclass, field, replace
from datetime import timedelta
from typing import Any

import msgspec

from assay.errors import NotFound
from assay.evaluations.evaluation import Evaluation
from assay.evaluations.repository import Evaluations
from assay.insights.diagnosis import Diagnosis, diagnose
from assay.insights.links import Links
from assay.llm.failures import Withdrawn
from assay.llm.gateway import Models
from assay.reports.alerts.configuration import Alert, Alerts
from assay.reports.configuration import Report, Reports, is_reportable
from assay.reports.content import Content, Finding
from assay.reports.figures import Figures, later_side
from assay.reports.markup import with_sections
from assay.reports.messages import Brief, Messages, SavedMessage
from assay.reports.narrative import add_narrative
from assay.reports.outbox import Outbox
from assay.reports.outline import title_of
from assay.results.period import Period
from assay.scoring.engine import Scoring
from assay.store.jobs import Job
from assay.store.store import Store
from assay.times import SECOND

log = logging.getLogger(__name__)

RETRY_SECONDS = (2, 10, 60)
_DIAGNOSED_AT_LEAST = timedelta(days=7)


def blank_content(server_url: str, evaluation: Evaluation, zone: str, title: str, **fields: Any) -> Content:
    return Content(
        title=title,
        evaluation_name=evaluation.name,
        evaluation_target=evaluation.target,
        url=Links(server_url, evaluation.project_id).evaluation(evaluation.id),
        timezone=zone,
        **fields,
    )


@dataclass(frozen=True)
class Writer:
    server_url: str
    store: Store
    evaluations: Evaluations
    scoring: Scoring
    models: Models
    reports: Reports
    alerts: Alerts
    messages: Messages
    outbox: Outbox
    # Many reports are due at nine. They may all wait for their models, but only a few query at once.
    _querying: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(2))

    async def handle(self, job: Job) -> int | None:
        try:
            message, source, evaluation = await to_thread(self._load, job)
        except NotFound:  # its alert was deleted
            return None
        if message.content:
            return None
        erased_before = await to_thread(self.store.tombstones.of, job.project_id)
        if await to_thread(self.store.deletions.is_under_way, job.project_id):
            return SECOND  # it could quote what is about to go
        brief = msgspec.json.decode(job.payload, type=Brief)
        figures = await to_thread(self._figures, message, source, evaluation, brief)
        if isinstance(source, Alert):
            async with self._querying:
                content = await to_thread(self._alert, message, source, figures, brief)
            return await to_thread(self._save, message, source, content, [])
        try:
            async with self._querying:
                content = await to_thread(self._report, figures)
        except Exception:
            log.exception("Could not read the figures of report %s", source.id)
            if job.attempts <= len(RETRY_SECONDS):
                return SECOND * RETRY_SECONDS[job.attempts - 1]
            content = self._unavailable(figures, "The results could not be read. The server's log says why.")
        try:
            narrated_from = await add_narrative(self.models, source, figures, content, erased_before)
        except Withdrawn:
            return SECOND
        return await to_thread(self._save, message, source, content, narrated_from)

    def _load(self, job: Job) -> tuple[SavedMessage, Report | Alert, Evaluation]:
        message = self.messages.get(job.project_id, job.key)
        source = (self.reports if message.kind == "report" else self.alerts).get(job.project_id, job.subject)
        return message, source, self.evaluations.get(job.project_id, source.evaluation, deleted=True)

    def _figures(
        self, message: SavedMessage, source: Report | Alert, evaluation: Evaluation, brief: Brief
    ) -> Figures:
        zone = (
            source.zone if isinstance(source, Report) else self.store.accounts.project(source.project_id).zone
        )
        period = Period(message.period_start, message.period_end, zone, brief.open_ended)
        links = Links(self.server_url, source.project_id)
        return Figures(self.store.clickhouse, evaluation, period, links, live=message.trigger != "manual")

    def _blank(self, figures: Figures, title: str, **fields: Any) -> Content:
        return blank_content(self.server_url, figures.evaluation, str(figures.period.zone), title, **fields)

    def _report(self, figures: Figures) -> Content:
        if not is_reportable(figures.evaluation):
            return self._unavailable(figures, "The evaluation's passing rule has been removed.")
        metrics = figures.metrics()
        content = self._blank(
            figures,
            title_of(metrics),
            metrics=metrics,
            failure_groups=figures.failure_groups(),
            skip_reasons=figures.skip_reasons() if metrics.skipped else {},
            coverage=figures.coverage(self.store.jobs),
        )
        if detail := figures.evaluation.status_reason_detail:
            content.notes.append(f"The evaluation has paused itself: {detail}")
        self._diagnose(figures, content)
        return content

    def _unavailable(self, figures: Figures, why: str) -> Content:
        lead = f"{why} This says nothing about quality."
        lead += " The next report will cover this period too." * figures.live
        return self._blank(figures, "Figures unavailable", lead=lead, generation_status="metrics_unavailable")

    def _alert(self, message: SavedMessage, alert: Alert, figures: Figures, brief: Brief) -> Content:
        content = self._blank(figures, brief.title, lead=brief.lead)
        diagnosis = self._diagnose(figures, content)
        if message.kind == "recovery":
            return content
        try:
            if alert.kind == "silence":
                content.coverage = figures.coverage(self.store.jobs)
            elif alert.kind == "skips":
                content.skip_reasons = figures.skip_reasons()
            elif diagnosis and diagnosis.direction == "worse" and not diagnosis.ended_at:
                content.failure_groups = later_side(diagnosis.failure_groups)
            else:
                content.failure_groups = figures.failure_groups()
        except Exception:  # an alert must not wait for its details
            log.exception("Could not read the details of alert %s", alert.id)
            content.notes.append("The details could not be read. The server's log says why.")
        return content

    def _diagnose(self, figures: Figures, content: Content) -> Diagnosis | None:
        """It looks further back than the message, because a change shows only against what came before."""
        period = figures.period
        start = period.previous().start if figures.live else period.start
        window = replace(period, start=min(start, period.end - _DIAGNOSED_AT_LEAST))
        try:
            found = diagnose(
                figures.clickhouse, self.evaluations, self.scoring, figures.evaluation, window, figures.links
            )
        except Exception:
            log.exception("Could not diagnose evaluation %s", figures.evaluation.id)
            content.notes.append("The diagnosis failed. The server's log says why.")
            return None
        content.diagnosis = Finding(**{name: getattr(found, name) for name in Finding.model_fields})
        return found

    def _save(
        self, message: SavedMessage, source: Report | Alert, content: Content, narrated_from: list[str]
    ) -> int | None:
        with self.store.database.write() as connection:
            if not self.messages.fill(connection, message, with_sections(content), narrated_from):
                return 0  # at once again, which reads the message anew
            if content.generation_status == "metrics_unavailable" and message.trigger != "manual":
                self.reports.reopen_period(connection, source.id, message.period_start, message.period_end)
            self.outbox.post(connection, message.project_id, message.id, [source])
        self.outbox.wake()
        return None
