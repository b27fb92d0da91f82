"""What an operator must hear of: lost data, and work that cannot go on by itself.

A problem is shown until its cause is gone and `clear` is called, or until an operator acknowledges it.
"""

import logging
from datetime import datetime
from typing import Literal

from pydantic import Field

from assay.model import Model
from assay.store.database import Database
from assay.store.tables.problems import problems
from assay.times import now

log = logging.getLogger(__name__)

ProblemKind = Literal["clock_jump", "damage", "deletion_waiting", "disk_full", "set_aside"]


class Problem(Model):
    key: str
    """The same cause always has the same key."""
    kind: ProblemKind
    detail: str
    """What happened, what is lost and the way back. It quotes no event."""
    project_id: int | None = None
    """Null where it concerns the whole server."""
    since: datetime = Field(default_factory=now)
    acknowledged_at: datetime | None = None


class Problems:
    def __init__(self, database: Database) -> None:
        self._database = database

    def report(self, problem: Problem) -> None:
        """Reporting it again only updates its detail: one that was acknowledged stays so."""
        known = self.get(problem.key)
        if known and known.detail == problem.detail:
            return
        if not known:
            log.error("%s", problem.detail)
        insert = self._database.upsert(problems).values(problem.model_dump())
        self._database.change(
            insert.on_conflict_do_update(index_elements=[problems.c.key], set_={"detail": problem.detail})
        )

    def clear(self, key: str) -> None:
        if self.get(key):
            self._database.change(problems.delete().where(problems.c.key == key))

    def get(self, key: str) -> Problem | None:
        row = self._database.first(problems.select().where(problems.c.key == key))
        return Problem(**row._mapping) if row else None
