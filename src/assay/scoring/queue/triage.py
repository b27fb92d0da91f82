"""Decides, for claimed jobs, which to run now, which must wait, and which need no run."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from assay.evaluations.conditions import Choice
from assay.evaluations.evaluation import Evaluation
from assay.evaluations.settling import Inactivity, Settling
from assay.evaluators.outcome import RESULT_STATES, Outcome, skipped
from assay.evaluators.target import Target
from assay.events.event import GENERATION
from assay.results.rows import Provenance
from assay.results.writing import CurrentResult, NewResult, Results
from assay.scoring.compiled import CompiledEvaluations, Ready
from assay.scoring.jobs import CLOCK_SLACK, LONGEST_RETRY, Work, edition_of, read_work
from assay.scoring.stored_targets import StoredTarget, Targets
from assay.store.clickhouse.events import Decision
from assay.store.inbox.entries import Inbox
from assay.store.jobs import Job
from assay.times import SECOND, now_micros


@dataclass(slots=True)
class Admitted:
    job: Job
    target: Target
    sampling_rate: float
    replaces: CurrentResult | None

    def result(self, outcome: Outcome) -> NewResult:
        counted = outcome.state in RESULT_STATES
        provenance = Provenance("live", now_micros(), self.sampling_rate, counted=counted)
        return NewResult(self.target, outcome, provenance, self.replaces)


@dataclass
class Admission:
    to_run: list[Admitted] = field(default_factory=list)
    settled: list[tuple[Admitted, Outcome]] = field(default_factory=list)
    """Their outcome is known without a run."""
    waiting: list[tuple[Job, int]] = field(default_factory=list)
    needless: list[Job] = field(default_factory=list)


class Admitter:
    def __init__(self, inbox: Inbox, roster: CompiledEvaluations, targets: Targets, results: Results) -> None:
        self._inbox, self._roster, self._targets, self._results = inbox, roster, targets, results

    def admit(self, ready: Ready, jobs: Sequence[Job]) -> Admission:
        evaluation, admission = ready.evaluation, Admission()
        works = {job.key: read_work(job.payload) for job in jobs}
        # Read before the events, so that one which is in neither place is really gone.
        oldest_unstored = self._inbox.oldest(evaluation.project_id)
        found = self._load(evaluation, works)
        standings = self._results.standings(evaluation, found.values())
        choices = self._choose_again(
            ready, [each for id, each in found.items() if _is_in_doubt(evaluation, works[id])]
        )

        if evaluation.target != "generation":
            self._results.mark_partial(evaluation, self._outgrown(evaluation, found, standings))

        for job in jobs:
            work, each, standing = works[job.key], found.get(job.key), standings.get(job.key)
            if each is None and oldest_unstored is not None and work.kind == evaluation.target:
                admission.waiting.append((job, SECOND))
                continue
            if each is None or _is_done(standing):
                admission.needless.append(job)
                continue
            admitted = Admitted(job, each.target, work.sampling_rate, standing)
            choice = choices.get(job.key)
            if not evaluation.enabled_at:
                admission.settled.append((admitted, Outcome("not_attempted")))
            elif choice and choice.decision is not Decision.SELECTED:
                is_sampled_out = choice.decision is Decision.SAMPLED_OUT
                admission.settled.append(
                    (admitted, Outcome("sampled_out" if is_sampled_out else "filtered_out"))
                )
            elif choice and choice.waits:
                waited = max(0, now_micros() - work.received_at)
                admission.waiting.append((job, min(LONGEST_RETRY, SECOND // 2 + waited // 8)))
            elif delay := _time_to_settle(evaluation.target_config, work, each.target, oldest_unstored):
                admission.waiting.append((job, delay))
            elif each.problem:
                admission.settled.append((admitted, skipped(each.problem)))
            else:
                admitted.sampling_rate = min(work.sampling_rate, choice.sampling_rate if choice else 100)
                admission.to_run.append(admitted)
        return admission

    def _choose_again(self, ready: Ready, found: Sequence[StoredTarget]) -> dict[str, Choice]:
        project_id, selector = ready.evaluation.project_id, ready.selector
        gates = [self._roster.get(project_id, id).evaluation for id in selector.gates if found]
        grades = self._targets.gate_grades(gates, found)

        def choose(target: Target) -> Choice:
            """A trace or session is taken if any of its generations is."""
            generations = (event for event in target.events if event.event == GENERATION)
            return max(selector.choose(event, target.id, grades) for event in generations)

        return {each.id: choose(each.target) for each in found}

    def _outgrown(
        self, evaluation: Evaluation, found: dict[str, StoredTarget], standings: dict[str, CurrentResult]
    ) -> list[CurrentResult]:
        """The results of traces or sessions that no longer hold the events which were graded."""
        graded = [standing for standing in standings.values() if standing.is_result]
        counts = self._targets.events_graded(evaluation, graded)
        outgrown = []
        for standing in graded:
            target = found[standing.target_id].target
            # A generation that comes very late is read without the earlier ones, so the time tells too.
            if counts.get(target.id) != len(target.events) or target.timestamp != standing.timestamp:
                outgrown.append(standing)
        return outgrown

    def _load(self, evaluation: Evaluation, works: dict[str, Work]) -> dict[str, StoredTarget]:
        """A batch that was being scored while the target was changed leaves jobs of the old kind."""
        times = {id: work.timestamp for id, work in works.items() if work.kind == evaluation.target}
        return self._targets.load(evaluation.project_id, evaluation.target, times.keys(), times.values())


def _is_in_doubt(evaluation: Evaluation, work: Work) -> bool:
    """It waits for a gate, or was selected by conditions that may have been narrowed since."""
    was_edited = work.edition != edition_of(evaluation)
    return work.waits_for_gate or (was_edited and work.kind == "generation")


def _is_done(standing: CurrentResult | None) -> bool:
    if standing is None or not standing.counted:
        return False
    return standing.state == "scored" or standing.trigger != "manual"


def _time_to_settle(settling: Settling, work: Work, target: Target, oldest_unstored: int | None) -> int:
    """Microseconds until a trace or session counts as complete. Marks one that is cut short as partial."""
    if target.kind == "generation":
        return 0
    # A stamp from a clock that was fast says nothing, and the job has waited anew since it was set back.
    latest = now_micros() + CLOCK_SLACK
    arrivals = [event.received_at for event in target.events if event.received_at <= latest]
    began = work.received_at if work.received_at <= latest else min(arrivals, default=0)
    if isinstance(settling, Inactivity):
        quiet_at = max(arrivals, default=0) + settling.quiet_period_seconds * SECOND
        due = min(quiet_at, began + settling.max_age_seconds * SECOND)
        target.partial |= due < quiet_at
    else:
        due = began + settling.least_seconds * SECOND
    if oldest_unstored is not None and oldest_unstored < due <= now_micros():
        return SECOND  # more of it may be in the inbox
    return max(0, due - now_micros())
