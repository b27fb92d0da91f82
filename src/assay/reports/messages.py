"""Saved messages: a report's runs, an alert's events and notices, each with the state of its deliveries."""

import uuid
from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from typing import Any, Literal

import msgspec
import sqlalchemy as sa

from assay.errors import NotFound
from assay.model import Model
from assay.reports.content import Content, Kind
from assay.reports.subscriptions import SavedSubscription
from assay.store.new_job import NewJob
from assay.store.store import Store
from assay.store.tables.reports import deliveries, messages
from assay.times import now, now_micros

WRITE = "write_message"
"""The kind of job. Its subject is the report or alert, and its key the message."""
DELIVER = "deliver"
"""The kind of job. Its subject is the message, and its key the delivery."""
LONGEST_RETRY_SECONDS = 86_400

Trigger = Literal["scheduled", "every_n", "manual"]
DeliveryStatus = Literal["pending", "generated", "delivered", "partial_failure", "failed", "cancelled"]


class Brief(msgspec.Struct):
    """What the writer needs to know beside the message's own row."""

    open_ended: bool = False
    """Also take results from clients whose clocks run ahead."""
    title: str = ""
    lead: str = ""
    """An alert's own words."""


class Delivery(Model):
    type: str
    target: str
    status: Literal["pending", "retrying", "delivered", "failed", "cancelled"]
    attempts: int
    error: str | None = None
    delivered_at: datetime | None = None


class SavedMessage(Model):
    id: str
    project_id: int
    evaluation_id: str
    source_id: str
    kind: Kind
    trigger: Trigger | None
    period_start: datetime
    period_end: datetime
    content: Content | None
    """Null until it is written."""
    created_at: datetime
    erasures: int
    deliveries: list[Delivery]

    @property
    def delivery_status(self) -> DeliveryStatus:
        statuses = {delivery.status for delivery in self.deliveries}
        if self.content is None or "pending" in statuses:
            return "pending"
        if statuses == {"cancelled"}:
            return "cancelled"
        statuses.discard("cancelled")
        if "delivered" in statuses:
            return "delivered" if len(statuses) == 1 else "partial_failure"
        return "failed" if statuses else "generated"

    @property
    def delivery_errors(self) -> list[str]:
        errors = []
        for delivery in self.deliveries:
            if delivery.error:
                outlook = " It will be retried." if delivery.status == "retrying" else ""
                errors.append(f"{delivery.type} {delivery.target}: {delivery.error}{outlook}")
        return errors


class History(Model):
    generated_report_count: int
    last_generated_at: datetime | None
    last_delivered_at: datetime | None


_IS_WRITTEN = messages.c.content.is_not(None)


class Messages:
    def __init__(self, store: Store) -> None:
        self._database = store.database
        self._jobs = store.jobs

    def enqueue(
        self,
        connection: sa.Connection,
        source: SavedSubscription,
        kind: Kind,
        brief: Brief,
        **columns: Any,
    ) -> str:
        """Add a message with the job that writes it, and return its id."""
        id = str(uuid.uuid4())
        self.add(connection, id, source.project_id, source.evaluation, source.id, kind, **columns)
        job = NewJob(WRITE, source.id, id, source.project_id, msgspec.json.encode(brief), now_micros())
        self._jobs.add([job], connection)
        return id

    def add(
        self,
        connection: sa.Connection,
        id: str,
        project_id: int,
        evaluation_id: str,
        source_id: str,
        kind: Kind,
        **columns: Any,
    ) -> bool:
        """False if it is there already."""
        owners = {"project_id": project_id, "evaluation_id": evaluation_id, "source_id": source_id}
        fresh = {"id": id, "kind": kind, "quoted": [], "erasures": 0, "created_at": now()}
        added = self._database.upsert(messages).values(owners | fresh | columns).on_conflict_do_nothing()
        return connection.execute(added.returning(messages.c.id)).first() is not None

    def fill(
        self, connection: sa.Connection, message: SavedMessage, content: Content, narrated_from: Sequence[str]
    ) -> bool:
        """False if it has been written meanwhile, or if it may quote what has been erased meanwhile."""
        undisturbed = (messages.c.id == message.id, messages.c.erasures == message.erasures, ~_IS_WRITTEN)
        values = {
            "content": content.model_dump(mode="json"),
            "quoted": sorted({*content.quoted, *narrated_from}),
        }
        return connection.execute(messages.update().where(*undisturbed).values(values)).rowcount > 0

    def get(self, project_id: int, id: str, source_id: str | None = None) -> SavedMessage:
        found = self._load(messages.select().where(messages.c.project_id == project_id, messages.c.id == id))
        if not found or source_id not in (None, found[0].source_id):
            raise NotFound(f"There is no run {id[:40]!r} here. List the runs to find its id.")
        return found[0]

    def page(self, source_id: str, limit: int, offset: int) -> tuple[int, list[SavedMessage]]:
        """How many are written, and some of them, newest first."""
        written = (messages.c.source_id == source_id, _IS_WRITTEN)
        [(count,)] = self._database.all(sa.select(sa.func.count()).where(*written))
        newest = messages.select().where(*written).order_by(messages.c.created_at.desc())
        return count, self._load(newest.limit(limit).offset(offset))

    def history(self, source_id: str) -> History:
        its = messages.c.source_id == source_id
        made = sa.select(sa.func.count().label("runs"), sa.func.max(messages.c.created_at).label("at")).where(
            its, _IS_WRITTEN
        )
        sent = sa.select(sa.func.max(deliveries.c.delivered_at)).join(messages).where(its)
        [written] = self._database.all(made)
        delivered_at = self._database.all(sent)[0][0]
        return History(
            generated_report_count=written.runs, last_generated_at=written.at, last_delivered_at=delivered_at
        )

    def triggered_between(self, source_id: str, start: datetime, end: datetime) -> list[datetime]:
        """When a count of results set off a run."""
        query = sa.select(messages.c.created_at).where(
            messages.c.source_id == source_id,
            messages.c.created_at.between(start, end),
            messages.c.trigger == "every_n",
        )
        return [row.created_at for row in self._database.all(query)]

    def last_period_end(self, source_id: str, before: datetime) -> datetime | None:
        """Of a report's automatic runs."""
        query = sa.select(sa.func.max(messages.c.period_end)).where(
            messages.c.source_id == source_id, messages.c.period_end < before, messages.c.trigger != "manual"
        )
        end: datetime | None = self._database.all(query)[0][0]
        return end

    def has_successor(self, message: SavedMessage, before: datetime) -> bool:
        later = sa.select(messages.c.id).where(
            messages.c.source_id == message.source_id,
            messages.c.created_at > message.created_at,
            messages.c.created_at < before,
        )
        return self._database.first(later.limit(1)) is not None

    def _load(self, query: sa.Select[Any]) -> list[SavedMessage]:
        rows = self._database.all(query)
        theirs = deliveries.select().where(deliveries.c.message_id.in_([row.id for row in rows]))
        by_message: dict[str, list[Delivery]] = defaultdict(list)
        for row in self._database.all(theirs.order_by(deliveries.c.id)):
            by_message[row.message_id].append(Delivery(**_fields(Delivery, row)))
        return [SavedMessage(**_fields(SavedMessage, row), deliveries=by_message[row.id]) for row in rows]


def _fields(model: type[Model], row: sa.Row[Any]) -> dict[str, Any]:
    return {name: value for name, value in row._mapping.items() if name in model.model_fields}
