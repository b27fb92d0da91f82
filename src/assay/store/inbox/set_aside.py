"""Accepted requests that could not be stored. They stay in the inbox, where they hold up nothing."""

from datetime import datetime

import sqlalchemy as sa

from assay.model import Model
from assay.store.inbox.entries import Inbox
from assay.store.inbox.leases import Entry
from assay.store.problems import Problem, Problems
from assay.store.tables.queues import IS_SET_ASIDE, SET_ASIDE, inbox
from assay.times import from_micros, now_micros


class SetAsideRequest(Model):
    id: int
    received_at: datetime
    events: int
    size: int
    """In bytes."""


class SetAside:
    def __init__(self, of_inbox: Inbox, problems: Problems) -> None:
        self._database, self._problems = of_inbox.database, problems

    def add(self, entry: Entry, cause: str, *, is_new: bool) -> None:
        self._database.change(inbox.update().where(inbox.c.id == entry.id).values(available_at=SET_ASIDE))
        key = _problem_key(entry.project_id)
        if is_new:  # an operator who has acknowledged the earlier ones must hear of this one too
            self._problems.clear(key)
        detail = (
            f"Accepted events of project {entry.project_id} could not be stored ({cause}), and were set"
            " aside. They are kept, but are in no figure. `assay set-aside list` shows them, the server's log"
            " has the traceback, and `assay set-aside retry` tries them again."
        )
        self._problems.report(Problem(key=key, kind="set_aside", detail=detail, project_id=entry.project_id))

    def of(self, project_id: int) -> list[SetAsideRequest]:
        columns = sa.select(inbox.c.id, inbox.c.received_at, inbox.c.event_count, inbox.c.size)
        rows = self._database.all(columns.where(_set_aside_in(project_id)).order_by(inbox.c.id))
        return [
            SetAsideRequest(id=id, received_at=from_micros(received_at), events=events, size=size)
            for id, received_at, events, size in rows
        ]

    def count_events(self, project_id: int | None = None) -> int:
        total = sa.select(sa.func.sum(inbox.c.event_count)).where(_set_aside_in(project_id))
        return int(self._database.all(total)[0][0] or 0)

    def retry(self, project_id: int | None = None) -> int:
        """Put them back in line, and count them."""
        if not self.count_events(project_id):
            return 0
        back = inbox.update().where(_set_aside_in(project_id)).values(available_at=now_micros())
        return self._database.change(back)

    def discard(self, project_id: int, id: int) -> bool:
        discarded = self._database.change(inbox.delete().where(_set_aside_in(project_id), inbox.c.id == id))
        self.clear_problem_if_none(project_id)
        return discarded > 0

    def clear_problem_if_none(self, project_id: int) -> None:
        key = _problem_key(project_id)
        if self._problems.get(key) and not self.count_events(project_id):
            self._problems.clear(key)


def _set_aside_in(project_id: int | None) -> sa.ColumnElement[bool]:
    return IS_SET_ASIDE if project_id is None else sa.and_(IS_SET_ASIDE, inbox.c.project_id == project_id)


def _problem_key(project_id: int) -> str:
    return f"set_aside/{project_id}"
