"""Stores results so that each evaluation and target has one current result, and a history of the others."""

from collections.abc import Collection, Sequence
from concurrent.futures import Future
from typing import NamedTuple, Protocol

import msgspec

from assay.evaluations.evaluation import Evaluation
from assay.evaluators.outcome import RESULT_STATES, Outcome, State
from assay.evaluators.protocol import Trigger
from assay.evaluators.target import Target
from assay.events.arrival import Arrival
from assay.results.rows import Provenance, ResultEncoder, TargetCells
from assay.runtime.group_commit import GroupCommit
from assay.store.clickhouse.driver import ClickHouse, literal
from assay.store.clickhouse.events import text_set, timestamp_among
from assay.store.tombstones import Tombstones

IS_RESULT = "state IN ('scored', 'skipped')"


class CurrentResult(NamedTuple):
    """A target's current row."""

    target_id: str
    timestamp: int
    state: State
    grade: str
    trigger: Trigger
    counted: bool
    sampling_rate: float
    backfill_id: str
    created_at: int
    first_scored_at: int

    @property
    def is_result(self) -> bool:
        return self.state in RESULT_STATES


class EncodedResult(msgspec.Struct, gc=False):
    """Ready to be stored, without holding its target's text."""

    target_id: str
    row: bytes
    supersedes: CurrentResult | None
    events: list[Arrival]


class NewResult(NamedTuple):
    target: Target
    outcome: Outcome
    provenance: Provenance
    replaces: CurrentResult | None = None

    def encoded(self, encoder: ResultEncoder) -> EncodedResult:
        target, outcome, provenance, old = self
        if old and old.created_at >= provenance.created_at:
            # The newer row wins, and this one is newer, whatever the clock said at the time of the old one.
            provenance = provenance._replace(created_at=old.created_at + 1)
        if old and old.counted:
            provenance = provenance._replace(first_scored_at=old.first_scored_at)
        row = encoder.row(TargetCells.of(target, old.timestamp if old else None), outcome, provenance)
        supersedes = old and old.is_result and outcome.state in RESULT_STATES
        return EncodedResult(
            target.id, row, old if supersedes else None, list(map(Arrival.of, target.events))
        )


class Located(Protocol):
    """Enough of a target to find its results."""

    @property
    def id(self) -> str: ...

    @property
    def timestamp(self) -> int: ...


def of_evaluation(evaluation: Evaluation) -> str:
    return f"project = {evaluation.project_id} AND evaluation_id = {literal(evaluation.id)}"


class Results:
    def __init__(self, clickhouse: ClickHouse, tombstones: Tombstones) -> None:
        self._clickhouse, self._tombstones = clickhouse, tombstones
        # Each insert makes a part, so the many small writes of queued work share theirs.
        self._inserts = GroupCommit[bytes]("results", lambda rows: clickhouse.insert("results", rows))

    def standings(self, evaluation: Evaluation, targets: Collection[Located]) -> dict[str, CurrentResult]:
        if not targets:
            return {}
        where = f"{of_evaluation(evaluation)} AND target_id IN {text_set(target.id for target in targets)}"
        if evaluation.target == "generation":  # a trace's time can move when an earlier event comes late
            where += f" AND {timestamp_among(target.timestamp for target in targets)}"
        sql = f"""
            SELECT target_id, toUnixTimestamp64Micro(timestamp), state,
                {evaluation.output_config.grade_sql()}, trigger, counted, sampling_rate, backfill_id,
                toUnixTimestamp64Micro(created_at), toUnixTimestamp64Micro(first_scored_at)
            FROM results FINAL WHERE {where}
        """
        return {standing.target_id: standing for standing in self._clickhouse.rows(sql, CurrentResult)}

    def scored_before(self, project_id: int, events: Collection[Arrival]) -> dict[str, set[str]]:
        """By evaluation, the generations that an interrupted attempt left results for."""
        sql = f"""
            SELECT evaluation_id, groupArray(target_id) FROM results
            WHERE project = {project_id} AND {timestamp_among(event.timestamp for event in events)}
                AND target_id IN {text_set(event.uuid for event in events)}
            GROUP BY evaluation_id
        """
        return dict(self._clickhouse.rows(sql, tuple[str, set[str]]))

    def insert(self, rows: bytes) -> Future[None]:
        return self._inserts.submit(rows)

    def store(self, evaluation: Evaluation, results: Sequence[NewResult]) -> set[str]:
        """Returns the targets whose results were turned back, because some of their events are erased."""
        if not results:
            return set()
        encoder = ResultEncoder(evaluation)
        return self.store_encoded(evaluation, [result.encoded(encoder) for result in results])

    def store_encoded(self, evaluation: Evaluation, results: Sequence[EncodedResult]) -> set[str]:
        if not results:
            return set()
        with self._tombstones.writing([evaluation.project_id]) as current:
            erasures = current[evaluation.project_id]
            erased = {result.target_id for result in results if erasures.covers_any(result.events)}
            self._store(evaluation, [result for result in results if result.target_id not in erased])
        return erased

    def _store(self, evaluation: Evaluation, results: Sequence[EncodedResult]) -> None:
        again = {result.row: result.supersedes for result in results if result.supersedes}
        if again:
            # With old and new both in the history, two runs at once cannot lose either.
            current = _rows_of(evaluation, again.values())
            self._clickhouse.execute(f"INSERT INTO result_history SELECT * FROM {current}")
            self._clickhouse.insert("result_history", [b"".join(again)])
        if results:
            self.insert(b"".join([result.row for result in results])).result()

    def set_sampling_rate(
        self, evaluation: Evaluation, standings: Collection[CurrentResult], rate: float
    ) -> None:
        self._amend(evaluation, standings, f"{rate} AS sampling_rate")

    def mark_partial(self, evaluation: Evaluation, standings: Collection[CurrentResult]) -> None:
        mark = """replaceOne(properties, '"$ai_evaluation_partial":false', '"$ai_evaluation_partial":true')"""
        self._amend(evaluation, standings, f"{mark} AS properties")

    def _amend(self, evaluation: Evaluation, standings: Collection[CurrentResult], column: str) -> None:
        """Of two rows with the same precedence, the one inserted later wins."""
        if standings:
            amended = f"SELECT * REPLACE ({column}) FROM {_rows_of(evaluation, standings)}"
            with self._tombstones.writing([evaluation.project_id]):
                self._clickhouse.execute(f"INSERT INTO results {amended}")

    def count_of_backfill(self, evaluation: Evaluation, backfill_id: str) -> int:
        its_rows = f"{of_evaluation(evaluation)} AND backfill_id = {literal(backfill_id)}"
        return self._clickhouse.rows(f"SELECT count() FROM results FINAL WHERE {its_rows}", tuple[int])[0][0]

    def close(self) -> None:
        self._inserts.close()


def _rows_of(evaluation: Evaluation, standings: Collection[CurrentResult]) -> str:
    return f"""results FINAL WHERE {of_evaluation(evaluation)}
        AND {timestamp_among(standing.timestamp for standing in standings)}
        AND target_id IN {text_set(standing.target_id for standing in standings)}"""
