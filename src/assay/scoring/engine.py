"""The parts of scoring, put together."""

from collections.abc import Sequence

from assay.evaluations.conditions import Condition
from assay.evaluations.evaluation import Evaluation
from assay.evaluations.kinds import TargetKind
from assay.evaluations.repository import Evaluations
from assay.evaluators.factory import Evaluators
from assay.results.writing import Results
from assay.runtime.background import Background
from assay.scoring.backfill.estimate import Estimate, estimate
from assay.scoring.backfill.records import BACKFILL, Backfill, Backfills, Plan
from assay.scoring.backfill.runner import BackfillRunner
from assay.scoring.compiled import CompiledEvaluations
from assay.scoring.history import HistoryWalk
from assay.scoring.on_demand import OnDemand
from assay.scoring.queue.dispatcher import Dispatcher
from assay.scoring.queue.lane import LaneParts
from assay.scoring.queue.triage import Admitter
from assay.scoring.stored_targets import Targets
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
    ) -> None:
        self._store, self._evaluations, self._results = store, evaluations, results
        self.compiled = roster = CompiledEvaluations(store, evaluations, evaluators)
        self.targets = Targets(store.clickhouse, store.jobs, results)
        self.on_demand = OnDemand(background, evaluators, results)
        admitter = Admitter(store.inbox, roster, self.targets, results)
        self.dispatcher = Dispatcher(background, LaneParts(store, roster, admitter, results))
        self.backfills = Backfills(store)
        runner = BackfillRunner(self.backfills, roster, results, self._selection_of)
        self.backfill_consumer = Consumer(store.jobs, BACKFILL, runner.handle)

    def selection(
        self, project: Project, kind: TargetKind, conditions: Sequence[Condition], salt: str = ""
    ) -> HistoryWalk:
        """With an evaluation's id as `salt`, it samples the targets that live scoring would."""
        return HistoryWalk(self.targets, self._evaluations, project, kind, conditions, salt)

    def estimate(self, evaluation: Evaluation, plan: Plan) -> Estimate:
        selection = self._selection_of(evaluation, plan)
        return estimate(self._store.clickhouse, self.targets, self._results, selection, evaluation, plan)

    def start_backfill(self, evaluation: Evaluation, plan: Plan, total: int, author: str) -> Backfill:
        backfill = self.backfills.start(evaluation, plan, total, author)
        self.backfill_consumer.wake()
        return backfill

    def _selection_of(self, evaluation: Evaluation, plan: Plan) -> HistoryWalk:
        project = self._store.accounts.project(evaluation.project_id)
        return self.selection(project, evaluation.target, plan.conditions, evaluation.id)
