"""Taking in earlier traffic."""

import time
from datetime import datetime
from typing import Annotated, Any

from pydantic import Field, SkipValidation

from assay.capture import limits
from assay.capture.batch import Refusal
from assay.capture.posthog import read_event
from assay.errors import Unavailable
from assay.events.event import GENERATION, Event
from assay.events.packing import pack_for_inbox
from assay.model import Model
from assay.operations.context import Context
from assay.operations.operation import operation
from assay.store.clickhouse.driver import literal
from assay.times import DAY, from_micros

_MAX_BACKLOG = 48 << 20
"""The project's live events queue behind imported ones, so an import keeps the inbox short."""
_WAIT_SECONDS = 10


class ImportEvents(Model):
    events: list[SkipValidation[dict[str, Any]]] = Field(max_length=limits.MAX_BATCH_EVENTS)
    """As capture takes them. Give each a `uuid`, so that sending it again adds nothing."""


class RefusedEvent(Model):
    index: int
    """In `events`, from 0."""
    detail: str


class Accepted(Model):
    receipt: int
    """Pass it to `imports/count/` to learn how many of the events were new."""
    accepted: int
    undated: int
    """Accepted events that had no timestamp, and got the time of the import."""
    earliest: datetime | None
    latest: datetime | None
    """Of the accepted generations."""
    refused: list[RefusedEvent]


@operation("POST imports/", scope="llm_analytics:write")
def import_events(context: Context, request: ImportEvents) -> Accepted:
    """Store earlier events. Live scoring leaves them alone, so they cost nothing until a backfill.

    On 503, send the same events again.
    """
    _wait_for_room(context)
    received_at = context.services.eraser.clock.time_of_arrival()
    events, refused = list[Event](), list[RefusedEvent]()
    for index, fields in enumerate(request.events):
        event = read_event(fields, received_at, "import")
        if isinstance(event, Refusal):
            refused.append(RefusedEvent(index=index, detail=event.detail))
        elif problem := _problem_with_time(event, fields.get("timestamp"), context.project.retention_days):
            refused.append(RefusedEvent(index=index, detail=problem))
        else:
            events.append(event)
    if events:
        context.store.inbox.appender.append(context.project.id, pack_for_inbox(events)).result()
    times = [event.timestamp for event in events if event.event == GENERATION]
    return Accepted(
        receipt=received_at,
        accepted=len(events),
        undated=sum(event.timestamp == received_at for event in events),
        earliest=from_micros(min(times)) if times else None,
        latest=from_micros(max(times)) if times else None,
        refused=refused,
    )


def _wait_for_room(context: Context) -> None:
    capture_limit = context.services.settings.max_backlog_mb << 20
    most = min(_MAX_BACKLOG, capture_limit // 2)
    deadline = time.monotonic() + _WAIT_SECONDS
    while context.store.inbox.backlog(context.project.id).size > most:
        if time.monotonic() > deadline:
            raise Unavailable("Too many events wait to be stored. Send these again shortly.", code="backlog")
        time.sleep(0.05)


def _problem_with_time(event: Event, sent: object, retention_days: int | None) -> str | None:
    if event.timestamp == event.received_at and sent not in (None, ""):
        return f"The timestamp {str(sent)[:40]!r} is not a time between 1970 and tomorrow."
    if retention_days and event.timestamp < event.received_at - retention_days * DAY:
        return (
            f"The event is older than the {retention_days} days that the project keeps, and would be deleted."
            " Raise `retention_days` first."
        )
    return None


class CountImported(Model):
    receipts: list[Annotated[int, Field(ge=0, lt=2**63)]] = Field(max_length=200_000)


class Imported(Model):
    new: int
    """The others were stored before, or still wait: see `capture_status/`."""


@operation("POST imports/count/", scope="llm_analytics:write", effect="read")
def count_imported(context: Context, request: CountImported) -> Imported:
    """Count the events that some calls of `imports/` added."""
    context.catch_up()
    sql = f"""
        SELECT count() FROM {context.clickhouse.events} WHERE project = {context.project.id}
            AND origin = 'import' AND toUnixTimestamp64Micro(received_at) IN {literal(request.receipts)}
    """
    return Imported(new=context.clickhouse.rows(sql, tuple[int])[0][0])
