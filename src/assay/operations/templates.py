"""Evaluations to start from."""

from assay.evaluations.definition import Definition
from assay.evaluators.templates import Template, all_templates, template
from assay.model import Model
from assay.operations.context import Context
from assay.operations.evaluations import EvaluationView, create_evaluation
from assay.operations.judges import default_model
from assay.operations.operation import operation
from assay.operations.requests import Page, Paged, page_of, patch_of


@operation("GET evaluation_templates/", scope="evaluation:read", tool="llma-evaluation-template-list")
def list_templates(context: Context, request: Paged) -> Page[Template]:
    """List ready-made evaluations with their source or prompt: format, safety and cost checks, and judges."""
    return page_of(all_templates(), request)


class OfTemplate(Model):
    key: str
    """The template's, such as `valid-json`."""


@operation("GET evaluation_templates/{key}/", scope="evaluation:read")
def get_template(context: Context, request: OfTemplate) -> Template:
    """One template."""
    return template(request.key)


class UseTemplate(patch_of(Definition), OfTemplate):  # type: ignore[misc]
    pass


@operation(
    "POST evaluation_templates/{key}/use/",
    scope="evaluation:write",
    tool="llma-evaluation-template-use",
    status=201,
)
def use_template(context: Context, request: UseTemplate) -> EvaluationView:
    """Create an evaluation from a template. Any field given replaces the template's. It is off by default.

    A judge without `model_configuration` gets the active key's `default_model`.
    """
    changes = {name: value for name, value in request.changes().items() if name != "key"}
    definition = template(request.key).evaluation.edited(changes)
    if definition.evaluator_type.asks_a_model:
        definition.model_configuration = definition.model_configuration or default_model(context)
    return create_evaluation.handler(context, definition)
