"""The one way to read stored results with SQL.

A target that is scored again has several rows until ClickHouse merges them, all projects share the table,
and some rows only close work that was called off. A `ResultQuery` sees to all three unless told otherwise:

    failures = ResultQuery.of(evaluation).counted().within(period).graded(output, "fail")
    failures.count(clickhouse)
    clickhouse.rows(failures.select("target_id", "ORDER BY timestamp LIMIT 10"), tuple[str])
"""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from typing import Literal, Self

from assay.evaluations.evaluation import Evaluation
from assay.evaluations.outputs import HAS_VERDICT, Grade, Output
from assay.results.period import Period
from assay.store.clickhouse.driver import ClickHouse, literal
from assay.store.clickhouse.events import text_set, timestamp_among

TimeColumn = Literal["timestamp", "created_at", "first_scored_at"]
"""When the target happened, when this result was made, and when the target got its first result."""

EVENT_COUNT = "JSONExtractUInt(properties, '$ai_evaluation_event_count')"
"""SQL for how many events a group had when it got this result. 0 for a single event."""


@dataclass(frozen=True)
class ResultQuery:
    """Begin with one of the `of` methods. Each step gives a new query, and leaves the old one as it was."""

    _conditions: tuple[str, ...]
    _table: Literal["results", "result_history"] = "results"
    _is_merged: bool = True
    _has_closing_rows: bool = False

    @classmethod
    def of(cls, evaluation: Evaluation) -> Self:
        return cls.of_project(evaluation.project_id).where(f"evaluation_id = {literal(evaluation.id)}")

    @classmethod
    def of_project(cls, project_id: int) -> Self:
        return cls.of_all_projects().where(f"project = {project_id}")

    @classmethod
    def of_all_projects(cls) -> Self:
        """For the operator's figures. Nothing that answers a project's request may use it."""
        return cls(())

    # Steps that narrow.

    def where(self, *conditions: str) -> Self:
        """The conditions are our own SQL, with every value put in by `literal`."""
        return replace(self, _conditions=(*self._conditions, *conditions))

    def for_evaluations(self, ids: Iterable[str]) -> Self:
        return self.where(f"evaluation_id IN {literal(ids)}")

    def for_targets(self, ids: Iterable[str], timestamps: Collection[int] = ()) -> Self:
        """Give the results' timestamps where they are known: the table is sorted by time, not by id."""
        query = self.where(f"target_id IN {text_set(ids)}")
        return query.where(timestamp_among(timestamps)) if timestamps else query

    def within(self, period: Period, by: TimeColumn = "timestamp") -> Self:
        return self.where(period.sql(by))

    def counted(self) -> Self:
        """What rates are made of: targets that live scoring or a backfill selected, not hand-picked ones."""
        return self.where("counted")

    def live(self) -> Self:
        """What automatic reports and alerts take: the counted results, without those of backfills."""
        return self.counted().where("live_decision = 'selected'")

    def scored(self) -> Self:
        """Verdicts and N/A, without skips."""
        return self.where("state = 'scored'")

    def with_verdict(self) -> Self:
        """Neither skipped nor N/A."""
        return self.where(HAS_VERDICT)

    def graded(self, output: Output, grade: Grade) -> Self:
        return self.where(output.has_grade_sql(grade))

    # Steps that read other rows than the current results.

    def including_closing_rows(self) -> Self:
        """Also the rows that close queued work that was called off. Their `state` says why."""
        return replace(self, _has_closing_rows=True)

    def unmerged(self) -> Self:
        """Quicker, but replaced rows may appear too. Use it where they cannot change the answer."""
        return replace(self, _is_merged=False)

    def history(self) -> Self:
        """Every result of the targets that were scored more than once, the current one among them."""
        return replace(self, _table="result_history")

    def superseded(self) -> Self:
        """The history without the current results. Take this step before any that narrows by outcome."""
        target = "evaluation_id, timestamp, target_id"
        every_row = self.history().unmerged().including_closing_rows()
        current = every_row.select(f"{target}, max(precedence)", f"GROUP BY {target}")
        return self.history().where(f"({target}, precedence) NOT IN ({current})")

    # The SQL, and the commonest questions.

    @property
    def condition(self) -> str:
        conditions = list(self._conditions)
        if not self._has_closing_rows:
            conditions.append("state IN ('scored', 'skipped')")
        return " AND ".join(f"({condition})" for condition in conditions)

    @property
    def source(self) -> str:
        """What follows FROM: the table and its WHERE."""
        table = f"{self._table} FINAL" if self._is_merged else self._table
        return f"{table} WHERE {self.condition}" if self.condition else table

    def select(self, columns: str, tail: str = "") -> str:
        """A statement, or in brackets a subquery. `tail` is its GROUP BY, ORDER BY, LIMIT and SETTINGS."""
        return f"SELECT {columns} FROM {self.source} {tail}".rstrip()

    def count(self, clickhouse: ClickHouse) -> int:
        [(count,)] = clickhouse.rows(self.select("count()"), tuple[int])
        return count

    def exists(self, clickhouse: ClickHouse) -> bool:
        return bool(clickhouse.rows(self.select("1", "LIMIT 1"), tuple[int]))
