"""Accounts for every target. All figures are derived from stored rows, so a replay cannot change them."""

from collections import Counter
from datetime import timedelta
from typing import NamedTuple

from assay.evaluations.evaluation import Evaluation
from assay.evaluators.outcome import RESULT_STATES
from assay.model import Model
from assay.results.period import Period
from assay.results.query import ResultQuery
from assay.scoring.jobs import count_queued, queued_among
from assay.scoring.score_job import SCORE
from assay.store.clickhouse.driver import ClickHouse
from assay.store.clickhouse.events import Decision, decision_sql, text_set
from assay.store.jobs import JobQueue
from assay.times import to_micros

_FEW = 1000
"""So many traces or sessions are quicker to look up by id than by reading all."""


class Coverage(Model):
    """`seen` is the sum of the others."""

    seen: int
    not_attempted: int
    """The evaluation was off, the event was imported, or the target lost its job or its result."""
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


def account_for(clickhouse: ClickHouse, jobs: JobQueue, evaluation: Evaluation, period: Period) -> Accounting:
    count = _count_groups if evaluation.kind.is_group else _count_single_events
    buckets: Counter[str] = Counter()
    skip_reasons: Counter[str] = Counter()
    manual_runs = 0
    for each in count(clickhouse, jobs, evaluation, period):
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
    """The part of the coverage that holds a target without a result. Pass SELECTED only if it has a job."""
    return "queued" if decision is Decision.SELECTED else decision.name.lower()


def _count_single_events(
    clickhouse: ClickHouse, jobs: JobQueue, evaluation: Evaluation, period: Period
) -> list[_Count]:
    """An event's decision never changes and its row repeats it, so subtracting spares a join."""
    # Events, jobs and results are read in this order, for the reason that `queued_among` gives.
    decided = f"""
        SELECT {decision_sql(evaluation.number)} AS decision, count()
        FROM {_triggers(clickhouse, evaluation)} AND {period.sql()} GROUP BY decision
    """
    without_row = Counter(dict(clickhouse.rows(decided, tuple[Decision, int])))
    end = None if period.open_ended else to_micros(period.end)
    queued = count_queued(jobs, evaluation, to_micros(period.start), end)
    rows = ResultQuery.of(evaluation).including_closing_rows().within(period)
    sql = rows.select(
        "toInt8(live_decision), state, skip_reason, counted, count()",
        "GROUP BY live_decision, state, skip_reason, counted",
    )
    stored = clickhouse.rows(sql, _Count)
    for each in stored:
        without_row[each.decision] -= each.total
    without_row = +without_row  # drops what fell below zero: a row can be newer than the count of events
    stranded = max(0, without_row[Decision.SELECTED] - queued)
    return stored + _without_rows(without_row, stranded)


def _without_rows(totals: Counter[Decision], stranded: int) -> list[_Count]:
    """`stranded` of the selected targets have no job, so nothing will score them but a backfill."""
    totals = totals - Counter({Decision.SELECTED: stranded})
    totals[Decision.NOT_ATTEMPTED] += stranded
    return [_Count(decision, "", "", False, total) for decision, total in totals.items()]


def _count_groups(
    clickhouse: ClickHouse, jobs: JobQueue, evaluation: Evaluation, period: Period
) -> list[_Count]:
    """Their jobs cannot simply be counted: one that is graded gets another job with each late generation."""
    counts, unfinished = _read_groups(clickhouse, evaluation, period)
    stranded = _without_a_job(jobs, evaluation, unfinished)
    if stranded:  # unless their jobs finished just now
        among = stranded if len(stranded) <= _FEW else None
        stranded &= _read_groups(clickhouse, evaluation, period, among)[1]
    without_row = Counter({each.decision: each.total for each in counts if not each.state})
    return [each for each in counts if each.state] + _without_rows(without_row, len(stranded))


def _without_a_job(jobs: JobQueue, evaluation: Evaluation, ids: set[str]) -> set[str]:
    if len(ids) <= _FEW:
        return ids - queued_among(jobs, evaluation, ids)
    return ids - jobs.keys(SCORE, evaluation.id)


def _read_groups(
    clickhouse: ClickHouse, evaluation: Evaluation, period: Period, among: set[str] | None = None
) -> tuple[list[_Count], set[str]]:
    """The counts, and the ids of those that were selected and have no row.

    A later generation can change the decision on a trace or session, and its time, after it is graded.
    """
    column = evaluation.kind.column
    near = period.widened(timedelta(microseconds=evaluation.kind.reach))
    triggers = f"{_triggers(clickhouse, evaluation)} AND {column} != '' AND {near.sql()}"
    rows = ResultQuery.of(evaluation).including_closing_rows()
    if among:
        triggers += f" AND {column} IN {text_set(among)}"
        rows = rows.for_targets(among)
    rows = rows.where(f"{period.sql()} OR target_id IN (SELECT {column} FROM {triggers})")
    # From the inside out: events and stored rows in one list, then a line for each group, then the counts.
    # A group began at its stored row's time or, without one, at its first event's.
    sql = f"""
        SELECT (decided, stored_state, reason, counts, count()),
            groupArrayIf(id, decided = {Decision.SELECTED} AND stored_state = '')
        FROM (
            SELECT id, max(decision) AS decided, max(row_state) AS stored_state, max(row_reason) AS reason,
                max(row_counted) AS counts, argMin(timestamp, (row_state = '', timestamp)) AS began
            FROM (
                SELECT {column} AS id, timestamp, {decision_sql(evaluation.number)} AS decision,
                    '' AS row_state, '' AS row_reason, false AS row_counted
                FROM {triggers}
                UNION ALL
                {rows.select("target_id, timestamp, 0, toString(state), toString(skip_reason), counted")}
            )
            GROUP BY id HAVING {period.sql("began")}
        )
        GROUP BY decided, stored_state, reason, counts
    """
    found = clickhouse.rows(sql, tuple[_Count, list[str]])
    counts = [count for count, _ in found]
    unfinished = {id for _, ids in found for id in ids}
    return counts, unfinished


def _triggers(clickhouse: ClickHouse, evaluation: Evaluation) -> str:
    return f"{clickhouse.events} WHERE project = {evaluation.project_id} AND {evaluation.kind.trigger_sql}"
