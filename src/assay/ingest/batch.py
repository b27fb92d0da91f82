"""Scores one batch of a project's new generations: Hog inline, and everything else into the queue."""

import math
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cache, partial

from assay.evaluations.conditions import WAITING
from assay.evaluators.hog import HogEvaluator
from assay.evaluators.outcome import try_hog
from assay.evaluators.target import Target, target_id
from assay.events.event import Event
from assay.results.rows import Provenance, TargetCells
from assay.scoring.compiled import CompiledEvaluations, Ready
from assay.scoring.jobs import job_for
from assay.store.clickhouse.events import UNDECIDED, Decision, Decisions
from assay.store.jobs import NewJob
from assay.times import SECOND

INLINE_TIME_LIMIT = 0.05
"""Seconds of CPU for one target. What needs more is run again from the queue."""
_LEAST_SHARE = 0.05
_SHARE_OF_A_TARGET = 0.0005
_SECONDS_OFF_INLINE = 5
_HOLD = 3 * SECOND
"""A new job waits for its event to be stored, or this long if the server dies first."""


class TimeShare:
    """One evaluation's CPU time for some generations."""

    def __init__(self, targets: int) -> None:
        self._seconds = _LEAST_SHARE + _SHARE_OF_A_TARGET * targets
        self._cpu_end = time.thread_time() + self._seconds
        self._look_at = time.perf_counter() + self._seconds

    def used_up(self) -> bool:
        # Reading CPU time is a system call, and it cannot have run out before the wall clock has.
        if time.perf_counter() < self._look_at:
            return False
        left = self._cpu_end - time.thread_time()
        self._look_at = time.perf_counter() + left
        return left <= 0


class LiveBatch:
    def __init__(
        self, roster: CompiledEvaluations, enabled: Sequence[Ready], scored: Mapping[str, set[str]], now: int
    ) -> None:
        """`scored` holds, by evaluation, the targets that an interrupted attempt scored or queued."""
        self.rows: list[bytes] = []
        self.jobs: list[NewJob] = []
        self.held_until = now + _HOLD
        self._roster, self._enabled, self._scored, self._now = roster, enabled, scored, now
        self._gates = {gate for ready in enabled for gate in ready.selector.gates}
        self._grades: dict[str, dict[str, str]] = defaultdict(dict)
        self._encoded = cache(partial(_encode_decisions, [ready.evaluation.number for ready in enabled]))

    def score(self, generations: Sequence[Event], entry_ids: Sequence[int]) -> list[bytes]:
        """Adds to `rows` and `jobs`, and returns each generation's encoded Decisions.

        `entry_ids` holds the inbox entry that each generation came in.
        """
        if not self._enabled:
            return [UNDECIDED] * len(generations)
        targets = [
            (target, TargetCells.of(target), entry_id)
            for target, entry_id in zip(map(Target.of, generations), entry_ids, strict=True)
        ]
        return list(map(self._encoded, *[self._score_all(ready, targets) for ready in self._enabled]))

    def _score_all(self, ready: Ready, targets: Sequence[tuple[Target, TargetCells, int]]) -> list[Decision]:
        evaluation, output, kind = ready.evaluation, ready.evaluation.output_config, ready.evaluation.target
        enabled_after = evaluation.enabled_after if evaluation.enabled else math.inf
        scored, grades = self._scored.get(evaluation.id, ()), self._grades[evaluation.id]
        hog, share, is_gate = _inline_evaluator(ready), TimeShare(len(targets)), evaluation.id in self._gates
        choose, row, selected = ready.selector.choose, ready.encoder.row, Decision.SELECTED
        provenance = Provenance("live", self._now)
        decisions: list[Decision] = []
        for target, cells, entry_id in targets:
            event = target.event
            if event.uuid in scored:
                decisions.append(selected)
                grades[event.uuid] = WAITING  # a gate's waiters read the stored result
                continue
            if entry_id <= enabled_after:
                decisions.append(Decision.NOT_ATTEMPTED)
                continue
            id = event.uuid if kind == "generation" else target_id(kind, event)
            decision, sampling_rate, waits = choice = choose(event, id, self._grades)
            decisions.append(decision)
            if decision is not selected:
                continue

            outcome = None
            if hog and not waits:
                outcome = try_hog(hog, output, target, INLINE_TIME_LIMIT)
                if cause := outcome and ready.runaway.check(outcome):
                    self._roster.pause(evaluation, cause)
                if cause or share.used_up():
                    ready.inline_from, hog = time.monotonic() + _SECONDS_OFF_INLINE, None
            if outcome:
                if provenance.sampling_rate != sampling_rate:
                    provenance = provenance._replace(sampling_rate=sampling_rate)
                self.rows.append(row(cells, outcome, provenance))
            else:
                self.jobs.append(job_for(evaluation, id, event, choice, self.held_until))
            if is_gate:
                grades[event.uuid] = (outcome.grade(output) or "") if outcome else WAITING
        return decisions


def _encode_decisions(numbers: Sequence[int], *decisions: Decision) -> bytes:
    def having(wanted: Decision) -> tuple[int, ...]:
        return tuple(number for number, each in zip(numbers, decisions, strict=True) if each is wanted)

    return Decisions(*map(having, (Decision.SELECTED, Decision.SAMPLED_OUT, Decision.FILTERED_OUT))).encode()


def _inline_evaluator(ready: Ready) -> HogEvaluator | None:
    evaluation, evaluator = ready.evaluation, ready.evaluator
    may_run = evaluation.target == "generation" and not evaluation.status_reason
    in_good_standing = time.monotonic() >= ready.inline_from
    return evaluator if isinstance(evaluator, HogEvaluator) and may_run and in_good_standing else None
