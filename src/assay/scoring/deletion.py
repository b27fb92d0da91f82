"""Deletes some of a project's events for good, with everything that was made from them."""

import time
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import NamedTuple

import sqlalchemy as sa

from assay.errors import Unavailable
from assay.evaluations.repository import Evaluations
from assay.evaluations.settling import TargetKind
from assay.evaluators.target import Target
from assay.events.event import GENERATION, Event
from assay.scoring.outcome import Outcome
from assay.scoring.result_rows import TARGET_TYPES, Provenance
from assay.scoring.results import IS_RESULT, NewResult, Results
from assay.scoring.targets import ID_COLUMNS, IS_GENERATION
from assay.scoring.work import SCORE
from assay.store.clickhouse import USER_QUERY_SECONDS, literal
from assay.store.events import text_set
from assay.store.store import Store
from assay.store.tables.labels import labels
from assay.store.tables.queues import jobs
from assay.times import now_micros

Gone = Callable[[Collection[str]], set[str]]
"""Picks, from target ids, those that hold an event which is being deleted."""
ForgetQuotations = Callable[[int, Gone], int]
"""Given a project, takes what is gone out of its reports, and counts the reports that changed."""

_IDS_AT_ONCE = 50_000
_TABLES = ("results", "result_history", "events")


class _Survivor(NamedTuple):
    """The first remaining generation of a trace or session that loses events."""

    id: str
    timestamp: int
    distinct_id: str
    session_id: str
    selected_by: list[int]


@dataclass(frozen=True)
class Deletion:
    """The events go last, so a deletion that was cut short can simply be done again."""

    store: Store
    results: Results
    evaluations: Evaluations
    project_id: int
    of_events: str
    of_results: str
    """Both are our own SQL conditions, without subqueries. The second also serves the history."""
    with_dependents: bool = False
    """Also delete every result whose generation, trace or session holds one of the events."""

    def count_events(self) -> int:
        return self._count(self.store.clickhouse.events, self.of_events)

    def count_results(self) -> int:
        return self._count("results FINAL", f"{IS_RESULT} AND (({self.of_results}) OR {self._dependents()})")

    def label_keys(self) -> list[tuple[str, str]]:
        ours = [each.id for each in self.evaluations.all(self.project_id, deleted=True)]
        columns = sa.select(labels.c.evaluation_id, labels.c.target_id)
        rows = self.store.database.all(columns.where(labels.c.evaluation_id.in_(ours)))
        gone = self.gone({row.target_id for row in rows})
        return [(row.evaluation_id, row.target_id) for row in rows if row.target_id in gone]

    def job_keys(self) -> list[tuple[str, str]]:
        """Each job's evaluation and target. What remains of a trace or session keeps its job."""
        queued = sa.select(jobs.c.subject, jobs.c.key).where(
            jobs.c.project_id == self.project_id, jobs.c.kind == SCORE
        )
        rows = self.store.database.all(queued)
        if gone := self.gone({row.key for row in rows}):
            gone -= {each.id for kind in ("trace", "session") for each in self._survivors(kind)}
        return [(row.subject, row.key) for row in rows if row.key in gone]

    def gone(self, target_ids: Collection[str]) -> set[str]:
        ids, found = list(target_ids), set[str]()
        for start in range(0, len(ids), _IDS_AT_ONCE):
            sql = f"""
                SELECT DISTINCT arrayJoin([toString(uuid), trace_id, session_id]) AS id FROM events
                WHERE {self._ours(self.of_events)} AND id IN {text_set(ids[start : start + _IDS_AT_ONCE])}
            """
            found.update(id for (id,) in self.store.clickhouse.rows(sql, tuple[str]))
        return found

    def call_off_jobs(self) -> None:
        self._delete_keys(jobs, jobs.c.subject, jobs.c.key, self.job_keys(), jobs.c.kind == SCORE)

    def carry_out(self, forget_quotations: ForgetQuotations) -> int:
        """Counts the reports that changed."""
        self.call_off_jobs()
        self._delete_keys(labels, labels.c.evaluation_id, labels.c.target_id, self.label_keys(), sa.true())
        for _ in range(2):  # a write that was under way may have copied a row
            self._delete_results("results")
            self._delete_results("result_history")
            self.results.fence.wait_for_writes()
        reports = forget_quotations(self.project_id, self.gone)
        self._close_survivors("trace")
        self._close_survivors("session")
        self._delete("events", self.of_events)
        self.store.database.scrub()
        self.store.inbox.database.scrub()
        for table in _TABLES:
            self._remove_replaced_parts(table)
        return reports

    def _ours(self, condition: str) -> str:
        return f"project = {self.project_id} AND ({condition})"

    def _count(self, table: str, condition: str) -> int:
        sql = f"SELECT count() FROM {table} WHERE {self._ours(condition)}"
        return self.store.clickhouse.rows(sql, tuple[int])[0][0]

    def _delete(self, table: str, condition: str) -> None:
        # DELETE FROM would only mask the rows. This rewrites the parts that hold them.
        if self._count(table, condition):
            self.store.clickhouse.execute(
                f"ALTER TABLE {table} DELETE WHERE {self._ours(condition)} SETTINGS mutations_sync = 2"
            )

    def _delete_results(self, table: str) -> None:
        self._delete(table, self.of_results)
        # A deletion runs in the background, where it cannot read another table, so it is given the keys.
        key = "sipHash64(evaluation_id, target_id)"
        sql = f"SELECT DISTINCT {key} FROM {table} WHERE {self._ours(self._dependents())}"
        keys = [found for (found,) in self.store.clickhouse.rows(sql, tuple[int])]
        for start in range(0, len(keys), _IDS_AT_ONCE):
            self._delete(table, f"{key} IN {literal(keys[start : start + _IDS_AT_ONCE])}")

    def _dependents(self) -> str:
        if not self.with_dependents:
            return "false"
        events = f"FROM events WHERE {self._ours(self.of_events)}"
        return " OR ".join(
            f"(target_type = {literal(TARGET_TYPES[kind])} AND target_id IN (SELECT toString({id}) {events}))"
            for kind, id in ID_COLUMNS.items()
        )

    def _delete_keys(
        self,
        table: sa.Table,
        evaluation: sa.ColumnElement[str],
        target: sa.ColumnElement[str],
        keys: list[tuple[str, str]],
        condition: sa.ColumnElement[bool],
    ) -> None:
        if keys:
            chosen = (evaluation == sa.bindparam("owner"), target == sa.bindparam("gone"), condition)
            with self.store.database.write() as connection:
                connection.execute(table.delete().where(*chosen), [{"owner": a, "gone": b} for a, b in keys])

    def _survivors(self, kind: TargetKind) -> list[_Survivor]:
        column = ID_COLUMNS[kind]
        sql = f"""
            SELECT {column}, toUnixTimestamp64Micro(min(timestamp)), argMin(distinct_id, timestamp),
                argMin(session_id, timestamp), groupUniqArrayArray(selected_by)
            FROM events
            WHERE {self._ours(f"NOT ({self.of_events})")} AND {IS_GENERATION} AND {column} != ''
                AND {column} IN (SELECT {column} FROM events WHERE {self._ours(self.of_events)})
            GROUP BY {column}
        """
        return self.store.clickhouse.rows(sql, _Survivor)

    def _close_survivors(self, kind: TargetKind) -> None:
        """Without its result, what remains of a trace or session would count as queued for ever."""
        evaluations = [
            each for each in self.evaluations.all(self.project_id, deleted=True) if each.target == kind
        ]
        survivors = self._survivors(kind) if evaluations else []
        closed = Outcome("not_attempted"), Provenance("live", now_micros(), counted=False)
        for evaluation in evaluations:
            targets = [_target(kind, each) for each in survivors if evaluation.number in each.selected_by]
            for start in range(0, len(targets), _IDS_AT_ONCE):
                some = targets[start : start + _IDS_AT_ONCE]
                standing = self.results.standings(evaluation, some)
                self.results.store(evaluation, [NewResult(t, *closed) for t in some if t.id not in standing])

    def _remove_replaced_parts(self, table: str) -> None:
        """ClickHouse would leave them on disk for minutes. A query that still reads one keeps it."""
        clickhouse = self.store.clickhouse
        replaced = f"""
            SELECT name FROM system.parts
            WHERE database = currentDatabase() AND table = {literal(table)} AND NOT active
        """
        parts, deadline = (
            set(clickhouse.rows(replaced, tuple[str])),
            time.monotonic() + 2 * USER_QUERY_SECONDS,
        )
        while parts and not clickhouse.shared:
            # Dropping a partition, even one that cannot exist, is what sets off the clean-up.
            clickhouse.execute(f"ALTER TABLE {table} DROP PARTITION 0")
            if parts := parts.intersection(clickhouse.rows(replaced, tuple[str])):
                if time.monotonic() > deadline:
                    raise Unavailable("The rows are deleted, but a query keeps their files open. Try again.")
                time.sleep(0.1)


def _target(kind: TargetKind, survivor: _Survivor) -> Target:
    ids = {"$ai_session_id": survivor.session_id, f"$ai_{kind}_id": survivor.id}
    first = Event("", GENERATION, survivor.distinct_id, survivor.timestamp, ids, now_micros())
    return Target(kind, survivor.id, first, [first], partial=True)
