"""Delivers messages. Each recipient has a job of its own, so one that fails holds up and repeats no other."""

import asyncio
import logging
import uuid
from asyncio import to_thread
from collections.abc import Iterable
from typing import Any

import sqlalchemy as sa

from assay.errors import InvalidInput, NotFound
from assay.reports.addresses import AddressBook
from assay.reports.audience import Audience, Unwanted
from assay.reports.channels import Channels
from assay.reports.channels.channel import Undeliverable
from assay.reports.content import Content, Letter
from assay.reports.messages import DELIVER, LONGEST_RETRY_SECONDS, Delivery, Messages, SavedMessage
from assay.reports.recipients import Recipient
from assay.reports.standby import held_on_standby, refuse_on_standby
from assay.reports.subscriptions import SavedSubscription
from assay.runtime.background import Background
from assay.store.consumer import Consumer
from assay.store.jobs import Job
from assay.store.new_job import NewJob
from assay.store.store import Store
from assay.store.tables.queues import jobs
from assay.store.tables.reports import deliveries, messages
from assay.times import SECOND, now, now_micros

log = logging.getLogger(__name__)

RETRY_SECONDS = (2, 10, 60, 300, 1800, 3600, 7200, 14400, 28800)


class Outbox:
    def __init__(
        self,
        store: Store,
        background: Background,
        channels: Channels,
        addresses: AddressBook,
        messages: Messages,
        audience: Audience,
    ) -> None:
        self._store = store
        self._background = background
        self._audience = audience
        self._channels = channels
        self._addresses = addresses
        self._messages = messages
        deliver = held_on_standby(store, self._deliver)
        self.consumer = Consumer(store.jobs, DELIVER, deliver, at_once=16)

    def post(
        self, connection: sa.Connection, project_id: int, message_id: str, to: Iterable[SavedSubscription]
    ) -> None:
        """Call `wake` after the commit."""
        # Writing a message can take a minute, and its recipients may have been edited meanwhile.
        current = [
            saved
            for source in to
            for saved in self._audience.subscriptions(project_id, source.evaluation)
            if saved.id == source.id
        ]
        for position, (recipient, sealed) in enumerate(self._recipients(current)):
            id = f"{message_id}-{position:03}"
            waiting = Delivery(type=recipient.type, target=recipient.label, status="pending", attempts=0)
            connection.execute(
                deliveries.insert().values(
                    id=id, message_id=message_id, sealed_target=sealed, **dict(waiting)
                )
            )
            self._store.jobs.add([NewJob(DELIVER, message_id, id, project_id, b"", now_micros())], connection)

    def wake(self) -> None:
        self.consumer.wake()

    def cancel_unwanted(self, project_id: int, evaluation_id: str) -> None:
        """After an edit. The next attempt would find the same, but the status should be true at once."""
        waiting = (
            deliveries.select()
            .join(messages)
            .where(messages.c.evaluation_id == evaluation_id, deliveries.c.sealed_target.is_not(None))
        )
        for row in self._store.database.all(waiting):
            self._confirm(project_id, row)

    def test(self, source: SavedSubscription, content: Content) -> list[Delivery]:
        """One attempt for each recipient, while the caller waits. Nothing is saved."""
        refuse_on_standby(self._store)
        message_id = str(uuid.uuid4())
        recipients = self._recipients([source])

        async def attempt(position: int, recipient: Recipient, sealed: str) -> Delivery:
            letter = Letter(
                id=f"{message_id}-{position:03}",
                type="test",
                project_id=source.project_id,
                evaluation_id=source.evaluation,
                source_id=source.id,
                message_id=message_id,
                created_at=now(),
                content=content,
            )
            outcome = _outcome(await self._send(sealed, letter), may_retry=False)
            return Delivery(type=recipient.type, target=recipient.label, attempts=1, **outcome)

        async def attempt_all() -> list[Delivery]:
            return await asyncio.gather(*(attempt(at, *each) for at, each in enumerate(recipients)))

        return self._background.run(attempt_all())

    def _recipients(self, sources: Iterable[SavedSubscription]) -> list[tuple[Recipient, str]]:
        return self._addresses.recipients([pair for source in sources for pair in source.saved_recipients])

    async def _deliver(self, job: Job) -> int | None:
        database = self._store.database
        the_delivery = deliveries.c.id == job.key
        is_waiting = deliveries.c.sealed_target.is_not(None)
        row = await to_thread(database.first, deliveries.select().where(the_delivery, is_waiting))
        if not row or not (confirmed := await to_thread(self._confirm, job.project_id, row)):
            return None
        message, sealed = confirmed
        failure = await self._send(sealed, _letter(job, message))
        outcome = _outcome(failure, may_retry=job.attempts <= len(RETRY_SECONDS))
        again = outcome["status"] == "retrying"
        outcome |= {"attempts": job.attempts, "sealed_target": row.sealed_target if again else None}
        record = deliveries.update().where(the_delivery).values(outcome)
        # One that was cancelled during the attempt stays cancelled, unless it did arrive.
        await to_thread(database.change, record.where(is_waiting) if failure else record)
        if failure:
            log.warning("Delivery %s failed. %s", job.key, failure)
        if not (failure and again):
            return None
        return SECOND * max(RETRY_SECONDS[job.attempts - 1], min(failure.wait_seconds, LONGEST_RETRY_SECONDS))

    def _confirm(self, project_id: int, delivery: sa.Row[Any]) -> tuple[SavedMessage, str] | None:
        """The message and the sealed recipient as they are now. If it is not wanted any more, cancel it."""
        try:
            # Read afresh for each attempt, so that it quotes nothing that has been erased.
            message = self._messages.get(project_id, delivery.message_id)
            return message, self._audience.confirm(message, delivery.sealed_target)
        except NotFound:  # it was deleted just now, with its alert or its project
            return None
        except Unwanted as reason:
            self._cancel(delivery, str(reason))
            return None

    def _cancel(self, delivery: sa.Row[Any], reason: str) -> None:
        waiting = deliveries.update().where(
            deliveries.c.id == delivery.id, deliveries.c.sealed_target.is_not(None)
        )
        its_job = (jobs.c.kind == DELIVER, jobs.c.subject == delivery.message_id, jobs.c.key == delivery.id)
        with self._store.database.write() as connection:
            connection.execute(waiting.values(status="cancelled", error=reason, sealed_target=None))
            connection.execute(jobs.delete().where(*its_job))

    async def _send(self, sealed: str, letter: Letter) -> Undeliverable | None:
        try:
            recipient = self._addresses.open(sealed)
            await self._channels[recipient.type].send(recipient, letter)
        except Undeliverable as failure:
            return failure
        except InvalidInput as unreadable:
            return Undeliverable(unreadable.detail)
        except Exception as failure:  # its own words could hold the address
            return Undeliverable(f"Sending failed unexpectedly ({type(failure).__name__}).", retry=True)
        return None


def _letter(job: Job, message: SavedMessage) -> Letter:
    shared = {name: value for name, value in message if name in Letter.model_fields}
    return Letter(**shared | {"id": job.key, "type": message.kind, "message_id": message.id})


def _outcome(failure: Undeliverable | None, *, may_retry: bool) -> dict[str, Any]:
    if failure is None:
        return {"status": "delivered", "error": None, "delivered_at": now()}
    return {"status": "retrying" if failure.retry and may_retry else "failed", "error": str(failure)}
