"""Proves or clears an edit of Hog source by running both versions on the same targets."""

import time
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from assay.evaluations.definition import EvaluatorSpec
from assay.evaluations.evaluation import Evaluation
from assay.insights.diagnosis.measure import Measure
from assay.insights.diagnosis.models import Replay
from assay.results.rates import RANDOM_ORDER, WEIGHT
from assay.scoring.engine import Scoring
from assay.store.clickhouse.driver import ClickHouse

_PER_GRADE = {"generation": 200, "trace": 60, "session": 30}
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
    return all(spec.evaluation_type == "hog" and spec.target == evaluation.target for spec in specs)


def replay(
    clickhouse: ClickHouse,
    scoring: Scoring,
    evaluation: Evaluation,
    scope: str,
    measure: Measure,
    specs: tuple[EvaluatorSpec, EvaluatorSpec],
    observed: float,
) -> Replay | None:
    """`scope` picks the results of the new version, and `observed` is the change that is to be explained."""
    # Failures are few, and they are where the versions differ, so each grade gets a sample of its own.
    stratum = f"concat({evaluation.output_config.grade_sql()}, sentiment)"
    picks = clickhouse.rows(
        f"""
        SELECT target_id, toUnixTimestamp64Micro(timestamp), {stratum} AS stratum,
            sum({WEIGHT}) OVER (PARTITION BY stratum)
        FROM results FINAL WHERE {scope}
        ORDER BY {RANDOM_ORDER}
        LIMIT {_PER_GRADE[evaluation.target]} BY stratum
        """,
        _Pick,
    )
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
    deadline = time.monotonic() + _SECONDS
    # The picks come in random order, in which a small grade is last. Every batch gets some of each.
    batches = -(-len(picks) // _AT_ONCE)
    for batch in (picks[start::batches] for start in range(batches)):
        ids, times = [pick.target_id for pick in batch], [pick.timestamp for pick in batch]
        found = scoring.targets.load(evaluation.project_id, evaluation.target, ids, times)
        batch = [pick for pick in batch if pick.target_id in found]
        targets = [found[pick.target_id] for pick in batch]
        runs = [scoring.on_demand.dry_run(evaluation.project_id, spec, targets) for spec in specs]
        for pick, *outcomes in zip(batch, *runs, strict=True):
            if all(outcome.skip_reason != "not_run" for outcome in outcomes):
                old, new = (None if each.verdict is None else measure.of(each.verdict) for each in outcomes)
                yield _Pair(pick, old, new)
        if time.monotonic() > deadline:
            return


def _mean(values: list[float | None], weights: list[float]) -> float | None:
    graded = [(value, weight) for value, weight in zip(values, weights, strict=True) if value is not None]
    if not graded:
        return None
    return sum(value * weight for value, weight in graded) / sum(weight for _, weight in graded)
