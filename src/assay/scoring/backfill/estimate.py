"""How many targets a backfill would score."""

import math
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from assay.evaluations.evaluation import Evaluation
from assay.evaluators.target import Target
from assay.results.query import ResultQuery
from assay.results.writing import Results
from assay.runtime.holds import Holds
from assay.scoring.backfill.records import Plan
from assay.scoring.history import HistoryWalk
from assay.scoring.stored_targets import StoredTargets, fitting
from assay.store.clickhouse.driver import ClickHouse, literal
from assay.store.clickhouse.events import Decision

_SAMPLE_EVENTS = 10_000
_SAMPLE_SIZE = 32 << 20
_EXAMPLES = 50
_EXAMPLES_SIZE = 8 << 20
_USUAL_EVENT_SIZE = 10_000


@dataclass(frozen=True)
class Estimate:
    matching: int
    scored_already: int
    exact: bool
    examples: list[Target]
    """Some of the targets, to price a judge on."""


class _Chosen(NamedTuple):
    id: str
    timestamp: int


def estimate(
    clickhouse: ClickHouse,
    targets: StoredTargets,
    results: Results,
    history: HistoryWalk,
    evaluation: Evaluation,
    plan: Plan,
) -> Estimate:
    """Conditions are matched in Python, so a large window is estimated from a sample."""
    project_id, kind = evaluation.project_id, evaluation.kind
    window = f"timestamp >= {literal(plan.window_start)} AND timestamp < {literal(plan.window_end)}"
    candidates = f"{window} AND {kind.column} != ''" if kind.is_group else window
    distinct = f"uniqExact({kind.column})" if kind.is_group else "count()"
    sql = f"""
        SELECT count(), {distinct} FROM {clickhouse.events}
        WHERE project = {project_id} AND event = {literal(kind.trigger)} AND {candidates}
    """
    [(events, units)] = clickhouse.rows(sql, tuple[int, int])

    def choose_among(where: str, tail: str, size: int) -> tuple[list[_Chosen], int]:
        """The targets that some events choose, and how many events those were."""
        with Holds(targets.allowance) as holds:
            holds.take(2 * min(size, events * _USUAL_EVENT_SIZE))
            rows = targets.triggers(project_id, kind, where, tail, size)
            chosen = {
                kind.id_of(row): row.event.timestamp
                for row, choice in zip(rows, history.choose(rows), strict=True)
                if choice.decision is Decision.SELECTED
            }
        return [_Chosen(*each) for each in chosen.items()], len(rows)

    if not plan.conditions:
        newest, _ = choose_among(candidates, f"ORDER BY timestamp DESC LIMIT {_EXAMPLES}", _EXAMPLES_SIZE)
        done = ResultQuery.of(evaluation).counted().scored().where(window).count(clickhouse)
        return Estimate(units, min(done, units), True, _examples(targets, evaluation, newest))

    one_in = math.ceil(events / _SAMPLE_EVENTS) or 1
    chosen, sampled = choose_among(
        f"{candidates} AND cityHash64({kind.column}) % {one_in} = 0", "", _SAMPLE_SIZE
    )
    done = sum(
        each.counted and each.state == "scored" for each in results.current(evaluation, chosen).values()
    )
    scale = events / sampled if sampled else 0
    examples = _examples(targets, evaluation, chosen)
    return Estimate(round(len(chosen) * scale), round(done * scale), sampled == events, examples)


def _examples(targets: StoredTargets, evaluation: Evaluation, chosen: list[_Chosen]) -> list[Target]:
    if not evaluation.evaluator_type.asks_a_model:
        return []
    some = dict(islice(chosen, _EXAMPLES))
    extents = targets.measure(evaluation.project_id, evaluation.kind, some.keys(), some.values())
    few = [extent.id for extent in fitting(extents.values(), _EXAMPLES_SIZE)]
    return [
        each.decoded() for each in targets.each(evaluation.project_id, evaluation.target, few, some.values())
    ]
