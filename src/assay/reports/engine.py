"""The parts of reporting, put together."""

import time
import uuid
from asyncio import to_thread
from datetime import timedelta

import msgspec

from assay.evaluations.evaluation import Evaluation
from assay.evaluations.repository import Evaluations
from assay.reports.addresses import AddressBook
from assay.reports.alerts.configuration import Alerts
from assay.reports.alerts.watch import Watch
from assay.reports.audience import Audience
from assay.reports.channels import open_channels
from assay.reports.channels.slack import SlackApi
from assay.reports.clock import recall_jobs
from assay.reports.configuration import Report, Reports, check_reportable
from assay.reports.content import Content
from assay.reports.figures import recent_period
from assay.reports.integrations import Integrations
from assay.reports.markup import with_sections
from assay.reports.messages import WRITE, Brief, Delivery, Messages, SavedMessage
from assay.reports.outbox import Outbox
from assay.reports.scheduler import Scheduler
from assay.reports.standby import held_on_standby, refuse_on_standby
from assay.reports.subscriptions import SavedSubscription
from assay.reports.writer import Writer, blank_content
from assay.results.period import Period
from assay.runtime.background import Background, Loop
from assay.scoring.engine import Scoring
from assay.scoring.evaluators import Evaluators
from assay.scoring.notices import NOTICE, Notice
from assay.settings import Settings
from assay.store.consumer import Consumer
from assay.store.installation import is_on_standby
from assay.store.jobs import Job
from assay.store.store import Store
from assay.times import now

_REPORT_TICK_SECONDS = 1.5
_ALERT_TICK_SECONDS = 5
_RECALL_JOBS_SECONDS = 30
_WAIT_FOR_A_RUN_SECONDS = 5
_USUAL_PERIOD = timedelta(days=7)


class Reporting:
    def __init__(
        self,
        settings: Settings,
        store: Store,
        background: Background,
        evaluations: Evaluations,
        evaluators: Evaluators,
        scoring: Scoring,
    ) -> None:
        self._url = settings.url
        self._store = store
        self._evaluations = evaluations
        self.integrations = Integrations(store)
        self.slack = SlackApi(settings.slack_api_url)
        channels = open_channels(settings, self.integrations, self.slack)
        addresses = AddressBook(store.vault, channels)
        self.reports = reports = Reports(store, addresses)
        self.alerts = alerts = Alerts(store.database, addresses)
        self.messages = messages = Messages(store)
        self._audience = Audience(evaluations, reports, alerts, messages, addresses)
        self._outbox = outbox = Outbox(store, background, channels, addresses, messages, self._audience)
        writer = Writer(
            self._url, store, evaluations, scoring, evaluators.models, reports, alerts, messages, outbox
        )
        self.writing = Consumer(store.jobs, WRITE, held_on_standby(store, writer.handle), at_once=8)
        self.scheduler = Scheduler(store, evaluations, reports, messages)
        self.watch = Watch(store, evaluations, alerts, messages)
        alert_loop = Loop.in_thread("check alerts", self._tick_alerts, _ALERT_TICK_SECONDS)
        self.check_alerts = alert_loop.wake
        self.loops = [
            Loop.in_thread("start reports", self._tick_reports, _REPORT_TICK_SECONDS),
            alert_loop,
            self.writing.loop,
            outbox.consumer.loop,
            Consumer(store.jobs, NOTICE, lambda job: to_thread(self._pass_on, job)).loop,
            Loop.in_thread(
                "recall messages", lambda: recall_jobs(store.database, now()), _RECALL_JOBS_SECONDS
            ),
        ]

    def generate(self, report: Report, evaluation: Evaluation, period: Period | None) -> SavedMessage:
        """A run outside the automatic ones. It is returned once it is written, or after a few seconds."""
        refuse_on_standby(self._store)
        check_reportable(evaluation)
        if period is None:
            at = now()
            length = (report.frequency == "scheduled" and report.schedule().interval(at)) or _USUAL_PERIOD
            period = recent_period(self._store.clickhouse, evaluation, at, length, report.zone)
        run = {"trigger": "manual", "period_start": period.start, "period_end": period.end}
        with self._store.database.write() as connection:
            id = self.messages.enqueue(connection, report, "report", Brief(period.open_ended), **run)
        self.writing.wake()
        deadline = time.monotonic() + _WAIT_FOR_A_RUN_SECONDS
        while (
            not (message := self.messages.get(report.project_id, id)).content and time.monotonic() < deadline
        ):
            time.sleep(0.05)
        return message

    def send_test(self, source: SavedSubscription, evaluation: Evaluation) -> list[Delivery]:
        lead = "This is a test from Assay. Messages about this evaluation will arrive here."
        return self._outbox.test(source, self._short_message(evaluation, "Test message", lead))

    def subscriptions(self, project_id: int, evaluation_id: str | None = None) -> list[SavedSubscription]:
        """The reports and alerts that are switched on."""
        return [each for each in self._audience.subscriptions(project_id, evaluation_id) if each.active]

    def cancel_unwanted(self, edited: SavedSubscription) -> None:
        """Call it after a report or alert was changed or deleted."""
        self._outbox.cancel_unwanted(edited.project_id, edited.evaluation)

    def _tick_reports(self) -> None:
        """No period is closed on standby, so one report covers all of that time once the server is live."""
        if not is_on_standby(self._store.database) and self.scheduler.tick(now()):
            self.writing.wake()

    def _tick_alerts(self) -> None:
        if is_on_standby(self._store.database):
            self.watch.stand_by(now())
        elif self.watch.tick(now()):
            self.writing.wake()

    def _pass_on(self, job: Job) -> None:
        """Tell the targets of an evaluation's reports and alerts that it has paused itself or hit a cap."""
        notice = msgspec.json.decode(job.payload, type=Notice)
        if notice.reason == "standby":  # it could only be sent once it is no longer true
            return
        if not (listeners := self.subscriptions(job.project_id, notice.evaluation_id)):
            return
        evaluation = self._evaluations.get(job.project_id, notice.evaluation_id, deleted=True)
        cause = notice.reason.replace("_", " ")
        title = cause.capitalize()
        lead = notice.detail
        if evaluation.status_reason == notice.reason:
            title = f"Scoring has paused ({cause})"
            lead += " New traffic waits in the queue, and is scored once the cause is gone."
        content = self._short_message(evaluation, title, lead).model_dump(mode="json")
        # The job may run twice, and the message's id keeps the second time from sending anything.
        id = str(uuid.uuid5(uuid.UUID(evaluation.id), job.key))
        at = now()
        owners = (job.project_id, evaluation.id, evaluation.id)
        with self._store.database.write() as connection:
            if self.messages.add(
                connection, id, *owners, "notice", content=content, period_start=at, period_end=at
            ):
                self._outbox.post(connection, job.project_id, id, listeners)
        self._outbox.wake()

    def _short_message(self, evaluation: Evaluation, title: str, lead: str) -> Content:
        zone = self._store.accounts.project(evaluation.project_id).timezone
        return with_sections(blank_content(self._url, evaluation, zone, title, lead=lead))
