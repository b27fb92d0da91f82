"""Delivers messages. Each recipient has a job of its own, so one that fails holds up and repeats no other."""

import asyncio
import logging
import uuid
from asyncio import to_thread
from collections.abc import Iterable
from typing import Any

import sqlalchemy as sa

from assay.errors import InvalidInput
from assay.reports.addresses import AddressBook
from assay.reports.channels import Channels
from assay.reports.channels.channel import Undeliverable
from assay.reports.content import Content, Letter
from assay.reports.messages import Delivery, Messages
from assay.reports.subscriptions import SavedSubscription
from assay.reports.targets import Target
from assay.store.background import Background, Consumer
from assay.store.jobs import Job, NewJob
from assay.store.store import Store
from assay.store.tables.reports import deliveries
from assay.times import SECOND, now, now_micros

log = logging.getLogger(__name__)

DELIVER = "deliver"
"""The kind of job. Its subject is the message, and its key the delivery."""
RETRY_SECONDS = (2, 10, 60, 300, 1800, 3600, 7200, 14400, 28800)
_LONGEST_WAIT_SECONDS = 86_400


class Outbox:
    def __init__(
        self,
        store: Store,
        background: Background,
        channels: Channels,
        addresses: AddressBook,
        messages: Messages,
    ) -> None:
        self._store, self._background = store, background
        self._channels, self._addresses, self._messages = channels, addresses, messages
        self._consumer = Consumer(background, store.jobs, DELIVER, self._deliver, at_once=16)

    def post(
        self, connection: sa.Connection, project_id: int, message_id: str, to: Iterable[SavedSubscription]
    ) -> None:
        """Call `wake` after the commit."""
        for position, (target, sealed) in enumerate(self._recipients(to)):
            id = f"{message_id}-{position:03}"
            waiting = Delivery(type=target.type, target=target.label, status="pending", attempts=0)
            connection.execute(
                deliveries.insert().values(
                    id=id, message_id=message_id, sealed_target=sealed, **dict(waiting)
                )
            )
            self._store.jobs.add([NewJob(DELIVER, message_id, id, project_id, b"", now_micros())], connection)

    def wake(self) -> None:
        self._consumer.wake()

    def test(self, source: SavedSubscription, content: Content) -> list[Delivery]:
        """One attempt for each recipient, while the caller waits. Nothing is saved."""
        message_id, recipients = str(uuid.uuid4()), self._recipients([source])

        async def attempt(position: int, target: Target, sealed: str) -> Delivery:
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
            return Delivery(type=target.type, target=target.label, attempts=1, **outcome)

        async def attempt_all() -> list[Delivery]:
            return await asyncio.gather(*(attempt(at, *each) for at, each in enumerate(recipients)))

        return self._background.run(attempt_all())

    def _recipients(self, sources: Iterable[SavedSubscription]) -> list[tuple[Target, str]]:
        return self._addresses.recipients([pair for source in sources for pair in source.saved_targets])

    async def _deliver(self, job: Job) -> int | None:
        database, the_delivery = self._store.database, deliveries.c.id == job.key
        row = await to_thread(database.first, sa.select(deliveries.c.sealed_target).where(the_delivery))
        if not row or not row.sealed_target:
            return None
        failure = await self._send(row.sealed_target, await to_thread(self._letter, job))
        outcome = _outcome(failure, may_retry=job.attempts <= len(RETRY_SECONDS))
        again = outcome["status"] == "retrying"
        outcome |= {"attempts": job.attempts, "sealed_target": row.sealed_target if again else None}
        await to_thread(database.change, deliveries.update().where(the_delivery).values(outcome))
        if failure:
            log.warning("Delivery %s failed. %s", job.key, failure)
        if not (failure and again):
            return None
        return SECOND * max(RETRY_SECONDS[job.attempts - 1], min(failure.wait_seconds, _LONGEST_WAIT_SECONDS))

    def _letter(self, job: Job) -> Letter:
        """Read afresh for each attempt, so that it quotes nothing that has been erased."""
        message = self._messages.get(job.project_id, job.subject)
        shared = {name: value for name, value in message if name in Letter.model_fields}
        return Letter(**shared | {"id": job.key, "type": message.kind, "message_id": message.id})

    async def _send(self, sealed: str, letter: Letter) -> Undeliverable | None:
        try:
            target = self._addresses.open(sealed)
            await self._channels[target.type].send(target, letter)
        except Undeliverable as failure:
            return failure
        except InvalidInput as unreadable:
            return Undeliverable(unreadable.detail)
        except Exception as failure:  # its own words could hold the address
            return Undeliverable(f"Sending failed unexpectedly ({type(failure).__name__}).", retry=True)
        return None


def _outcome(failure: Undeliverable | None, *, may_retry: bool) -> dict[str, Any]:
    if failure is None:
        return {"status": "delivered", "error": None, "delivered_at": now()}
    return {"status": "retrying" if failure.retry and may_retry else "failed", "error": str(failure)}
