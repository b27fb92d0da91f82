"""Decides which targets on a page of history a backfill scores."""

from collections import defaultdict
from typing import NamedTuple

from assay.evaluations.evaluation import Evaluation
from assay.evaluators.protocol import TryLater
from assay.results.rows import CurrentResult, Provenance
from assay.results.writing import Results
from assay.scoring.backfill.records import Backfill
from assay.scoring.history import HistoryPage
from assay.scoring.jobs import queued_among
from assay.scoring.scorers import ToScore
from assay.store.clickhouse.events import Decision
from assay.store.jobs import JobQueue

_GATE_WAIT_SECONDS = 5
_BEFORE_ANY_REPORT = 1
"""For a target that live scoring selected and then dropped, which reports and alerts would take for new."""


class PagePlan(NamedTuple):
    to_score: list[ToScore]
    passed_over: int
    """Targets that were scored already."""


def plan_page(
    results: Results, jobs: JobQueue, evaluation: Evaluation, backfill: Backfill, page: HistoryPage
) -> PagePlan:
    """Raises TryLater while a gate has not answered."""
    targets = page.targets
    queued = queued_among(jobs, evaluation, [target.id for target in targets])
    currents = results.current(evaluation, targets)
    to_score: list[ToScore] = []
    passed_over = 0
    sampled_more: dict[float, list[CurrentResult]] = defaultdict(list)
    # Targets without a result share a few provenances, which then travel to a worker only once.
    shared: dict[tuple[float, Decision], Provenance] = {}
    for target, choice in page.chosen:
        if choice.waits:
            raise TryLater("It waits for the evaluation that its conditions depend on.", _GATE_WAIT_SECONDS)
        current, rate, decision = (
            currents.get(target.id),
            choice.sampling_rate,
            target.live_decision(evaluation),
        )
        if current is None:
            if target.id not in queued:
                if (rate, decision) not in shared:
                    shared[rate, decision] = _provenance(backfill, rate, decision, None)
                to_score.append(ToScore(target, shared[rate, decision]))
        elif current.backfill_id == backfill.id:
            continue  # an earlier try of this page stored it
        elif backfill.passes_over(current):
            passed_over += 1
            if current.sampling_rate < rate:
                sampled_more[rate].append(current)
        else:
            rate = max(rate, current.sampling_rate) if current.counted else rate
            to_score.append(ToScore(target, _provenance(backfill, rate, decision, current)))
    # A sampled result stood for its unscored neighbours, and must not once they are scored too.
    for rate, raised in sampled_more.items():
        results.set_sampling_rate(evaluation, raised, rate)
    return PagePlan(to_score, passed_over)


def _provenance(
    backfill: Backfill, sampling_rate: float, live_decision: Decision, replaces: CurrentResult | None
) -> Provenance:
    first_scored_at = _BEFORE_ANY_REPORT if live_decision is Decision.SELECTED else None
    return Provenance("backfill", sampling_rate, live_decision, True, backfill.id, first_scored_at, replaces)
