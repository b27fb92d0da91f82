"""Creating and editing an evaluation, and trying it before it is saved."""

from typing import get_args

from starlette.responses import Response

from assay.evaluations.definition import EvaluatorSpec
from assay.evaluations.evaluator_types import EvaluationType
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
from assay.operations.runs import Trials, test_hog
from assay.operations.templates import get_template, list_templates
from assay.server.web.drafts import blank_draft, read_draft
from assay.server.web.forms import Fields
from assay.server.web.routing import page
from assay.server.web.visit import Visit

EVALUATIONS = "/ai-evals/evaluations"
"""The other pages import it from here, so that `new` is defined, and tried, before their `{id}`."""
_HOG_SAMPLES, _JUDGE_SAMPLES = 20, 5


@page(f"{EVALUATIONS}/new", f"{EVALUATIONS}/{{id}}/edit")
def editor(visit: Visit) -> Response:
    return _show(visit)


editor.on("reshape")(editor.show)


def _show(visit: Visit, **tried: object) -> Response:
    saved = _saved(visit)
    was_sent = visit.posted.text("evaluation_type") in get_args(EvaluationType)
    if not (draft := read_draft(visit.posted) if was_sent else _start(visit, saved)):
        return visit.render("editor/gallery.html", templates=visit.ask(list_templates).results)
    is_judge = draft["evaluation_type"] == "llm_judge"
    keys = visit.ask_if_allowed(list_provider_keys) if is_judge else None
    return visit.render(
        "editor/editor.html",
        saved=saved,
        draft=draft,
        others=[each for each in visit.ask(list_evaluations, limit=1000).results if each != saved],
        judging=visit.ask(get_evaluation_config) if is_judge else None,
        keys=keys.results if keys else [],
        **tried,
    )


def _saved(visit: Visit) -> EvaluationView | None:
    return visit.ask(get_evaluation, id=visit.path("id")) if visit.path("id") else None


def _start(visit: Visit, saved: EvaluationView | None) -> Fields | None:
    if saved:
        return saved.written()
    if key := visit.query("template"):
        return visit.ask(get_template, key=key).evaluation.written()
    if id := visit.query("copy"):
        original = visit.ask(get_evaluation, id=id)
        return original.written() | {"name": f"{original.name} (copy)"}
    return blank_draft(visit.query("type"))


@editor.on("save")
def _save(visit: Visit) -> Response:
    draft = read_draft(visit.posted)
    if visit.path("id"):
        saved = visit.ask(update_evaluation, id=visit.path("id"), **draft)
        return visit.redirect(visit.links.evaluation(saved.id), f"Saved. This is version {saved.version}.")
    created = visit.ask(create_evaluation, enabled="enabled" in visit.posted, **draft)
    return visit.redirect(visit.links.evaluation(created.id), f"{created.name} is created.")


@editor.on("try")
def _try(visit: Visit) -> Response:
    draft, saved = read_draft(visit.posted), _saved(visit)
    count = _HOG_SAMPLES if draft["evaluation_type"] == "hog" else _JUDGE_SAMPLES
    trials = _dry_run(visit, draft, sample_count=count, conditions=draft["conditions"])
    earlier = {}
    if saved and saved.target == draft["target"] and trials.results:
        ids = [trial.sample_id for trial in trials.results]
        earlier = {each.sample_id: each for each in _dry_run(visit, saved.written(), sample_ids=ids).results}
    return _show(visit, trials=trials, earlier=earlier)


def _dry_run(visit: Visit, draft: Fields, **sampling: object) -> Trials | JudgeTrials:
    spec = {name: value for name, value in draft.items() if name in EvaluatorSpec.model_fields}
    if spec.pop("evaluation_type") == "llm_judge":
        return visit.ask(test_judge, **spec, **sampling)
    spec.pop("model_configuration", None)
    return visit.ask(test_hog, **spec.pop("evaluation_config"), **spec, **sampling)


@editor.on("compare")
def _compare(visit: Visit) -> Response:
    source = visit.posted.text("evaluation_config__source")
    return _show(visit, comparison=visit.ask(compare_hog, id=visit.path("id"), source=source))


@editor.on("try-on-labels")
def _try_on_labels(visit: Visit) -> Response:
    draft = read_draft(visit.posted)
    edited = {name: draft.get(name) for name in ("evaluation_config", "model_configuration", "output_config")}
    return _show(visit, on_labels=visit.ask(test_on_labels, id=visit.path("id"), **edited))
