"""What an operator must hear of: lost data, and work that cannot go on by itself.

A problem is shown until its cause is gone and `clear` is called, or until an operator acknowledges it.
"""

import logging
from collections.abc import Sequence
from datetime import datetime
from typing import Literal

import sqlalchemy as sa
from pydantic import Field

from assay.errors import Unavailable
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
        self._held: dict[str, Problem] = {}

    def report(self, problem: Problem) -> None:
        """Reporting it again only updates its detail: one that was acknowledged stays so."""
        known = self.get(problem.key)
        if known and known.detail == problem.detail:
            return
        if not known:
            _log(problem)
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

    def hold(self, current: Sequence[Problem]) -> None:
        """All of this node's problems that the database could not keep, because they are its own."""
        earlier = self._held
        self._held = {problem.key: earlier.get(problem.key, problem) for problem in current}
        for problem in current:
            if problem.key not in earlier:
                _log(problem)

    def all(self) -> list[Problem]:
        """Acknowledged ones too."""
        held = list(self._held.values())
        try:
            rows = self._database.all(problems.select().order_by(problems.c.since, problems.c.key))
        except Unavailable:
            if held:  # they say why
                return held
            raise
        return held + [Problem(**row._mapping) for row in rows]

    def acknowledge(self, key: str) -> None:
        if held := self._held.get(key):
            self._held[key] = held.model_copy(update={"acknowledged_at": now()})
        else:
            self._database.change(
                problems.update().where(problems.c.key == key).values(acknowledged_at=now())
            )


def report_anew(connection: sa.Connection, problem: Problem) -> None:
    """Within a transaction, for a cause that has struck again even if it was acknowledged before."""
    _log(problem)
    connection.execute(problems.delete().where(problems.c.key == problem.key))
    connection.execute(problems.insert().values(problem.model_dump()))


def _log(problem: Problem) -> None:
    log.error("%s", problem.detail, extra={"subject": problem.key})
