"""Evaluations made ready to run, and kept so until they are edited."""

import sqlalchemy as sa

from assay.errors import Unavailable
from assay.evaluations.conditions import Selector
from assay.evaluations.evaluation import Evaluation
from assay.evaluations.gates import in_gate_order
from assay.evaluations.repository import Evaluations
from assay.evaluators.factory import Evaluators
from assay.evaluators.hog import LIMIT_HIT
from assay.evaluators.outcome import Outcome
from assay.evaluators.protocol import Blocked, Evaluator
from assay.results.rows import ResultEncoder
from assay.scoring.jobs import retry_time
from assay.scoring.notices import notice_job
from assay.scoring.unbuilt import INVALID_DEFINITION, UnbuiltEvaluator, UnbuiltSelector, cannot_be_built
from assay.store.accounts.projects import Project
from assay.store.store import Store

LIMIT_HITS_TO_PAUSE = 5


class Runaway:
    """One limit hit may be one huge target. A run of them is the program."""

    def __init__(self) -> None:
        self._limit_hits = 0

    def check(self, outcome: Outcome) -> Blocked | None:
        self._limit_hits = self._limit_hits + 1 if outcome.skip_reason == LIMIT_HIT else 0
        if self._limit_hits < LIMIT_HITS_TO_PAUSE:
            return None
        detail = f"{LIMIT_HITS_TO_PAUSE} runs in a row hit a limit ({outcome.reasoning}). Edit the source."
        return Blocked("hog_error", detail, retry_seconds=None)


class Ready:
    def __init__(
        self, evaluation: Evaluation, evaluator: Evaluator, selector: Selector, project: Project
    ) -> None:
        self.evaluation = evaluation
        self.evaluator = evaluator
        self.timezone = project.timezone
        self.selector = selector
        self.encoder = ResultEncoder(evaluation)
        self.inline_from = 0.0
        """After it overran its time share, it gets none until this `time.monotonic()`."""
        self.runaway = Runaway()


class CompiledEvaluations:
    def __init__(self, store: Store, evaluations: Evaluations, evaluators: Evaluators) -> None:
        self._store, self.evaluations, self.evaluators = store, evaluations, evaluators
        self._ready: dict[str, Ready] = {}

    def enabled(self, project_id: int) -> list[Ready]:
        """Each after its gates."""
        project = self._store.accounts.project(project_id)
        enabled = {each.id: each for each in self.evaluations.all(project_id) if each.enabled}
        return [self._prepare(enabled[id], project) for id in in_gate_order(enabled)]

    def get(self, project_id: int, id: str) -> Ready:
        evaluation = self.evaluations.get(project_id, id, deleted=True)
        return self._prepare(evaluation, self._store.accounts.project(project_id))

    def pause(self, evaluation: Evaluation, cause: Blocked) -> None:
        def notify(connection: sa.Connection) -> None:
            job = notice_job(evaluation, cause.reason, str(cause), evaluation.revision)
            self._store.jobs.add([job], connection)

        retry_at = None if cause.retry_seconds is None else retry_time(cause.retry_seconds)
        self.evaluations.pause(evaluation, cause.reason, str(cause), retry_at, notify)

    def _prepare(self, evaluation: Evaluation, project: Project) -> Ready:
        ready = self._ready.get(evaluation.id)
        if not ready or (ready.evaluation.revision, ready.timezone) != (
            evaluation.revision,
            project.timezone,
        ):
            ready = self._build(evaluation, project)
            self._record_whether_it_builds(ready)
            self._ready[evaluation.id] = ready
        return ready

    def _build(self, evaluation: Evaluation, project: Project) -> Ready:
        """What was saved may no longer compile, as after an upgrade. That must stop this evaluation alone."""
        selector: Selector = UnbuiltSelector()
        try:
            selector = Selector(evaluation.conditions, evaluation.id, project.zone)
            evaluator = self.evaluators.build(project.id, evaluation, "live")
        except Unavailable:
            raise
        except Exception as failure:
            evaluator = UnbuiltEvaluator(cannot_be_built(failure))
        return Ready(evaluation, evaluator, selector, project)

    def _record_whether_it_builds(self, ready: Ready) -> None:
        evaluation, evaluator = ready.evaluation, ready.evaluator
        if isinstance(evaluator, UnbuiltEvaluator):
            if evaluation.enabled and evaluation.status_reason_detail != str(evaluator.cause):
                self.pause(evaluation, evaluator.cause)
        elif evaluation.status_reason == INVALID_DEFINITION:
            self.evaluations.resume(evaluation)
