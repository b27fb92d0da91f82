"""Accounts for every target. All figures are derived from stored rows, so a replay cannot change them."""

from collections import Counter
from datetime import timedelta

from assay.evaluations.evaluation import Evaluation
from assay.insights.period import Period
from assay.model import Model
from assay.scoring.results import of_evaluation
from assay.scoring.targets import ID_COLUMNS, IS_GENERATION, REACH
from assay.store.clickhouse import ClickHouse, literal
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


def account_for(clickhouse: ClickHouse, evaluation: Evaluation, period: Period) -> Accounting:
    # Results are stored before their events, so with the events read first no target looks queued in error.
    undone = Counter(
        dict(clickhouse.rows(_decisions_sql(clickhouse, evaluation, period), tuple[Decision, int]))
    )
    rows = clickhouse.rows(
        f"""
        SELECT toInt8(live_decision), state, skip_reason, counted, count() FROM results FINAL
        WHERE {of_evaluation(evaluation)} AND {period.sql()}
        GROUP BY live_decision, state, skip_reason, counted
        """,
        tuple[Decision, str, str, bool, int],
    )
    buckets: Counter[str] = Counter()
    skip_reasons: Counter[str] = Counter()
    manual_runs = 0
    for decision, state, skip_reason, counted, total in rows:
        undone[decision] -= total  # a stored row outranks what live scoring decided
        buckets[state] += total
        if state == "skipped":
            skip_reasons[skip_reason] += total
        if state in ("scored", "skipped") and not counted:
            manual_runs += total
    for decision, total in (+undone).items():
        buckets[bucket_of(decision)] += total
    buckets["seen"] = buckets.total()
    return Accounting(
        coverage=Coverage(**{name: buckets[name] for name in Coverage.model_fields}),
        skip_reasons=dict(skip_reasons.most_common()),
        manual_runs=manual_runs,
    )


def bucket_of(decision: Decision) -> str:
    """Where a target without a result stands."""
    return "queued" if decision is Decision.SELECTED else decision.name.lower()


def _decisions_sql(clickhouse: ClickHouse, evaluation: Evaluation, period: Period) -> str:
    generations = f"{clickhouse.events} WHERE project = {evaluation.project_id} AND {IS_GENERATION}"
    decision = decision_sql(evaluation.number)
    if evaluation.target == "generation":
        return (
            f"SELECT {decision} AS decision, count() FROM {generations} AND {period.sql()} GROUP BY decision"
        )
    column, reach = ID_COLUMNS[evaluation.target], timedelta(microseconds=REACH[evaluation.target])
    return f"""
        SELECT decision, count() FROM (
            SELECT max({decision}) AS decision, min(timestamp) AS began FROM {generations} AND {column} != ''
                AND timestamp BETWEEN {literal(period.start - reach)} AND {literal(period.end + reach)}
            GROUP BY {column} HAVING {period.sql("began")}
        ) GROUP BY decision
    """
