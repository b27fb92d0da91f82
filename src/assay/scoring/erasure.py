"""Erases a user or a trace, wherever its events are: in the inbox, being scored, or stored."""

from dataclasses import dataclass

from assay.evaluations.repository import Evaluations
from assay.model import Model
from assay.scoring.deletion import Deletion, ForgetQuotations
from assay.scoring.dispatcher import Dispatcher
from assay.scoring.fence import Erasure, IdField, digest_of
from assay.scoring.results import Results
from assay.store.clickhouse import instant, literal
from assay.store.store import Store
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
        unstored = self.store.inbox.remove(project_id, erasure.covers, dry_run=dry_run)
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
