"""Stores results so that each evaluation and target has one current result, and a history of the others."""

from collections.abc import Collection, Sequence
from typing import Protocol

import msgspec

from assay.evaluations.evaluation import Evaluation
from assay.events.arrival import Arrival
from assay.results.query import EVENT_COUNT, ResultQuery
from assay.results.rows import CurrentResult
from assay.store.clickhouse.driver import ClickHouse, literal
from assay.store.clickhouse.events import timestamp_among, uuid_in
from assay.store.clickhouse.inserts import Inserts
from assay.store.tombstones import Erasable, Tombstones


class EncodedResult(msgspec.Struct, gc=False):
    target_id: str
    row: bytes
    supersedes: CurrentResult | None
    events: Sequence[Erasable]
    """It is stored only if none of them has been erased."""


class Located(Protocol):
    """Enough of a target to find its results."""

    @property
    def id(self) -> str: ...

    @property
    def timestamp(self) -> int: ...


class Results:
    def __init__(self, clickhouse: ClickHouse, tombstones: Tombstones, inserts_at_once: int = 1) -> None:
        self._clickhouse, self._tombstones = clickhouse, tombstones
        self.inserts = Inserts(clickhouse, "results", inserts_at_once)

    def current(self, evaluation: Evaluation, targets: Collection[Located]) -> dict[str, CurrentResult]:
        if not targets:
            return {}
        # A group's time can move when an earlier event comes late.
        times = [] if evaluation.kind.is_group else [target.timestamp for target in targets]
        rows = ResultQuery.of(evaluation).including_closing_rows()
        sql = rows.for_targets((target.id for target in targets), times).select(f"""
            target_id, toUnixTimestamp64Micro(timestamp), state, {evaluation.output_config.grade_sql()},
            trigger, counted, sampling_rate, backfill_id,
            toUnixTimestamp64Micro(created_at), toUnixTimestamp64Micro(first_scored_at)
        """)
        return {current.target_id: current for current in self._clickhouse.rows(sql, CurrentResult)}

    def events_graded(self, evaluation: Evaluation, currents: Collection[CurrentResult]) -> dict[str, int]:
        """How many events each of these groups had when it got its result."""
        if not currents:
            return {}
        columns = f"target_id, {EVENT_COUNT}"
        return dict(self._clickhouse.rows(_rows_of(evaluation, currents).select(columns), tuple[str, int]))

    def scored_before(self, project_id: int, events: Collection[Arrival]) -> dict[str, set[str]]:
        """By evaluation, the events that an interrupted attempt left results for."""
        rows = ResultQuery.of_project(project_id).unmerged().including_closing_rows()
        theirs = rows.for_targets((event.uuid for event in events), [event.timestamp for event in events])

        def read(is_sound: str) -> dict[str, set[str]]:
            sql = theirs.where(is_sound).select("evaluation_id, groupArray(target_id)", "GROUP BY 1")
            return dict(self._clickhouse.rows(sql, tuple[str, set[str]]))

        return self._clickhouse.around_damage("results", read)

    def count_of_backfill(self, evaluation: Evaluation, backfill_id: str) -> int:
        return (
            ResultQuery.of(evaluation).where(f"backfill_id = {literal(backfill_id)}").count(self._clickhouse)
        )

    def store(self, evaluation: Evaluation, results: Sequence[EncodedResult]) -> set[str]:
        """Returns the targets whose results were turned back, because some of their events are deleted."""
        if not results:
            return set()
        with self._tombstones.writing([evaluation.project_id]) as current:
            erasures = current[evaluation.project_id]
            erased = self._expired(evaluation.project_id, results, erasures.expired_before)
            if erasures:
                erased |= {result.target_id for result in results if erasures.covers_any(result.events)}
            results = [result for result in results if result.target_id not in erased]
            self._keep_history(evaluation, results)
            self.inserts.insert([b"".join([result.row for result in results])])
        return erased

    def set_sampling_rate(
        self, evaluation: Evaluation, currents: Collection[CurrentResult], rate: float
    ) -> None:
        self._amend(evaluation, currents, f"{rate} AS sampling_rate")

    def mark_partial(self, evaluation: Evaluation, currents: Collection[CurrentResult]) -> None:
        mark = """replaceOne(properties, '"$ai_evaluation_partial":false', '"$ai_evaluation_partial":true')"""
        self._amend(evaluation, currents, f"{mark} AS properties")

    def close(self) -> None:
        self.inserts.close()

    def _expired(self, project_id: int, results: Sequence[EncodedResult], cutoff: int) -> set[str]:
        """The targets that have lost an event to retention since they were read."""
        old = [event for result in results for event in result.events if event.timestamp < cutoff]
        if not old:
            return set()
        uuids = [event.uuid for event in old]
        sql = f"""
            SELECT uuid FROM events WHERE project = {project_id}
                AND {timestamp_among(event.timestamp for event in old)} AND {uuid_in(uuids)}
        """
        gone = set(uuids) - {uuid for (uuid,) in self._clickhouse.rows(sql, tuple[str])}
        return {result.target_id for result in results if any(event.uuid in gone for event in result.events)}

    def _keep_history(self, evaluation: Evaluation, results: Sequence[EncodedResult]) -> None:
        """With old and new both in the history, two runs at once cannot lose either."""
        if again := {result.row: result.supersedes for result in results if result.supersedes}:
            old = _rows_of(evaluation, again.values()).select("*")
            self._clickhouse.execute(f"INSERT INTO result_history {old}")
            self._clickhouse.insert("result_history", [b"".join(again)])

    def _amend(self, evaluation: Evaluation, currents: Collection[CurrentResult], column: str) -> None:
        """Of two rows with the same precedence, the one inserted later wins."""
        if currents:
            amended = _rows_of(evaluation, currents).select(f"* REPLACE ({column})")
            with self._tombstones.writing([evaluation.project_id]):
                self._clickhouse.execute(f"INSERT INTO results {amended}")


def _rows_of(evaluation: Evaluation, currents: Collection[CurrentResult]) -> ResultQuery:
    ids, times = [each.target_id for each in currents], [each.timestamp for each in currents]
    return ResultQuery.of(evaluation).including_closing_rows().for_targets(ids, times)
