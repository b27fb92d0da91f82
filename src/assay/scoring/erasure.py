"""Erases a user or a trace, wherever its events are: in the inbox, being scored, or stored."""

import time
from dataclasses import dataclass

import msgspec
import sqlalchemy as sa

from assay.evaluations.repository import Evaluations
from assay.events.event import Event
from assay.model import Model
from assay.scoring.deletion import Deletion, ForgetQuotations
from assay.scoring.dispatcher import Dispatcher
from assay.scoring.fence import Erasure, IdField, digest_of
from assay.scoring.results import Results
from assay.store.clickhouse import instant, literal
from assay.store.store import Store
from assay.store.tables.queues import inbox
from assay.times import now_micros


class Erased(Model):
    events: int
    """Stored, or still waiting to be."""
    results: int
    """With those of every trace and session that holds one of the events. Their history goes too."""
    queued: int
    """Runs that were called off."""
    labels: int
    reports: int | None = None
    """Saved reports that lost quotations. A dry run does not count them."""


@dataclass(frozen=True)
class Eraser:
    store: Store
    results: Results
    evaluations: Evaluations
    dispatcher: Dispatcher
    forget_quotations: ForgetQuotations

    def erase(self, project_id: int, field: IdField, id: str, dry_run: bool) -> Erased:
        erasure = Erasure(field, digest_of(id), now_micros())
        if not dry_run:
            self.results.fence.put_up(project_id, erasure)
        unstored = self._clear_inbox(project_id, erasure, id, dry_run)
        deletion = self._deletion(project_id, erasure)
        queued = deletion.job_keys()
        erased = Erased(
            events=unstored + deletion.count_events(),
            results=deletion.count_results(),
            queued=len(queued),
            labels=len(deletion.label_keys()),
        )
        if not dry_run:
            deletion.call_off_jobs()
            for evaluation_id in {evaluation_id for evaluation_id, _ in queued}:
                # Its lane holds texts that no judge should get now.
                self.dispatcher.interrupt(project_id, evaluation_id)
            erased.reports = deletion.carry_out(self.forget_quotations)
        return erased

    def _deletion(self, project_id: int, erasure: Erasure) -> Deletion:
        is_it = f"SHA256({erasure.field}) = unhex({literal(erasure.digest)})"
        of_events = f"{is_it} AND received_at <= {instant(erasure.erased_at)}"
        # Results are stored first, so a batch that was cut short may have left some without their events.
        of_results = f"{is_it} AND created_at <= {instant(erasure.erased_at)}"
        return Deletion(
            self.store,
            self.results,
            self.evaluations,
            project_id,
            of_events,
            of_results,
            with_dependents=True,
        )

    def _clear_inbox(self, project_id: int, erasure: Erasure, id: str, dry_run: bool) -> int:
        """Counts the events that will now never be stored. Those that were being stored are waited for."""
        database, unstored, being_stored = self.store.inbox.database, 0, []
        spelt = msgspec.json.encode(id)[1:-1]
        for (row_id,) in database.all(sa.select(inbox.c.id).where(inbox.c.project_id == project_id)):
            row = database.first(sa.select(inbox.c.body).where(inbox.c.id == row_id))
            if not row or spelt not in row.body:
                continue
            events = msgspec.json.decode(row.body, type=list[Event])
            kept = [event for event in events if not erasure.covers(event)]
            if len(kept) == len(events):
                continue
            free_at = 0 if dry_run else self._replace(row_id, kept)
            if free_at is not None and free_at > now_micros():
                being_stored.append((row_id, free_at))
            elif free_at is not None:
                unstored += len(events) - len(kept)
        for row_id, free_at in being_stored:
            held = sa.select(inbox.c.id).where(inbox.c.id == row_id, inbox.c.available_at == free_at)
            while now_micros() < free_at and database.first(held):
                time.sleep(0.02)
        return unstored

    def _replace(self, row_id: int, events: list[Event]) -> int | None:
        """When the row's lease ends, or None if the row has been stored meanwhile."""
        body = msgspec.json.encode(events)
        changed = inbox.update().where(inbox.c.id == row_id).returning(inbox.c.available_at)
        with self.store.inbox.database.write() as connection:
            free_at: int | None = connection.scalar(
                changed.values(body=body, size=len(body), event_count=len(events))
            )
        return free_at
