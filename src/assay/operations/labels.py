"""Labelling what an evaluation graded, and measuring the evaluator against the labels."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any

from pydantic import Field

from assay.calibration.calibrate import Agreement, Calibration, agreement, calibrate, verdicts
from assay.calibration.labels import Label, Labels, LabelValue, NewLabel
from assay.calibration.sheet import read_sheet
from assay.chunks import in_chunks
from assay.errors import InvalidInput, NotFound
from assay.evaluations.evaluation import Evaluation
from assay.evaluations.kinds import KINDS
from assay.evaluations.outputs import BooleanOutput, Grade
from assay.events.exchange import Exchange
from assay.model import Editable, Model
from assay.operations.context import Context
from assay.operations.operation import operation
from assay.operations.requests import InPeriod, OfEvaluation, Page, Paged, page_of
from assay.operations.results import EvaluationInPeriod
from assay.operations.samples import Trial, canonical_id
from assay.results.query import ResultQuery
from assay.results.reading import read_results
from assay.scoring.stored_targets import StoredTarget
from assay.store.clickhouse.events import text_set
from assay.times import from_micros

MAX_LABELS = 50_000
"""In one request."""
_LONGEST_TEXT = 20_000
_RUN_AT_ONCE = 100
"""A dry run has a time limit, which this many calls of a judge stay within."""


class Item(Model):
    """What a person needs in order to label one target."""

    target_id: str
    timestamp: datetime
    input: str
    """The transcript that went into the generation, or into the last one of a trace or session."""
    output: str
    url: str
    """The whole trace. That page shows the evaluator's verdict."""


class Queue(Model):
    results: list[Item]
    labelled: int
    """Randomly drawn targets that have a label so far."""


class DrawItems(OfEvaluation, InPeriod):
    limit: int = Field(10, ge=1, le=200)


@operation("POST evaluations/{id}/label_queue/", scope="evaluation:write", tool="llma-evaluation-label-queue")
def draw_label_queue(context: Context, request: DrawItems) -> Queue:
    """The next targets for a person to label, drawn at random and without the evaluator's verdict.

    The same ones come back until they are labelled. Only labels on drawn targets correct the pass rate.
    """
    evaluation, labels = _open(context, request)
    drawn = labels.draw(context.clickhouse, request.period(context), request.limit)
    found = context.services.scoring.targets.each(
        context.project.id, evaluation.target, drawn, drawn.values()
    )
    return Queue(
        results=[_item(context, target) for target in found],
        labelled=sum(label.is_random for label in labels.all()),
    )


class Disagreement(Item):
    label: LabelValue
    note: str
    outcome: Grade | None
    reasoning: str
    version: int


class ListDisagreements(OfEvaluation, Paged):
    limit: int = Field(25, ge=1, le=200)


@operation(
    "GET evaluations/{id}/disagreements/", scope="evaluation:read", tool="llma-evaluation-label-disagreements"
)
def list_disagreements(context: Context, request: ListDisagreements) -> Page[Disagreement]:
    """Targets whose current result contradicts their label, with the evaluator's reasoning.

    Where the label was wrong, label it again with `reviewed: true`. Otherwise improve the evaluator.
    """
    evaluation, labels = _open(context, request)
    by_id = {label.target_id: label for label in labels.all()}
    labelled = ResultQuery.of(evaluation).for_targets(by_id)
    results = read_results(context.clickhouse, labelled, [evaluation], "ORDER BY timestamp DESC, target_id")
    contradicted = [
        each for each in results if {each.outcome, by_id[each.target_id].label} == {"pass", "fail"}
    ]
    page = page_of(contradicted, request)
    ids = _possible(evaluation, [result.target_id for result in page.results])
    found = context.services.scoring.targets.each(context.project.id, evaluation.target, ids)
    items = {target.id: _item(context, target) for target in found}
    shown = [
        Disagreement(
            **dict(items[result.target_id]),
            **by_id[result.target_id].model_dump(include={"label", "note"}),
            **result.model_dump(include={"outcome", "reasoning", "version"}),
        )
        for result in page.results
        if result.target_id in items
    ]
    return Page(count=page.count, results=shown)


class ListLabels(OfEvaluation, Paged):
    pass


@operation("GET evaluations/{id}/labels/", scope="evaluation:read", tool="llma-evaluation-label-list")
def list_labels(context: Context, request: ListLabels) -> Page[Label]:
    """List an evaluation's labels, newest first."""
    return page_of(_open(context, request)[1].all(), request)


class GivenLabel(NewLabel, Editable):
    read_only = frozenset(Label.model_fields) - set(NewLabel.model_fields)


class SaveLabels(OfEvaluation):
    labels: list[GivenLabel] = Field(min_length=1, max_length=MAX_LABELS)
    reviewed: bool = False
    """They were changed after seeing the verdict, so the corrected pass rate keeps the earlier labels."""


class Saved(Model):
    saved: int
    not_found: list[str] = Field([])
    """Ids of targets that are not in this project."""


@operation("POST evaluations/{id}/labels/", scope="evaluation:write", tool="llma-evaluation-label-save")
def save_labels(context: Context, request: SaveLabels) -> Saved:
    """Record what a person says the outcome of some targets should be. It replaces their earlier labels.

    Pass on a person's judgement only: labels are the truth that the evaluator is measured against.
    """
    evaluation, labels = _open(context, request)
    known, unknown = _resolve(context, evaluation, request.labels)
    if unknown:
        raise NotFound(f"This project has no {evaluation.target} {unknown[0][:60]!r}.", attr="labels")
    labels.save(known, context.key.name, is_random=False, reviewed=request.reviewed)
    return Saved(saved=len(known))


class ImportLabels(OfEvaluation):
    csv: str
    """The text of a CSV or TSV file with the columns `target_id`, `label` and, if wanted, `note`."""
    random_sample: bool = False
    """Set it only if the targets were picked at random from the evaluation's traffic."""


@operation(
    "POST evaluations/{id}/import_labels/", scope="evaluation:write", tool="llma-evaluation-label-import"
)
def import_labels(context: Context, request: ImportLabels) -> Saved:
    """Import labels from a spreadsheet. Targets that are not found are listed, and the others are saved."""
    evaluation, labels = _open(context, request)
    output = evaluation.output_config
    true_is_pass = isinstance(output, BooleanOutput) and not output.true_is_failure
    given = read_sheet(request.csv, evaluation.target, true_is_pass=true_is_pass)
    if len(given) > MAX_LABELS:
        raise InvalidInput(f"The file has over {MAX_LABELS:,} labels. Split it.", attr="csv")
    known, unknown = _resolve(context, evaluation, given)
    if known:
        labels.save(known, context.key.name, is_random=request.random_sample, reviewed=False)
    return Saved(saved=len(known), not_found=unknown)


class DeleteLabel(OfEvaluation):
    target_id: str


@operation(
    "DELETE evaluations/{id}/labels/",
    scope="evaluation:write",
    tool="llma-evaluation-label-delete",
    status=204,
)
def delete_label(context: Context, request: DeleteLabel) -> None:
    """Delete one target's label."""
    evaluation, labels = _open(context, request)
    if not labels.delete(canonical_id(evaluation.target, request.target_id) or ""):
        raise NotFound(f"{request.target_id[:60]!r} has no label in this evaluation.", attr="target_id")


@operation("GET evaluations/{id}/calibration/", scope="evaluation:read", tool="llma-evaluation-calibration")
def get_calibration(context: Context, request: EvaluationInPeriod) -> Calibration:
    """Can this evaluator be trusted? For each version, its agreement with people's labels.

    `corrected` is the period's pass rate as people would give it, with a 95% interval. It needs 20 labels
    from the random queue. Rates are percentages.
    """
    evaluation, labels = _open(context, request)
    return calibrate(context.clickhouse, evaluation, labels.all(), request.period(context))


class TestOnLabels(OfEvaluation):
    evaluation_config: dict[str, Any] | None = None
    """The edited `{prompt}` or `{source}`. What is not given stays as it is saved."""
    model_configuration: dict[str, Any] | None = None
    output_config: dict[str, Any] | None = None
    limit: int = Field(100, ge=1, le=1000)
    """How many of the newest labels to use. A judge is called once for each."""


class LabelledTrial(Trial):
    expected: LabelValue
    saved_outcome: str | None
    """The stored outcome, by the latest version that graded this target."""


class LabelComparison(Model):
    edited: Agreement
    saved: Agreement
    """Of the stored outcomes of the same targets."""
    fixed: int
    """Targets that the saved evaluator got wrong and the edited one gets right."""
    broken: int
    ungraded: int
    """Targets that the edited evaluator skipped or found not applicable."""
    cost_usd: float
    results: list[LabelledTrial]
    """The targets that the edited evaluator does not get right, the broken ones first."""


@operation(
    "POST evaluations/{id}/test_on_labels/", scope="evaluation:write", tool="llma-evaluation-label-test"
)
def test_on_labels(context: Context, request: TestOnLabels) -> LabelComparison:
    """Run an edited prompt or source on the labelled targets, and compare it with the saved one.

    Nothing is saved. A judge's calls are paid for, and count towards the daily cap.
    """
    evaluation, labels = _open(context, request)
    spec = evaluation.edited(request.model_dump(exclude={"id", "limit"}, exclude_none=True)).spec
    sure = [each for each in labels.all() if each.label != "unsure"]
    expected = {each.target_id: each.label for each in sure[: request.limit]}
    if not expected:
        raise InvalidInput("This evaluation has no labels yet. Label some of the random queue first.")
    stored = {each.target_id: each.grade for each in verdicts(context.clickhouse, evaluation, expected)}
    scoring, trials = context.services.scoring, list[LabelledTrial]()
    for some in in_chunks(_possible(evaluation, expected), _RUN_AT_ONCE):
        for batch in scoring.targets.in_batches(context.project.id, evaluation.target, some):
            outcomes = scoring.on_demand.dry_run(context.project.id, spec, batch)
            trials += [
                LabelledTrial(
                    **dict(Trial.of_outcome(context, target, outcome, spec.output_config)),
                    expected=expected[target.id],
                    saved_outcome=stored.get(target.id),
                )
                for target, outcome in zip(batch, outcomes, strict=True)
            ]
    return _compare(trials)


def _compare(trials: list[LabelledTrial]) -> LabelComparison:
    wrong = [trial for trial in trials if trial.outcome != trial.expected]
    return LabelComparison(
        edited=agreement((trial.outcome, trial.expected) for trial in trials),
        saved=agreement((trial.saved_outcome, trial.expected) for trial in trials),
        fixed=sum(t.outcome == t.expected and t.saved_outcome not in (None, t.expected) for t in trials),
        broken=sum(trial.saved_outcome == trial.expected for trial in wrong),
        ungraded=sum(trial.outcome not in ("pass", "fail") for trial in trials),
        cost_usd=sum(trial.cost_usd or 0 for trial in trials),
        results=sorted(wrong, key=lambda trial: trial.saved_outcome != trial.expected),
    )


def _open(context: Context, request: OfEvaluation) -> tuple[Evaluation, Labels]:
    evaluation = context.evaluation(request.id)
    if not evaluation.output_config.has_rule:
        raise InvalidInput(
            "Labels say pass or fail, and this evaluation has no passing rule to compare them with.",
            code="no_passing_rule",
        )
    return evaluation, Labels(context.store.database, evaluation)


def _possible(evaluation: Evaluation, ids: Iterable[str]) -> list[str]:
    """Ids from before an edit of the evaluation's target are of another kind."""
    return [id for id in ids if canonical_id(evaluation.target, id)]


def _resolve(
    context: Context, evaluation: Evaluation, given: Sequence[NewLabel]
) -> tuple[list[NewLabel], list[str]]:
    """The labels of stored targets, under their canonical ids, and the ids of the others."""
    kind = evaluation.kind
    ids = {label.target_id: canonical_id(kind.name, label.target_id) for label in given}
    wanted = text_set(filter(None, ids.values()), kind.id_type)
    context.catch_up()
    sql = f"""
        SELECT DISTINCT {kind.column} FROM events
        WHERE project = {context.project.id} AND {kind.trigger_sql} AND {kind.column} IN {wanted}
    """
    stored = {id for (id,) in context.clickhouse.rows(sql, tuple[str])}
    known = {
        id: label.model_copy(update={"target_id": id})
        for label in given
        if (id := ids[label.target_id]) in stored
    }
    return list(known.values()), [id for id, canonical in ids.items() if canonical not in stored]


def _item(context: Context, stored: StoredTarget) -> Item:
    target = stored.decoded()
    triggers = [event for event in target.events if event.event == KINDS[target.kind].trigger]
    last = Exchange(triggers[-1].properties)
    return Item(
        target_id=target.id,
        timestamp=from_micros(target.event.timestamp),
        input=_without_middle(last.input_text),
        output=_without_middle(last.output_text),
        url=context.links.target(target.kind, target.id, target.event.trace_id),
    )


def _without_middle(text: str) -> str:
    half = _LONGEST_TEXT // 2
    return text if len(text) <= _LONGEST_TEXT else f"{text[:half]}\n[…]\n{text[-half:]}"
