"""The queued runs and labels of targets that lose events."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import sqlalchemy as sa

from assay.chunks import in_chunks
from assay.erasure.scope import IDS_AT_ONCE, Scope
from assay.evaluations.kinds import KINDS, Kind, TargetKind
from assay.events.arrival import Arrival
from assay.events.event import Origin
from assay.scoring.score_job import SCORE
from assay.store.clickhouse.events import text_set
from assay.store.store import Store
from assay.store.tables.labels import labels
from assay.store.tables.queues import jobs


class Reference(NamedTuple):
    evaluation_id: str
    target_id: str
    stored_id: str
    """What its table knows the target by."""


@dataclass(frozen=True)
class References:
    store: Store
    project_id: int
    scope: Scope
    kinds: Mapping[str, TargetKind]
    """What each of the project's evaluations grades. The same id may name a trace and a session."""

    def labels(self) -> list[Reference]:
        columns = sa.select(labels.c.evaluation_id, labels.c.target_id, labels.c.target_id)
        by_kind = self._affected(columns.where(labels.c.evaluation_id.in_(self.kinds)))
        return [label for found in by_kind.values() for label in found]

    def jobs(self) -> list[Reference]:
        """What remains of a trace or session keeps its job."""
        columns = sa.select(jobs.c.subject, sa.func.coalesce(jobs.c.long_key, jobs.c.key), jobs.c.key)
        needless = []
        for kind, found in self._affected(columns.where(_IS_A_RUN, jobs.c.subject.in_(self.kinds))).items():
            remaining = self._with_remains(KINDS[kind], {job.target_id for job in found})
            needless += [job for job in found if job.target_id not in remaining]
        return needless

    def delete_labels(self) -> None:
        self._delete(labels.delete(), labels.c.evaluation_id, labels.c.target_id, self.labels())

    def call_off_jobs(self) -> set[str]:
        """Returns the evaluations that lost any."""
        found = self.jobs()
        self._delete(jobs.delete().where(_IS_A_RUN), jobs.c.subject, jobs.c.key, found)
        return {job.evaluation_id for job in found}

    def _affected(self, query: sa.Select[Any]) -> dict[TargetKind, list[Reference]]:
        by_kind: dict[TargetKind, list[Reference]] = defaultdict(list)
        for reference in map(Reference._make, self.store.database.all(query)):
            by_kind[self.kinds[reference.evaluation_id]].append(reference)
        for kind, found in by_kind.items():
            affected = self.scope.affected(kind, {each.target_id for each in found})
            found[:] = [each for each in found if each.target_id in affected]
        return by_kind

    def _with_remains(self, kind: Kind, ids: Collection[str]) -> set[str]:
        """Those of the traces or sessions that keep a generation."""
        if not kind.is_group:
            return set()
        remaining = set()
        for some in in_chunks(ids, IDS_AT_ONCE):
            sql = f"""
                SELECT {kind.column} AS id, uuid, toUnixTimestamp64Micro(timestamp),
                    toUnixTimestamp64Micro(received_at), origin
                FROM events
                WHERE project = {self.project_id} AND {kind.trigger_sql} AND id IN {text_set(some)}
            """
            rows = self.store.clickhouse.rows(sql, tuple[str, str, int, int, Origin])
            for id, uuid, timestamp, received_at, origin in rows:
                if not self.scope.covers(Arrival(uuid, kind.trigger, timestamp, received_at, origin, False)):
                    remaining.add(id)
        return remaining

    def _delete(
        self,
        statement: sa.Delete,
        evaluation: sa.ColumnElement[str],
        target: sa.ColumnElement[str],
        references: Sequence[Reference],
    ) -> None:
        if references:
            chosen = statement.where(evaluation == sa.bindparam("owner"), target == sa.bindparam("gone"))
            with self.store.database.write() as connection:
                connection.execute(
                    chosen, [{"owner": each.evaluation_id, "gone": each.stored_id} for each in references]
                )


_IS_A_RUN = jobs.c.kind == SCORE
