"""Proves or clears an edit of Hog source by running both versions on the same targets."""

import math
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from assay.evaluations.definition import EvaluatorSpec
from assay.evaluations.evaluation import Evaluation
from assay.insights.diagnosis.measure import Measure
from assay.insights.diagnosis.models import Replay
from assay.results.query import ResultQuery
from assay.results.rates import RANDOM_ORDER, WEIGHT
from assay.scoring.engine import Scoring
from assay.scoring.stored_targets import StoredTarget
from assay.store.clickhouse.driver import ClickHouse

_EVENTS_FOR_A_GRADE, _GROUPS_FOR_A_GRADE = 200, 60
_AT_ONCE = 50
_SECONDS = 10


class _Pick(NamedTuple):
    target_id: str
    timestamp: int
    stratum: str
    stratum_weight: float


class _Pair(NamedTuple):
    pick: _Pick
    old: float | None
    new: float | None


def can_replay(evaluation: Evaluation, *specs: EvaluatorSpec) -> bool:
    """Only an evaluator that is quick and free is run again."""
    return all(spec.evaluator_type.place == "inline" and spec.target == evaluation.target for spec in specs)


def replay(
    clickhouse: ClickHouse,
    scoring: Scoring,
    evaluation: Evaluation,
    scope: ResultQuery,
    measure: Measure,
    specs: tuple[EvaluatorSpec, EvaluatorSpec],
    observed: float,
) -> Replay | None:
    """`scope` picks the results of the new version, and `observed` is the change that is to be explained."""
    # Failures are few, and they are where the versions differ, so each grade gets a sample of its own.
    stratum = f"concat({evaluation.output_config.grade_sql()}, sentiment)"
    columns = f"""
        target_id, toUnixTimestamp64Micro(timestamp), {stratum} AS stratum,
        sum({WEIGHT}) OVER (PARTITION BY stratum)
    """
    most = _GROUPS_FOR_A_GRADE if evaluation.kind.is_group else _EVENTS_FOR_A_GRADE
    picks = clickhouse.rows(scope.select(columns, f"ORDER BY {RANDOM_ORDER} LIMIT {most} BY stratum"), _Pick)
    pairs = list(_run_both(scoring, evaluation, measure, specs, picks))
    if not pairs:
        return None
    sizes = Counter(pair.pick.stratum for pair in pairs)
    weights = [pair.pick.stratum_weight / sizes[pair.pick.stratum] for pair in pairs]
    old, new = _mean([pair.old for pair in pairs], weights), _mean([pair.new for pair in pairs], weights)
    return Replay(
        targets=len(pairs),
        differing=sum(pair.old != pair.new for pair in pairs),
        old=measure.shown(old),
        new=measure.shown(new),
        confirms=old is None or new is None or (new - old) * observed > observed**2 / 4,
    )


def _run_both(
    scoring: Scoring,
    evaluation: Evaluation,
    measure: Measure,
    specs: tuple[EvaluatorSpec, EvaluatorSpec],
    picks: list[_Pick],
) -> Iterator[_Pair]:
    by_id = {pick.target_id: pick for pick in picks}
    batches = _batches(scoring, evaluation, picks)
    for target, outcomes in scoring.on_demand.compare(evaluation.project_id, specs, batches, _SECONDS):
        old, new = (None if each.verdict is None else measure.of(each.verdict) for each in outcomes)
        yield _Pair(by_id[target.id], old, new)


def _batches(scoring: Scoring, evaluation: Evaluation, picks: list[_Pick]) -> Iterator[list[StoredTarget]]:
    # The picks come in random order, in which a small grade is last. Every batch gets some of each.
    count = math.ceil(len(picks) / _AT_ONCE)
    for some in (picks[start::count] for start in range(count)):
        ids, times = [pick.target_id for pick in some], [pick.timestamp for pick in some]
        yield from scoring.targets.in_batches(evaluation.project_id, evaluation.target, ids, times)


def _mean(values: list[float | None], weights: list[float]) -> float | None:
    graded = [(value, weight) for value, weight in zip(values, weights, strict=True) if value is not None]
    if not graded:
        return None
    return sum(value * weight for value, weight in graded) / sum(weight for _, weight in graded)
