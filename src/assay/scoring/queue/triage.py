"""Decides, for claimed jobs, which to run now, which must wait, and which need no run."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from assay.evaluations.conditions import Choice
from assay.evaluations.evaluation import Evaluation
from assay.evaluations.settling import Inactivity, Settling
from assay.evaluators.outcome import Outcome
from assay.results.rows import CurrentResult, Provenance
from assay.results.writing import Results
from assay.scoring.choosing import Chooser
from assay.scoring.compiled import CompiledEvaluation
from assay.scoring.jobs import CLOCK_SLACK, LONGEST_RETRY
from assay.scoring.score_job import ScoreJob, edition_of, read_score_job
from assay.scoring.scorers import ToScore
from assay.scoring.stored_targets import Extent, StoredTarget, StoredTargets
from assay.scoring.tasks import RawTarget
from assay.store.clickhouse.events import Decision
from assay.store.inbox.entries import Inbox
from assay.store.jobs import Job
from assay.times import SECOND, now_micros


@dataclass(frozen=True, slots=True)
class Due:
    """A job whose target is stored, complete and without a result. Its text has not been read yet."""

    job: Job
    payload: ScoreJob
    extent: Extent
    replaces: CurrentResult | None
    cut_short: bool


@dataclass
class Sorted:
    due: list[Due] = field(default_factory=list)
    to_run: list[tuple[Job, ToScore]] = field(default_factory=list)
    waiting: list[tuple[Job, int]] = field(default_factory=list)
    """Each with its delay."""
    needless: list[Job] = field(default_factory=list)


class Triage:
    def __init__(self, inbox: Inbox, targets: StoredTargets, chooser: Chooser, results: Results) -> None:
        self._inbox, self._targets, self._chooser, self._results = inbox, targets, chooser, results

    def sort(self, evaluation: Evaluation, jobs: Sequence[Job]) -> Sorted:
        """Into those that are due, must wait or are needless, by what is known without reading any text."""
        payloads = {job.key: read_score_job(job.payload) for job in jobs}
        # A batch that was being scored while the target was changed leaves jobs of the old kind.
        times = {
            id: payload.timestamp for id, payload in payloads.items() if payload.kind == evaluation.target
        }
        # Read before the events, so that one which is in neither place is really gone.
        oldest_unstored = self._inbox.oldest(evaluation.project_id)
        extents = self._targets.measure(evaluation.project_id, evaluation.kind, times.keys(), times.values())
        currents = self._results.current(evaluation, extents.values())
        if evaluation.kind.is_group:
            self._mark_outgrown(evaluation, extents, currents)

        result = Sorted()
        for job in jobs:
            payload, extent, current = payloads[job.key], extents.get(job.key), currents.get(job.key)
            if extent is None and oldest_unstored is not None and job.key in times:
                result.waiting.append((job, SECOND))
            elif extent is None or _is_done(current):
                result.needless.append(job)
            elif not evaluation.enabled:
                result.due.append(Due(job, payload, extent.first_event_only(), current, cut_short=False))
            else:
                delay, cut_short = _time_to_settle(evaluation.target_config, payload, extent, oldest_unstored)
                if delay:
                    result.waiting.append((job, delay))
                else:
                    result.due.append(Due(job, payload, extent, current, cut_short))
        return result

    def read(self, compiled: CompiledEvaluation, due: Sequence[Due]) -> Sorted:
        """Read their targets, and ask the conditions again where those may have changed their mind."""
        evaluation = compiled.evaluation
        read = self._targets.read(evaluation.project_id, evaluation.kind, [each.extent for each in due])
        targets = {target.id: target for target in read}
        in_doubt = [targets.get(each.job.key) for each in due if _is_in_doubt(evaluation, each.payload)]
        choices = self._choose_again(compiled, [target for target in in_doubt if target])

        result = Sorted()
        for each in due:
            target, choice = targets.get(each.job.key), choices.get(each.job.key)
            if target is None:  # erased just now
                result.waiting.append((each.job, SECOND))
            elif choice and choice.waits:
                waited = max(0, now_micros() - each.payload.received_at)
                result.waiting.append((each.job, min(LONGEST_RETRY, SECOND // 2 + waited // 8)))
            else:
                target.raw.cut_short = each.cut_short
                result.to_run.append((each.job, _item(evaluation, each, target, choice)))
        return result

    def _choose_again(
        self, compiled: CompiledEvaluation, targets: Sequence[StoredTarget]
    ) -> dict[str, Choice]:
        evaluation = compiled.evaluation
        if not targets or not evaluation.enabled or compiled.obstacle:
            return {}
        trigger = evaluation.kind.trigger
        triggers = [
            RawTarget(raw.kind, raw.id, [event for event in raw.events if event.event == trigger])
            for raw in (target.raw for target in targets)
        ]
        choices = self._chooser.choose(
            evaluation.project_id, compiled.timezone, evaluation.conditions, evaluation.id, triggers
        )
        return {target.id: choice for target, choice in zip(targets, choices, strict=True)}

    def _mark_outgrown(
        self, evaluation: Evaluation, extents: dict[str, Extent], currents: dict[str, CurrentResult]
    ) -> None:
        """Results of groups that no longer hold the events which were graded become partial."""
        graded = [current for current in currents.values() if current.is_result]
        counts = self._results.events_graded(evaluation, graded)
        outgrown = []
        for current in graded:
            extent = extents[current.target_id]
            # An event that comes very late is measured without the earlier ones, so the time tells too.
            if counts.get(extent.id) != extent.events or extent.timestamp != current.timestamp:
                outgrown.append(current)
        self._results.mark_partial(evaluation, outgrown)


def _item(evaluation: Evaluation, due: Due, target: StoredTarget, choice: Choice | None) -> ToScore:
    rate, called_off = due.payload.sampling_rate, None
    if not evaluation.enabled:
        called_off = Outcome("not_attempted")
    elif choice and choice.decision is Decision.SAMPLED_OUT:
        called_off = Outcome("sampled_out")
    elif choice and choice.decision is not Decision.SELECTED:
        called_off = Outcome("filtered_out")
    elif choice:
        rate = min(rate, choice.sampling_rate)
    return ToScore(
        target, Provenance("live", rate, counted=not called_off, replaces=due.replaces), called_off
    )


def _is_in_doubt(evaluation: Evaluation, payload: ScoreJob) -> bool:
    """It waits for a gate, or was selected by conditions that may have been narrowed since."""
    return payload.waits_for_gate or payload.edition != edition_of(evaluation)


def _is_done(current: CurrentResult | None) -> bool:
    if current is None or not current.counted:
        return False
    return current.state == "scored" or current.trigger != "manual"


def _time_to_settle(
    settling: Settling, payload: ScoreJob, extent: Extent, oldest_unstored: int | None
) -> tuple[int, bool]:
    """Microseconds until a group counts as complete, and whether it will still be growing then."""
    if not settling.least_seconds:
        return 0, False
    now = now_micros()
    # A stamp from a clock that was fast says nothing, and the job has waited anew since it was set back.
    began = payload.received_at if payload.received_at <= now + CLOCK_SLACK else extent.first_arrival
    if isinstance(settling, Inactivity):
        quiet_at = extent.last_arrival + settling.quiet_period_seconds * SECOND
        due = min(quiet_at, began + settling.max_age_seconds * SECOND)
    else:
        quiet_at = due = began + settling.least_seconds * SECOND
    if oldest_unstored is not None and oldest_unstored < due <= now:
        return SECOND // 5, False  # more of it may be in the inbox
    return max(0, due - now), due < quiet_at
