"""The owner's saved evaluations, made ready to run and kept so until they are edited."""

import time

import sqlalchemy as sa

from assay.evaluations.evaluation import Evaluation
from assay.evaluations.gates import in_gate_order
from assay.evaluations.repository import Evaluations
from assay.evaluators.outcome import Outcome
from assay.evaluators.protocol import LIMIT_HIT, WORKER_DIED, Blocked, LocalOptions
from assay.scoring.blueprint import INVALID_DEFINITION, blueprint_of, build
from assay.scoring.jobs import retry_time
from assay.scoring.notices import notice_job
from assay.store.accounts.projects import Project
from assay.store.store import Store

LIMIT_HITS_TO_PAUSE = 5


class Runaway:
    """One limit hit may be one huge target. A run of them is the program."""

    def __init__(self) -> None:
        self._limit_hits = 0

    def check(self, outcome: Outcome) -> Blocked | None:
        self._limit_hits = self._limit_hits + 1 if outcome.skip_reason in (LIMIT_HIT, WORKER_DIED) else 0
        if self._limit_hits < LIMIT_HITS_TO_PAUSE:
            return None
        detail = f"{LIMIT_HITS_TO_PAUSE} runs in a row hit a limit ({outcome.reasoning}). Edit the source."
        return Blocked("hog_error", detail, retry_seconds=None)


class InlineCredit:
    """The CPU time that an evaluation may spend on new events, beyond what each of them is allowed.

    While it runs, its project's events wait to be stored. So one that uses up its credit goes through the
    queue for a while, where only its own results wait. Each time in a row, that is twice as long.
    """

    _MOST_SECONDS = 0.1
    _EARNED_EACH_SECOND = 0.05
    _FIRST_REST_SECONDS, _LONGEST_REST_SECONDS = 5, 320

    def __init__(self) -> None:
        self._seconds = self._MOST_SECONDS
        self._rest_seconds = self._FIRST_REST_SECONDS
        self._counted_at = self._rests_until = time.monotonic()

    def available(self) -> float | None:
        """None while it rests."""
        now = time.monotonic()
        self._add((now - self._counted_at) * self._EARNED_EACH_SECOND)
        self._counted_at = now
        return self._seconds if now >= self._rests_until else None

    def charge(self, excess_seconds: float) -> None:
        """The excess is negative for runs that took less than they were allowed."""
        self._add(-excess_seconds)
        if self._seconds < 0:
            self.rest()
        elif excess_seconds <= 0:
            self._rest_seconds = self._FIRST_REST_SECONDS

    def rest(self) -> None:
        self._seconds = 0
        if time.monotonic() >= self._rests_until:  # and not again for each task that was under way
            self._rests_until = time.monotonic() + self._rest_seconds
            self._rest_seconds = min(self._LONGEST_REST_SECONDS, 2 * self._rest_seconds)

    def _add(self, seconds: float) -> None:
        self._seconds = min(self._MOST_SECONDS, self._seconds + seconds)


class CompiledEvaluation:
    def __init__(self, evaluation: Evaluation, timezone: str, options: LocalOptions) -> None:
        self.evaluation, self.timezone = evaluation, timezone
        self.blueprint = blueprint_of(evaluation, timezone, options)
        self.obstacle = build(self.blueprint).obstacle
        """Why it cannot run as it was saved."""
        self.runaway = Runaway()
        self.inline_credit = InlineCredit()

    @property
    def may_run_inline(self) -> bool:
        evaluation = self.evaluation
        is_quick = evaluation.evaluator_type.place == "inline" and not evaluation.kind.is_group
        return is_quick and not evaluation.status_reason and not self.obstacle


class CompiledEvaluations:
    def __init__(self, store: Store, evaluations: Evaluations, options: LocalOptions) -> None:
        self._store, self.evaluations, self._options = store, evaluations, options
        self._compiled: dict[str, CompiledEvaluation] = {}

    def enabled(self, project_id: int) -> list[CompiledEvaluation]:
        """Each after its gates."""
        project = self._store.accounts.project(project_id)
        enabled = {each.id: each for each in self.evaluations.all(project_id) if each.enabled}
        return [self._compile(enabled[id], project) for id in in_gate_order(enabled)]

    def get(self, project_id: int, id: str) -> CompiledEvaluation:
        evaluation = self.evaluations.get(project_id, id, deleted=True)
        return self._compile(evaluation, self._store.accounts.project(project_id))

    def pause(self, evaluation: Evaluation, cause: Blocked) -> None:
        def notify(connection: sa.Connection) -> None:
            job = notice_job(evaluation, cause.reason, str(cause), evaluation.revision)
            self._store.jobs.add([job], connection)

        retry_at = None if cause.retry_seconds is None else retry_time(cause.retry_seconds)
        self.evaluations.pause(evaluation, cause.reason, str(cause), retry_at, notify)

    def _compile(self, evaluation: Evaluation, project: Project) -> CompiledEvaluation:
        known = self._compiled.get(evaluation.id)
        if known and known.evaluation.revision == evaluation.revision and known.timezone == project.timezone:
            return known
        compiled = CompiledEvaluation(evaluation, project.timezone, self._options)
        if compiled.obstacle:
            if evaluation.enabled and evaluation.status_reason_detail != str(compiled.obstacle):
                self.pause(evaluation, compiled.obstacle)
        elif evaluation.status_reason == INVALID_DEFINITION:
            self.evaluations.resume(evaluation)
        self._compiled[evaluation.id] = compiled
        return compiled
