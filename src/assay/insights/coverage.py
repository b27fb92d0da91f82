"""Accounts for every target. All figures are derived from stored rows, so a replay cannot change them."""

from collections import Counter
from datetime import timedelta
from typing import NamedTuple

from assay.evaluations.evaluation import Evaluation
from assay.insights.period import Period
from assay.model import Model
from assay.scoring.outcome import RESULT_STATES
from assay.scoring.results import of_evaluation
from assay.scoring.targets import ID_COLUMNS, IS_GENERATION, REACH
from assay.store.clickhouse import ClickHouse
from assay.store.events import Decision, decision_sql


class Coverage(Model):
    """`seen` is the sum of the others."""

    seen: int
    not_attempted: int
    """The evaluation was off, or the event was imported."""
    filtered_out: int
    sampled_out: int
    queued: int
    scored: int
    skipped: int


class Accounting(Model):
    coverage: Coverage
    skip_reasons: dict[str, int]
    manual_runs: int
    """Results of targets that were only picked by hand. They are in the coverage, and in no rate."""


class _Count(NamedTuple):
    """Targets that are alike in all of these."""

    decision: Decision
    state: str
    """Of their stored row, which outranks what live scoring decided. Empty without one."""
    skip_reason: str
    counted: bool
    total: int


def account_for(clickhouse: ClickHouse, evaluation: Evaluation, period: Period) -> Accounting:
    count = _count_generations if evaluation.target == "generation" else _count_wholes
    buckets: Counter[str] = Counter()
    skip_reasons: Counter[str] = Counter()
    manual_runs = 0
    for each in count(clickhouse, evaluation, period):
        buckets[each.state or bucket_of(each.decision)] += each.total
        if each.state == "skipped":
            skip_reasons[each.skip_reason] += each.total
        if each.state in RESULT_STATES and not each.counted:
            manual_runs += each.total
    buckets["seen"] = buckets.total()
    return Accounting(
        coverage=Coverage(**{name: buckets[name] for name in Coverage.model_fields}),
        skip_reasons=dict(skip_reasons.most_common()),
        manual_runs=manual_runs,
    )


def bucket_of(decision: Decision) -> str:
    """The part of the coverage that holds a target without a result."""
    return "queued" if decision is Decision.SELECTED else decision.name.lower()


def _count_generations(clickhouse: ClickHouse, evaluation: Evaluation, period: Period) -> list[_Count]:
    """A generation's decision never changes and its row repeats it, so subtracting spares a join."""
    # Results are stored before their events, so with the events read first no target looks queued in error.
    decided = f"""
        SELECT {decision_sql(evaluation.number)} AS decision, count()
        FROM {_generations(clickhouse, evaluation)} AND {period.sql()} GROUP BY decision
    """
    without_row = Counter(dict(clickhouse.rows(decided, tuple[Decision, int])))
    stored = clickhouse.rows(
        f"""
        SELECT toInt8(live_decision), state, skip_reason, counted, count() FROM results FINAL
        WHERE {of_evaluation(evaluation)} AND {period.sql()}
        GROUP BY live_decision, state, skip_reason, counted
        """,
        _Count,
    )
    for each in stored:
        without_row[each.decision] -= each.total
    return stored + [_Count(decision, "", "", False, total) for decision, total in (+without_row).items()]


def _count_wholes(clickhouse: ClickHouse, evaluation: Evaluation, period: Period) -> list[_Count]:
    """A later generation can change the decision on a trace or session, and its time, after it is graded."""
    column, reach = ID_COLUMNS[evaluation.target], timedelta(microseconds=REACH[evaluation.target])
    near = period.widened(reach).sql()
    generations = f"{_generations(clickhouse, evaluation)} AND {column} != '' AND {near}"
    sql = f"""
        SELECT decided, stored_state, reason, counts, count() FROM (
            SELECT max(decision) AS decided, max(row_state) AS stored_state, max(row_reason) AS reason,
                max(row_counted) AS counts, argMin(timestamp, (row_state = '', timestamp)) AS began
            FROM (
                SELECT {column} AS id, timestamp, {decision_sql(evaluation.number)} AS decision,
                    '' AS row_state, '' AS row_reason, false AS row_counted
                FROM {generations}
                UNION ALL
                SELECT target_id, timestamp, 0, toString(state), toString(skip_reason), counted
                FROM results FINAL WHERE {of_evaluation(evaluation)}
                    AND ({period.sql()} OR target_id IN (SELECT {column} FROM {generations}))
            )
            GROUP BY id HAVING {period.sql("began")}
        )
        GROUP BY decided, stored_state, reason, counts
    """
    return clickhouse.rows(sql, _Count)


def _generations(clickhouse: ClickHouse, evaluation: Evaluation) -> str:
    return f"{clickhouse.events} WHERE project = {evaluation.project_id} AND {IS_GENERATION}"
