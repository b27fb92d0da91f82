"""Deletes what is older than a project's `retention_days`."""

from asyncio import to_thread
from dataclasses import dataclass, field

from assay.evaluations.repository import Evaluations
from assay.scoring.deletion import Deletion, ForgetQuotations
from assay.scoring.results import Results
from assay.store.background import Background
from assay.store.clickhouse import instant
from assay.store.store import Store
from assay.times import DAY, MINUTE, now_micros

_WATCH_SECONDS = 3
_CHECK_EVERY = 60 * MINUTE
_OVERDUE = DAY
"""Deleting rewrites the oldest month's files, so rows gather this long before it is done again."""


@dataclass
class Retention:
    store: Store
    results: Results
    evaluations: Evaluations
    forget_quotations: ForgetQuotations
    _checked: dict[int, tuple[int | None, int]] = field(default_factory=dict)
    """By project: the setting at the last check, and its time."""

    def start(self, background: Background) -> None:
        background.repeat(lambda: to_thread(self.check, now_micros()), _WATCH_SECONDS)

    def check(self, now: int) -> None:
        for project in self.store.accounts.projects():
            days, (days_before, checked_at) = project.retention_days, self._checked.get(project.id, (None, 0))
            if days == days_before and now - checked_at < _CHECK_EVERY:
                continue
            self._checked[project.id] = days, now
            if days:
                cutoff = now - days * DAY
                overdue = self._older_than(project.id, cutoff - (_OVERDUE if days == days_before else 0))
                if overdue.count_events() or overdue.count_results():
                    self._older_than(project.id, cutoff).carry_out(self.forget_quotations)

    def _older_than(self, project_id: int, cutoff: int) -> Deletion:
        expired = f"timestamp < {instant(max(cutoff, 0))}"
        return Deletion(self.store, self.results, self.evaluations, project_id, expired, expired)
