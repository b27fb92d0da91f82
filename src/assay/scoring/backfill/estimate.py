"""How many targets a backfill would score."""

import math
from dataclasses import dataclass

from assay.evaluations.evaluation import Evaluation
from assay.evaluators.target import Target
from assay.results.writing import Results, of_evaluation
from assay.scoring.backfill.records import Plan
from assay.scoring.history import HistoryWalk
from assay.scoring.stored_targets import ID_COLUMNS, IS_GENERATION, Targets
from assay.store.clickhouse.driver import ClickHouse, literal

_SAMPLE_GENERATIONS = 10_000
_SAMPLE_SIZE = 64 << 20
_EXAMPLES = 50


@dataclass(frozen=True)
class Estimate:
    matching: int
    scored_already: int
    exact: bool
    examples: list[Target]
    """Some of the targets, to price a judge on."""


def estimate(
    clickhouse: ClickHouse,
    targets: Targets,
    results: Results,
    selection: HistoryWalk,
    evaluation: Evaluation,
    plan: Plan,
) -> Estimate:
    """Conditions are matched in Python, so a large window is estimated from a sample."""
    column = ID_COLUMNS[evaluation.target]
    window = f"timestamp >= {literal(plan.window_start)} AND timestamp < {literal(plan.window_end)}"
    candidates = window if column == "uuid" else f"{window} AND {column} != ''"
    [(generations, units)] = clickhouse.rows(
        f"""
        SELECT count(), {"count()" if column == "uuid" else f"uniqExact({column})"} FROM {clickhouse.events}
        WHERE project = {evaluation.project_id} AND {IS_GENERATION} AND {candidates}
        """,
        tuple[int, int],
    )
    if not plan.conditions:
        newest = targets.generations(
            evaluation.project_id, candidates, f"ORDER BY timestamp DESC LIMIT {_EXAMPLES}"
        )
        scored = f"{of_evaluation(evaluation)} AND {window} AND counted AND state = 'scored'"
        [(done,)] = clickhouse.rows(f"SELECT count() FROM results FINAL WHERE {scored}", tuple[int])
        return Estimate(units, min(done, units), True, [each.target for each, _ in selection.choose(newest)])

    one_in = math.ceil(generations / _SAMPLE_GENERATIONS) or 1
    in_sample = f"{candidates} AND cityHash64({column}) % {one_in} = 0"
    sample = targets.generations(evaluation.project_id, in_sample, max_size=_SAMPLE_SIZE)
    chosen = [each.target for each, _ in selection.choose(sample)]
    done = sum(
        each.counted and each.state == "scored" for each in results.standings(evaluation, chosen).values()
    )
    scale = generations / len(sample) if sample else 0
    return Estimate(
        round(len(chosen) * scale), round(done * scale), len(sample) == generations, chosen[:_EXAMPLES]
    )
