"""The parts of scoring, put together."""

from collections.abc import Sequence

from assay.evaluations.conditions import Condition
from assay.evaluations.evaluation import Evaluation
from assay.evaluations.kinds import KINDS, TargetKind
from assay.evaluations.repository import Evaluations
from assay.results.writing import Results
from assay.runtime.background import Background
from assay.runtime.memory import Allowance
from assay.runtime.workers import Workers
from assay.scoring.backfill.estimate import Estimate, estimate
from assay.scoring.backfill.records import BACKFILL, Backfill, Backfills, Plan
from assay.scoring.backfill.walker import BackfillWalker
from assay.scoring.choosing import Chooser
from assay.scoring.compiled import CompiledEvaluations
from assay.scoring.evaluators import Evaluators
from assay.scoring.history import HistoryWalk
from assay.scoring.on_demand import OnDemand
from assay.scoring.queue.dispatcher import Dispatcher
from assay.scoring.queue.lane import LaneParts
from assay.scoring.queue.triage import Triage
from assay.scoring.runner import Runner
from assay.scoring.stored_targets import StoredTargets
from assay.store.accounts.projects import Project
from assay.store.consumer import Consumer
from assay.store.store import Store


class Scoring:
    def __init__(
        self,
        store: Store,
        background: Background,
        results: Results,
        evaluations: Evaluations,
        evaluators: Evaluators,
        workers: Workers,
        model_worker: Workers,
        allowance: Allowance,
    ) -> None:
        self._store, self._results = store, results
        self._chooser = chooser = Chooser(workers, evaluations, store.jobs, results)
        runner = Runner(evaluators, workers, model_worker)
        self.compiled = CompiledEvaluations(store, evaluations, evaluators.options)
        self.targets = StoredTargets(store.clickhouse, allowance)
        self.on_demand = OnDemand(background, runner, evaluators, chooser, results)
        triage = Triage(store.inbox, self.targets, chooser, results)
        self.dispatcher = Dispatcher(
            background, LaneParts(store, self.compiled, triage, runner, results, allowance)
        )
        self.backfills = Backfills(store)
        walker = BackfillWalker(self.backfills, evaluations, runner, results, self._history_of)
        self.backfill_consumer = Consumer(store.jobs, BACKFILL, walker.handle)

    def history(
        self, project: Project, kind: TargetKind, conditions: Sequence[Condition], salt: str = ""
    ) -> HistoryWalk:
        """With an evaluation's id as `salt`, it samples the targets that live scoring would."""
        return HistoryWalk(self.targets, self._chooser, project, KINDS[kind], conditions, salt)

    def estimate(self, evaluation: Evaluation, plan: Plan) -> Estimate:
        with self._history_of(evaluation, plan) as history:
            return estimate(self._store.clickhouse, self.targets, self._results, history, evaluation, plan)

    def start_backfill(self, evaluation: Evaluation, plan: Plan, total: int, author: str) -> Backfill:
        backfill = self.backfills.start(evaluation, plan, total, author)
        self.backfill_consumer.wake()
        return backfill

    def _history_of(self, evaluation: Evaluation, plan: Plan) -> HistoryWalk:
        project = self._store.accounts.project(evaluation.project_id)
        return self.history(project, evaluation.target, plan.conditions, evaluation.id)
