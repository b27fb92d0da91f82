"""Listing, creating and editing evaluations."""

from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field

from assay.errors import InvalidInput, NotFound
from assay.evaluations.definition import READ_ONLY_FIELDS, Definition, ModelConfiguration
from assay.evaluations.evaluation import Activity, Evaluation, Version
from assay.evaluations.evaluator_types import EvaluationType
from assay.operations.context import Context
from assay.operations.operation import operation
from assay.operations.requests import OfEvaluation, Page, Paged, QueryList, page_of, patch_of
from assay.results.query import ResultQuery

Order = Literal["created_at", "-created_at", "updated_at", "-updated_at", "name", "-name"]


class ModelView(ModelConfiguration):
    read_only = frozenset()

    provider_key_name: str | None
    """Of the pinned key."""

    @classmethod
    def of(cls, context: Context, model: ModelConfiguration) -> "ModelView":
        keys = context.services.evaluators.models.keys.of_project(context.project.id).keys
        name = next((key.name for key in keys if key.id == model.provider_key_id), None)
        return cls.model_construct(provider_key_name=name, **dict(model))


class EvaluationView(Evaluation):
    model_configuration: ModelView | None = None
    url: str
    """Its page."""

    @classmethod
    def of(cls, context: Context, evaluation: Evaluation) -> "EvaluationView":
        fields = dict(evaluation)
        if model := evaluation.model_configuration:
            fields["model_configuration"] = ModelView.of(context, model)
        return cls.model_construct(url=context.links.evaluation(evaluation.id), **fields)


class ListEvaluations(Paged):
    search: str = ""
    """Part of the name or description, in any letter case."""
    enabled: bool | None = None
    evaluation_type: EvaluationType | None = None
    id__in: QueryList[str] | None = None
    directory_id: str | None = None
    directory_id__isnull: bool | None = None
    deleted: bool = False
    """List the deleted ones instead."""
    order_by: QueryList[Order] = Field(default=["-created_at"])

    def matches(self, evaluation: Evaluation) -> bool:
        return (
            self.search.casefold() in f"{evaluation.name}\n{evaluation.description}".casefold()
            and self.enabled in (None, evaluation.enabled)
            and self.evaluation_type in (None, evaluation.evaluation_type)
            and (self.id__in is None or evaluation.id in self.id__in)
            and self.directory_id in (None, evaluation.directory_id)
            and self.directory_id__isnull in (None, evaluation.directory_id is None)
            and self.deleted == evaluation.deleted
        )


@operation("GET evaluations/", scope="evaluation:read", tool="llma-evaluation-list")
def list_evaluations(context: Context, request: ListEvaluations) -> Page[EvaluationView]:
    """List the project's evaluations, newest first, each with its source or prompt and its status."""
    found = list(filter(request.matches, context.services.evaluations.all(context.project.id, deleted=True)))
    for order in reversed(request.order_by):
        found.sort(key=lambda each: _sort_key(each, order.lstrip("-")), reverse=order.startswith("-"))
    return page_of([EvaluationView.of(context, evaluation) for evaluation in found], request)


def _sort_key(evaluation: Evaluation, field: str) -> Any:
    return evaluation.name.casefold() if field == "name" else getattr(evaluation, field)


@operation("GET evaluations/{id}/", scope="evaluation:read", tool="llma-evaluation-get")
def get_evaluation(context: Context, request: OfEvaluation) -> EvaluationView:
    """Get one evaluation. `fail_predicate` is the HogQL that picks its failing results, ready to paste."""
    return EvaluationView.of(context, context.evaluation(request.id))


@operation("POST evaluations/", scope="evaluation:write", tool="llma-evaluation-create", status=201)
def create_evaluation(context: Context, request: Definition) -> EvaluationView:
    """Create an evaluation. It scores traffic that arrives while it is `enabled`, and is off by default.

    Prefer `hog` wherever code can state the criterion, and try the source with test-hog first. An
    `llm_judge` needs `model_configuration`; create it disabled, run it on a good and a bad generation, and
    then enable it.
    """
    services = context.services
    services.evaluators.check(context.project.id, request)
    created = services.evaluations.create(context.project.id, request, context.key.name)
    return EvaluationView.of(context, created)


class UpdateEvaluation(patch_of(Definition), OfEvaluation):  # type: ignore[misc]
    read_only: ClassVar[frozenset[str]] = READ_ONLY_FIELDS - {"id"}

    output_config: Annotated[dict[str, Any], Field(default_factory=dict)]
    """Merged into the saved settings, one level deep. `passing_rule: null` removes the rule."""


@operation(
    "PATCH evaluations/{id}/",
    "PUT evaluations/{id}/",
    scope="evaluation:write",
    tool="llma-evaluation-update",
)
def update_evaluation(context: Context, request: UpdateEvaluation) -> EvaluationView:
    """Change an evaluation. Send only the fields to change.

    Editing the source, prompt, model or output settings makes a new version. Changing a passing rule also
    regrades earlier results. `deleted: false` restores a deleted evaluation.
    """
    return edit(context, request.id, request.changes())


@operation(scope="evaluation:write", tool="llma-evaluation-delete", effect="destroy")
def delete_evaluation(context: Context, request: OfEvaluation) -> EvaluationView:
    """Switch an evaluation off and hide it. Its results stay, and updating `deleted: false` restores it."""
    return edit(context, request.id, {"deleted": True})


def edit(context: Context, id: str, changes: dict[str, Any]) -> EvaluationView:
    services, saved = context.services, None
    if services.evaluations.get(context.project.id, id, deleted=True).evaluator_type.place == "inline":
        context.catch_up()  # what arrived before the edit is scored by the evaluation as it was
    while saved is None:  # someone else edited it meanwhile
        before = services.evaluations.get(context.project.id, id, deleted=True)
        saved = services.evaluations.update(before, _checked_edit(context, before, changes), context.key.name)
    if saved.status == "error" and changes.get("enabled"):
        services.evaluations.resume(saved, context.key.name)
    if saved.status == "error":
        # Whether it compiles now shows in the answer.
        services.scoring.dispatcher.rebuild(context.project.id, id)
        saved = context.evaluation(id)
    if saved.revision != before.revision:
        services.scoring.dispatcher.interrupt(context.project.id, id)
    return EvaluationView.of(context, saved)


def _checked_edit(context: Context, before: Evaluation, changes: dict[str, Any]) -> Definition:
    if changes.get("output_type", before.output_type) != before.output_type:
        raise InvalidInput(
            "`output_type` cannot change, since earlier results would not fit. Create a new evaluation.",
            attr="output_type",
        )
    after = before.edited(changes)
    if after.target != before.target and _has_taken_targets(context, before):
        raise InvalidInput(
            f"This evaluation has taken {before.target}s already, and one rate cannot mix them with"
            f" {after.target}s. Create a new evaluation.",
            attr="target",
        )
    context.services.evaluators.check(context.project.id, after, before)
    return after


def _has_taken_targets(context: Context, evaluation: Evaluation) -> bool:
    context.catch_up()
    if ResultQuery.of(evaluation).including_closing_rows().unmerged().exists(context.clickhouse):
        return True
    selected = f"""
        SELECT 1 FROM events WHERE project = {evaluation.project_id} AND has(selected_by, {evaluation.number})
        LIMIT 1
    """
    return bool(context.clickhouse.rows(selected, tuple[int]))


class EvaluationHistory(OfEvaluation, Paged):
    pass


@operation("GET evaluations/{id}/versions/", scope="evaluation:read", tool="llma-evaluation-versions")
def list_versions(context: Context, request: EvaluationHistory) -> Page[Version]:
    """List an evaluation's versions, newest first. Every result names the version that made it."""
    evaluations = context.services.evaluations
    evaluation = evaluations.get(context.project.id, request.id, deleted=True)
    return page_of(evaluations.versions(context.project.id, evaluation.id), request)


class RollBack(OfEvaluation):
    version: int


@operation("POST evaluations/{id}/roll_back/", scope="evaluation:write", tool="llma-evaluation-roll-back")
def roll_back(context: Context, request: RollBack) -> EvaluationView:
    """Bring back an earlier version's evaluator, as a new version."""
    evaluation = context.evaluation(request.id)
    for version in context.services.evaluations.versions(context.project.id, evaluation.id):
        if version.version == request.version:
            fields = version.evaluator.model_dump(mode="json")
            cleared = dict.fromkeys(evaluation.output_config.model_dump())
            return edit(context, evaluation.id, fields | {"output_config": cleared | fields["output_config"]})
    raise NotFound(f"This evaluation has versions 1 to {evaluation.version}.", attr="version")


@operation("GET evaluations/{id}/activity/", scope="evaluation:read", tool="llma-evaluation-activity")
def list_activity(context: Context, request: EvaluationHistory) -> Page[Activity]:
    """The activity log, newest first: who changed what, and when the evaluation paused or resumed itself."""
    evaluations = context.services.evaluations
    evaluation = evaluations.get(context.project.id, request.id, deleted=True)
    return page_of(evaluations.activity(context.project.id, evaluation.id), request)
