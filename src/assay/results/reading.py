"""Stored results, each graded by its evaluation's current rule."""

from collections.abc import Collection
from datetime import datetime
from typing import Any

import msgspec

from assay.evaluations.evaluation import Evaluation
from assay.evaluations.kinds import TargetKind
from assay.evaluations.outputs import Grade, Output
from assay.evaluators.outcome import Outcome, State
from assay.evaluators.protocol import Trigger
from assay.model import Model
from assay.results.query import ResultQuery
from assay.store.clickhouse.driver import ClickHouse


class Graded(Model):
    """One outcome. Of the raw values, only that of the output type is set."""

    outcome: Grade | None
    """Null where there is no passing rule."""
    result: bool | None = None
    score: float | None = None
    """A numeric result, or the confidence of a sentiment label."""
    categories: list[str] | None = None
    label: str | None = None
    reasoning: str
    skip_reason: str | None = None
    cost_usd: float | None = None

    @classmethod
    def of(cls, outcome: Outcome, output: Output) -> "Graded":
        verdict = outcome.verdict
        return Graded(
            outcome=outcome.grade(output),
            result=verdict if isinstance(verdict, bool) else None,
            score=verdict if isinstance(verdict, float) else outcome.confidence,
            categories=verdict if isinstance(verdict, list) else None,
            label=verdict if isinstance(verdict, str) else None,
            reasoning=outcome.reasoning,
            skip_reason=outcome.skip_reason or None,
            cost_usd=outcome.cost_usd,
        )


class Result(Graded):
    evaluation_id: str
    version: int
    target: TargetKind
    target_id: str
    """The generation's uuid, or the id of the trace or session."""
    trace_id: str | None
    session_id: str | None
    distinct_id: str
    timestamp: datetime
    """The target's."""
    created_at: datetime
    """When it was scored."""
    trigger: Trigger
    counted: bool
    """False for a target that was only picked by hand, which moves no rate."""
    partial: bool
    """The trace or session was not complete when it was graded."""


class _Row(msgspec.Struct, array_like=True):
    evaluation_id: str
    evaluation_version: int
    target_id: str
    trace_id: str
    session_id: str
    distinct_id: str
    timestamp: datetime
    created_at: datetime
    trigger: Trigger
    counted: bool
    properties: str
    state: State
    result_type: str
    result: bool | None
    score: float | None
    categories: list[str]
    sentiment: str
    applicable: bool | None
    reasoning: str
    skip_reason: str
    cost_usd: float | None


def read_results(
    clickhouse: ClickHouse, query: ResultQuery, evaluations: Collection[Evaluation], tail: str = ""
) -> list[Result]:
    """What the query finds of these evaluations. `tail` (ORDER BY, LIMIT) is our own SQL."""
    by_id = {evaluation.id: evaluation for evaluation in evaluations}
    if not by_id:
        return []
    sql = query.for_evaluations(by_id).select(", ".join(_Row.__struct_fields__), tail)
    return [_result(row, by_id[row.evaluation_id]) for row in clickhouse.rows(sql, _Row)]


def _result(row: _Row, evaluation: Evaluation) -> Result:
    raw: dict[str, Any] = {
        "boolean": row.result,
        "numeric": row.score,
        "categorical": row.categories,
        "sentiment": row.sentiment,
    }
    verdict = raw[row.result_type] if row.state == "scored" and row.applicable is not False else None
    outcome = Outcome(row.state, verdict, row.reasoning, row.score, row.cost_usd, None, row.skip_reason)
    return Result(
        **dict(Graded.of(outcome, evaluation.output_config)),
        evaluation_id=row.evaluation_id,
        version=row.evaluation_version,
        target=evaluation.target,
        target_id=row.target_id,
        trace_id=row.trace_id or None,
        session_id=row.session_id or None,
        distinct_id=row.distinct_id,
        timestamp=row.timestamp,
        created_at=row.created_at,
        trigger=row.trigger,
        counted=row.counted,
        partial=msgspec.json.decode(row.properties).get("$ai_evaluation_partial", False),
    )
