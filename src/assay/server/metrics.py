"""Prometheus metrics. Most are read from the stores when asked for, so every node gives the same."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any, get_args

import sqlalchemy as sa
from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4
from prometheus_client.registry import Collector
from starlette.responses import Response

from assay.errors import Damaged, Unavailable
from assay.operations.services import Services
from assay.results.query import ResultQuery
from assay.scoring.score_job import SCORE
from assay.server.health import queues
from assay.store.damage import current_problems
from assay.store.problems import ProblemKind
from assay.store.store import Store
from assay.store.tables.providers import model_spending
from assay.store.tables.queues import jobs, refusals
from assay.times import SECOND, now_micros

Rows = Iterable[Sequence[Any]]
"""The labels' values, and then the figure."""


def exposition(services: Services) -> Response:
    registry = CollectorRegistry()
    ProcessCollector(registry=registry)
    registry.register(_Figures(services.store))
    return Response(generate_latest(registry), media_type=CONTENT_TYPE_PLAIN_0_0_4)


class _Figures(Collector):
    def __init__(self, store: Store) -> None:
        self._store = store

    def collect(self) -> Iterator[Metric]:
        for read in (_capture, _queues, _spending, _results, _problems):
            with suppress(Damaged):  # the last figure tells of it
                yield from read(self._store)


def _problems(store: Store) -> Iterator[Metric]:
    waiting = Counter(each.kind for each in current_problems(store) if not each.acknowledged_at)
    rows = [(kind, waiting[kind]) for kind in get_args(ProblemKind)]
    yield _gauge("problems", "Problems that no operator has acknowledged.", "kind", rows)


def _capture(store: Store) -> Iterator[Metric]:
    answers, backlog = store.inbox.appender.answers.copy(), store.inbox.backlog()
    yield _counter("captured_events", "Events sent to this node, by its answer.", "answer", answers.items())
    yield _gauge("inbox_events", "Events that are accepted and not yet stored.", "", [[backlog.events]])
    yield _gauge("inbox_bytes", "Their size.", "", [[backlog.size]])
    yield _gauge("inbox_lag_seconds", "The age of the oldest.", "", [[_age(backlog.oldest)]])
    refused = _totals(store, sa.func.sum(refusals.c.total), refusals.c.project_id, refusals.c.reason)
    yield _counter("refused_events", "Events and requests refused for good.", "project reason", refused)


def _queues(store: Store) -> Iterator[Metric]:
    evaluation = sa.case((jobs.c.kind == SCORE, jobs.c.subject), else_="").label("evaluation")
    by = jobs.c.kind, jobs.c.project_id, evaluation
    waiting = _totals(store, sa.func.count(), *by)
    yield _gauge("jobs", "Jobs that wait or run.", "kind project evaluation", waiting)
    retrying = _totals(store, sa.func.count().filter(jobs.c.attempts > 0, jobs.c.lease.is_(None)), *by)
    yield _gauge("jobs_retrying", "Jobs that wait for a further turn.", "kind project evaluation", retrying)
    found = queues(store.database)
    lags = [(each.project_id, each.evaluation_id, _age(each.first_due_at)) for each in found]
    yield _gauge("scoring_lag_seconds", "How long the first job has been due.", "project evaluation", lags)
    paused = [(each.project_id, each.evaluation_id, each.paused_for, 1) for each in found if each.paused_for]
    yield _gauge("evaluation_paused", "It has paused itself.", "project evaluation reason", paused)


def _spending(store: Store) -> Iterator[Metric]:
    books, labels = model_spending.c, "project evaluation"
    calls = _totals(store, sa.func.sum(books.calls), books.project_id, books.evaluation_id)
    cost = _totals(store, sa.func.sum(books.nanodollars) / 1e9, books.project_id, books.evaluation_id)
    # Gauges, since a call under way is booked at its highest cost and corrected afterwards.
    yield _gauge("model_calls", "All model calls so far.", labels, calls)
    yield _gauge("model_cost_usd", "What they have cost.", labels, cost)


def _results(store: Store) -> Iterator[Metric]:
    recent = ResultQuery.of_all_projects().where("first_scored_at > now() - INTERVAL 5 MINUTE")
    sql = recent.select("project, evaluation_id, runtime, skip_reason, count()", "GROUP BY ALL")
    try:
        rows, up = store.clickhouse.rows(sql, tuple[int, str, str, str, int]), 1
    except Unavailable:  # the backlog's figures matter most just then
        rows, up = [], 0
    yield _gauge("clickhouse_up", "Whether ClickHouse answers.", "", [[up]])
    labels = "project evaluation type skip_reason"
    yield _gauge("recent_results", "Results of the last five minutes. An error is a skip.", labels, rows)


def _totals(store: Store, total: sa.ColumnElement[Any], *by: sa.ColumnElement[Any]) -> Rows:
    return store.database.all(sa.select(*by, total).group_by(*(sa.column(each.name) for each in by)))


def _age(since: int | None) -> float:
    return max(0, now_micros() - since) / SECOND if since else 0


def _family(kind: type[GaugeMetricFamily | CounterMetricFamily]) -> Callable[[str, str, str, Rows], Metric]:
    def make(name: str, meaning: str, labels: str, rows: Rows) -> Metric:
        family = kind(f"assay_{name}", meaning, labels=labels.split())
        for *values, figure in rows:
            family.add_metric(list(map(str, values)), float(figure))
        return family

    return make


_gauge, _counter = _family(GaugeMetricFamily), _family(CounterMetricFamily)
