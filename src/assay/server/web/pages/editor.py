"""Creating and editing an evaluation, and trying it before it is saved."""

from collections.abc import Callable
from dataclasses import dataclass

from starlette.responses import Response

from assay.errors import InvalidInput
from assay.evaluations.definition import EvaluatorSpec
from assay.evaluations.evaluator_types import EVALUATOR_TYPES, EvaluatorType
from assay.operations.comparisons import compare_hog
from assay.operations.evaluations import (
    EvaluationView,
    create_evaluation,
    get_evaluation,
    list_evaluations,
    update_evaluation,
)
from assay.operations.judges import JudgeTrials, test_judge
from assay.operations.labels import test_on_labels
from assay.operations.providers import get_evaluation_config, list_provider_keys
from assay.operations.runs import Trials, test_evaluator
from assay.operations.templates import get_template, list_templates
from assay.server.web.drafts import blank_draft, read_draft
from assay.server.web.forms import Fields
from assay.server.web.page_request import PageRequest
from assay.server.web.routing import page

EVALUATIONS = "/ai-evals/evaluations"
"""The other pages import it from here, so that `new` is defined, and tried, before their `{id}`."""


@dataclass(frozen=True)
class _DryRun:
    ask: Callable[[PageRequest, Fields], Trials | JudgeTrials]
    samples: int
    compares: bool = False
    """An edit can also be compared with the saved version over the last week."""


def _ask_inline(request: PageRequest, fields: Fields) -> Trials:
    fields.pop("model_configuration", None)
    return request.ask(test_evaluator, **fields)


def _ask_judge(request: PageRequest, fields: Fields) -> JudgeTrials:
    return request.ask(test_judge, **fields)


def _dry_run_for(evaluator_type: EvaluatorType) -> _DryRun | None:
    """None where the API cannot try the type before it is saved."""
    if evaluator_type.place == "inline":
        return _DryRun(_ask_inline, samples=20, compares=evaluator_type.name == "hog")
    return _DryRun(_ask_judge, samples=5) if evaluator_type.name == "llm_judge" else None


@page(f"{EVALUATIONS}/new", f"{EVALUATIONS}/{{id}}/edit")
def editor(request: PageRequest) -> Response:
    return _show(request)


editor.on("reshape")(editor.show)


def _show(request: PageRequest, **tried: object) -> Response:
    saved = _saved(request)
    was_sent = request.posted.text("evaluation_type") in EVALUATOR_TYPES
    draft = read_draft(request.posted) if was_sent else _start(request, saved)
    if not draft:
        return request.render("editor/gallery.html", templates=request.ask(list_templates).results)
    evaluator_type = EVALUATOR_TYPES[draft["evaluation_type"]]
    keys = request.ask_if_allowed(list_provider_keys) if evaluator_type.asks_a_model else None
    return request.render(
        "editor/editor.html",
        saved=saved,
        draft=draft,
        evaluator_type=evaluator_type,
        dry_run=_dry_run_for(evaluator_type),
        others=[each for each in request.ask(list_evaluations, limit=1000).results if each != saved],
        judging=request.ask(get_evaluation_config) if evaluator_type.asks_a_model else None,
        keys=keys.results if keys else [],
        **tried,
    )


def _saved(request: PageRequest) -> EvaluationView | None:
    return request.ask(get_evaluation, id=request.path("id")) if request.path("id") else None


def _start(request: PageRequest, saved: EvaluationView | None) -> Fields | None:
    if saved:
        return saved.written()
    if key := request.query("template"):
        return request.ask(get_template, key=key).evaluation.written()
    if id := request.query("copy"):
        original = request.ask(get_evaluation, id=id)
        return original.written() | {"name": f"{original.name} (copy)"}
    return blank_draft(request.query("type"))


@editor.on("save")
def _save(request: PageRequest) -> Response:
    draft = read_draft(request.posted)
    if request.path("id"):
        saved = request.ask(update_evaluation, id=request.path("id"), **draft)
        return request.redirect(
            request.links.evaluation(saved.id), f"Saved. This is version {saved.version}."
        )
    created = request.ask(create_evaluation, enabled="enabled" in request.posted, **draft)
    return request.redirect(request.links.evaluation(created.id), f"{created.name} is created.")


@editor.on("try")
def _try(request: PageRequest) -> Response:
    draft = read_draft(request.posted)
    saved = _saved(request)
    count = _dry_run_of(draft).samples
    trials = _dry_run(request, draft, sample_count=count, conditions=draft["conditions"])
    earlier = {}
    if saved and saved.target == draft["target"] and trials.results:
        ids = [trial.sample_id for trial in trials.results]
        earlier = {
            each.sample_id: each for each in _dry_run(request, saved.written(), sample_ids=ids).results
        }
    return _show(request, trials=trials, earlier=earlier)


def _dry_run(request: PageRequest, draft: Fields, **sampling: object) -> Trials | JudgeTrials:
    spec = {name: value for name, value in draft.items() if name in EvaluatorSpec.model_fields}
    return _dry_run_of(draft).ask(request, spec | sampling)


def _dry_run_of(draft: Fields) -> _DryRun:
    type_name = draft["evaluation_type"]
    dry_run = _dry_run_for(EVALUATOR_TYPES[type_name])
    if dry_run is None:
        raise InvalidInput(f"A {type_name} evaluation cannot be tried before it is saved.")
    return dry_run


@editor.on("compare")
def _compare(request: PageRequest) -> Response:
    source = request.posted.text("evaluation_config__source")
    return _show(request, comparison=request.ask(compare_hog, id=request.path("id"), source=source))


@editor.on("try-on-labels")
def _try_on_labels(request: PageRequest) -> Response:
    draft = read_draft(request.posted)
    edited = {name: draft.get(name) for name in ("evaluation_config", "model_configuration", "output_config")}
    return _show(request, on_labels=request.ask(test_on_labels, id=request.path("id"), **edited))
