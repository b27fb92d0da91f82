"""Runs evaluators while a user waits: a dry run, old beside new, or one run whose result is stored."""

import asyncio
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from assay.errors import InvalidInput
from assay.evaluations.definition import EvaluatorSpec
from assay.evaluations.evaluation import Evaluation
from assay.evaluators.outcome import Outcome, skipped
from assay.evaluators.protocol import Skip
from assay.results.rows import Provenance
from assay.results.writing import Results
from assay.runtime.background import Background
from assay.scoring.choosing import Chooser
from assay.scoring.evaluators import Evaluators
from assay.scoring.runner import Run, Runner, Scored
from assay.scoring.scorers import ToScore, without_a_run
from assay.scoring.stored_targets import StoredTarget
from assay.store.accounts.projects import Project
from assay.store.clickhouse.events import Decision

QUICK_SECONDS = 20
"""For all targets of one request, with an evaluator that is quick as a rule."""
_SLOW_SECONDS = 180


@dataclass
class SideBySide:
    """Iterate over it for each target, with its outcome under each of the specs."""

    on_demand: "OnDemand"
    project_id: int
    specs: Sequence[EvaluatorSpec]
    batches: Iterable[Sequence[StoredTarget]]
    seconds: float
    is_complete: bool = True
    """False once time has run out, so that the remaining targets were left out."""

    def __iter__(self) -> Iterator[tuple[StoredTarget, list[Outcome]]]:
        deadline = time.monotonic() + self.seconds
        for batch in self.batches:
            left = deadline - time.monotonic()
            runs = self.on_demand.run_all(self.project_id, self.specs, batch, left) if left > 0 else []
            for position, target in enumerate(batch):
                outcomes = [outcome for run in runs if (outcome := run[position])]
                if len(outcomes) == len(self.specs):
                    yield target, outcomes
                else:
                    self.is_complete = False
            if left <= 0 or not self.is_complete:
                self.is_complete = False
                return


class OnDemand:
    def __init__(
        self,
        background: Background,
        runner: Runner,
        evaluators: Evaluators,
        chooser: Chooser,
        results: Results,
    ) -> None:
        self._background, self._runner, self._evaluators = background, runner, evaluators
        self._chooser, self._results = chooser, results

    def dry_run(self, project_id: int, spec: EvaluatorSpec, targets: Sequence[StoredTarget]) -> list[Outcome]:
        """One outcome for each target. Nothing is stored."""
        if spec.evaluator_type.place == "inline":
            seconds, too_late = (
                QUICK_SECONDS,
                Skip("not_run", f"The other samples took all {QUICK_SECONDS} seconds."),
            )
        else:
            seconds, too_late = (
                _SLOW_SECONDS,
                Skip("timeout", f"There was no answer within {_SLOW_SECONDS} seconds."),
            )
        [outcomes] = self.run_all(project_id, [spec], targets, seconds)
        return [outcome or skipped(too_late) for outcome in outcomes]

    def compare(
        self,
        project_id: int,
        specs: Sequence[EvaluatorSpec],
        batches: Iterable[Sequence[StoredTarget]],
        seconds: float = QUICK_SECONDS,
    ) -> SideBySide:
        return SideBySide(self, project_id, specs, batches, seconds)

    def run_all(
        self, project_id: int, specs: Sequence[EvaluatorSpec], targets: Sequence[StoredTarget], seconds: float
    ) -> list[list[Outcome | None]]:
        """For each spec, each target's outcome, or None where the time ran out first."""
        for spec in specs:
            self._evaluators.require_compiling(spec)
        runs = [self._runner.start(project_id, spec, "manual") for spec in specs]

        async def side_by_side() -> list[list[Outcome | None]]:
            return await asyncio.gather(*(_outcomes(run, targets, seconds) for run in runs))

        return self._background.run(side_by_side())

    def manual_run(
        self, project: Project, evaluation: Evaluation, target: StoredTarget
    ) -> tuple[Outcome, bool]:
        """Returns the outcome, and whether rates count the target. Picking it by hand does not make them."""
        [outcome] = self.dry_run(project.id, evaluation, [target])
        # Read after the run, since the queue may have scored it meanwhile.
        old = self._results.current(evaluation, [target]).get(target.id)
        counted, rate = (
            (old.counted, old.sampling_rate) if old else self._as_live(project, evaluation, target)
        )
        provenance = Provenance("manual", rate, target.live_decision(evaluation), counted, replaces=old)
        item = ToScore(target, provenance)
        [row] = without_a_run(self._runner.blueprint(evaluation), [(item, outcome)]).rows
        self._results.store(evaluation, [Scored(item, outcome, row).result()])
        return outcome, counted

    def _as_live(self, project: Project, evaluation: Evaluation, target: StoredTarget) -> tuple[bool, float]:
        """Whether a run stands in for the queued one, and at which sampling rate.

        A trace that may still grow, or a generation that waits for a gate, is left to live scoring.
        """
        if not evaluation.kind.is_group and target.live_decision(evaluation) is Decision.SELECTED:
            [choice] = self._chooser.choose(
                project.id, project.timezone, evaluation.conditions, evaluation.id, [target.raw]
            )
            if choice.decision is Decision.SELECTED:
                return not choice.waits, choice.sampling_rate
        return False, 100


async def _outcomes(run: Run, targets: Sequence[StoredTarget], seconds: float) -> list[Outcome | None]:
    items = [ToScore(target) for target in targets]
    async with run:
        run.add(items)
        await run.wait(seconds)
    if run.blocked:
        raise InvalidInput(str(run.blocked), code=run.blocked.reason)
    outcomes = {scored.item: scored.outcome for scored in run.take_finished()}
    for item, failure in run.take_put_off():
        outcomes[item] = skipped(Skip("provider_unavailable", str(failure)))
    return [outcomes.get(item) for item in items]
