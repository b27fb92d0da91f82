"""How an evaluation is doing over a period, and how all of a project's are."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

from assay.evaluations.evaluation import Evaluation
from assay.events.event import GENERATION
from assay.insights.coverage import Accounting, account_for
from assay.insights.distribution import Distribution, distribution
from assay.results.period import EARLIEST, Period, point_sql
from assay.results.query import ResultQuery
from assay.results.rates import Cell, Rate, cell_sql, rate_of
from assay.store.clickhouse.driver import ClickHouse, literal
from assay.store.jobs import JobQueue
from assay.times import from_micros


class Point(Rate):
    start: datetime


class Trend(Rate):
    evaluation_id: str
    date_from: datetime
    date_to: datetime
    previous: Rate
    """The period of the same length before this one."""
    change: float | None
    """Of the pass rate since the previous period, in points."""
    cost_usd: float
    series: list[Point]


class Summary(Trend, Accounting, Distribution):
    pass


_Cells = dict[int | None, list[Cell]]
"""By the start of their point in Unix seconds. Those of the previous period are under None."""


def summarize(clickhouse: ClickHouse, jobs: JobQueue, evaluation: Evaluation, period: Period) -> Summary:
    [trend] = trends(clickhouse, evaluation.project_id, [evaluation], period)
    spread = distribution(clickhouse, evaluation, ResultQuery.of(evaluation).counted().within(period))
    return Summary(**dict(trend), **dict(account_for(clickhouse, jobs, evaluation, period)), **dict(spread))


def trends(
    clickhouse: ClickHouse, project_id: int, evaluations: Sequence[Evaluation], period: Period
) -> list[Trend]:
    period = _from_first_event(clickhouse, project_id, evaluations, period)
    points = period.points()
    cells: dict[str, _Cells] = defaultdict(lambda: defaultdict(list))
    # Most evaluations share one of a few rules, and each rule needs one query.
    by_rule: dict[str, list[str]] = defaultdict(list)
    for evaluation in evaluations:
        by_rule[cell_sql(evaluation.output_config)].append(evaluation.id)
    with_previous = replace(period, start=period.previous().start)
    counted = ResultQuery.of_project(project_id).counted().within(with_previous)
    for columns, ids in by_rule.items():
        sql = counted.for_evaluations(ids).select(
            f"evaluation_id, if({period.sql()}, {point_sql(points)}, NULL) AS point, {columns}",
            "GROUP BY evaluation_id, point, sampling_rate",
        )
        for id, point, *cell in clickhouse.rows(sql, list):
            cells[id][point].append(Cell(*cell))
    return [_trend(evaluation.id, period, points, cells[evaluation.id]) for evaluation in evaluations]


def count_generations(clickhouse: ClickHouse, project_id: int, period: Period) -> int:
    sql = f"""
        SELECT count() FROM {clickhouse.events}
        WHERE project = {project_id} AND event = {literal(GENERATION)} AND {period.sql()}
    """
    [(count,)] = clickhouse.rows(sql, tuple[int])
    return count


def _trend(evaluation_id: str, period: Period, points: list[datetime], cells: _Cells) -> Trend:
    current = [cell for point, own in cells.items() if point is not None for cell in own]
    rate = rate_of(current)
    previous = rate_of(cells[None])
    change = None
    if rate.pass_rate is not None and previous.pass_rate is not None:
        change = round(rate.pass_rate - previous.pass_rate, 2)
    return Trend(
        **dict(rate),
        evaluation_id=evaluation_id,
        date_from=period.start.astimezone(period.zone),
        date_to=period.end.astimezone(period.zone),
        previous=previous,
        change=change,
        cost_usd=sum(cell.cost_usd or 0 for cell in current),
        series=[Point(start=start, **dict(rate_of(cells[int(start.timestamp())]))) for start in points],
    )


def _from_first_event(
    clickhouse: ClickHouse, project_id: int, evaluations: Sequence[Evaluation], period: Period
) -> Period:
    """Narrows "all time" to the time that there is traffic for, so that its chart has useful points."""
    if period.start != EARLIEST:
        return period
    first = []
    for is_trigger in {evaluation.kind.trigger_sql for evaluation in evaluations}:
        sql = f"""
            SELECT toUnixTimestamp64Micro(timestamp) FROM events WHERE project = {project_id} AND {is_trigger}
            ORDER BY timestamp LIMIT 1
        """
        first += [from_micros(micros) for (micros,) in clickhouse.rows(sql, tuple[int])]
    return replace(period, start=min([period.end, *first]))
