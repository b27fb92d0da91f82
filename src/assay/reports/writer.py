"""Writes the messages that have been commissioned, and hands them to the outbox."""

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
from assay.insights.coverage import account_for
from assay.insights.diagnosis import Diagnosis, diagnose
from assay.insights.links import Links
from assay.insights.period import Period
from assay.llm.failures import ModelFailure, Unanswerable
from assay.llm.gateway import Models
from assay.reports.alerts.configuration import Alert, Alerts
from assay.reports.configuration import Report, Reports, is_reportable
from assay.reports.content import Content, Finding
from assay.reports.figures import Figures, later_side
from assay.reports.markup import finished
from assay.reports.messages import Brief, Message, Messages
from assay.reports.narrative import Story, choose_model, commission, narrative_of
from assay.reports.outbox import Outbox
from assay.reports.outline import title_of
from assay.scoring.engine import Scoring
from assay.store.jobs import Job
from assay.store.store import Store
from assay.times import SECOND

log = logging.getLogger(__name__)

RETRY_SECONDS = (2, 10, 60)
NARRATIVE_SECONDS = 300
_DIAGNOSED_AT_LEAST = timedelta(days=7)
_NO_MODEL = (
    "no model is chosen. Set `model_configuration` on this report, or `default_model` on the project's"
    " active provider key."
)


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
        return await to_thread(
            self._save, message, source, content, await self._narrate(source, figures, content)
        )

    def _load(self, job: Job) -> tuple[Message, Report | Alert, Evaluation]:
        message = self.messages.get(job.project_id, job.key)
        source = (self.reports if message.kind == "report" else self.alerts).get(job.project_id, job.subject)
        return message, source, self.evaluations.get(job.project_id, source.evaluation, deleted=True)

    def _figures(
        self, message: Message, source: Report | Alert, evaluation: Evaluation, brief: Brief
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
        metrics, period = figures.metrics(), figures.period
        content = self._blank(
            figures,
            title_of(metrics),
            metrics=metrics,
            failure_groups=figures.failure_groups(),
            skip_reasons=figures.skip_reasons() if metrics.skipped else {},
            coverage=account_for(figures.clickhouse, figures.evaluation, period).coverage,
        )
        if detail := figures.evaluation.status_reason_detail:
            content.notes.append(f"The evaluation has paused itself: {detail}")
        self._diagnose(figures, content)
        return content

    def _unavailable(self, figures: Figures, why: str) -> Content:
        lead = f"{why} This says nothing about quality."
        lead += " The next report will cover this period too." * figures.live
        return self._blank(figures, "Figures unavailable", lead=lead, generation_status="metrics_unavailable")

    def _alert(self, message: Message, alert: Alert, figures: Figures, brief: Brief) -> Content:
        content = self._blank(figures, brief.title, lead=brief.lead)
        diagnosis = self._diagnose(figures, content)
        if message.kind == "recovery":
            return content
        try:
            if alert.kind == "silence":
                content.coverage = account_for(
                    figures.clickhouse, figures.evaluation, figures.period
                ).coverage
            elif alert.kind == "skips":
                content.skip_reasons = figures.skip_reasons()
            elif diagnosis and diagnosis.changed:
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

    async def _narrate(self, report: Report, figures: Figures, content: Content) -> list[str]:
        """Adds the narrative, or the reason for none. Returns the ids of what the model was shown."""
        if not (report.max_sample_size and content.metrics and content.metrics.total_runs):
            return []
        try:
            model = await to_thread(choose_model, self.models, report, figures.evaluation)
            if model is None:
                reason = _NO_MODEL
            else:
                asked = await to_thread(commission, model, report, figures, content)
                async with asyncio.timeout(NARRATIVE_SECONDS):
                    told = await self.models.complete(
                        report.project_id, asked.instructions, asked.material, Story, model
                    )
                content.narrative = await to_thread(narrative_of, told.value, asked)
                return [example.target_id for example in asked.shown]
        except Unanswerable as failure:  # its detail may quote the results, where no erasure would find them
            reason = f"the model gave no usable reply ({failure.code.replace('_', ' ')})."
        except ModelFailure as failure:
            reason = failure.detail[:1].lower() + failure.detail[1:]
        except TimeoutError:
            reason = f"the model did not answer within {NARRATIVE_SECONDS} seconds."
        except Exception:
            log.exception("Could not write the narrative of report %s", report.id)
            reason = "writing it failed. The server's log says why."
        content.notes.append(f"This report has no narrative: {reason.replace('`', '')}")
        return []

    def _save(
        self, message: Message, source: Report | Alert, content: Content, narrated_from: list[str]
    ) -> int | None:
        with self.store.database.write() as connection:
            if not self.messages.fill(connection, message, finished(content), narrated_from):
                return 0
            if content.generation_status == "metrics_unavailable" and message.trigger != "manual":
                self.reports.give_back(connection, source.id, message.period_start, message.period_end)
            self.outbox.post(connection, message.project_id, message.id, [source])
        self.outbox.wake()
        return None
