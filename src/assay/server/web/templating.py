"""Draws templates. It is imported by the first request for a page, and not when the server starts."""

from pathlib import Path

import jinja2

from assay.evaluations.evaluator_types import EVALUATOR_TYPES
from assay.evaluations.kinds import KINDS
from assay.operations.problems import may_acknowledge
from assay.reports.outline import outline
from assay.results.period import EARLIEST
from assay.server.web import drawing, formats
from assay.server.web.assets import asset_url, plotly_style_ids
from assay.server.web.filters import OPERATOR_NAMES, filter_query, segment_filters
from assay.server.web.forms import value_text

_environment = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
    autoescape=True,
    auto_reload=False,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_environment.filters |= formats.FILTERS | {"value_text": value_text}
_environment.globals |= {
    "asset": asset_url,
    "plotly_style_ids": plotly_style_ids,
    "outline": outline,
    "PROVIDERS": formats.PROVIDER_NAMES,
    "draw": drawing,
    "EARLIEST": EARLIEST,
    "EVALUATOR_TYPES": EVALUATOR_TYPES,
    "KINDS": KINDS,
    "OPERATORS": OPERATOR_NAMES,
    "filter_query": filter_query,
    "segment_filters": segment_filters,
    "may_acknowledge": may_acknowledge,
}

_MACROS = {"ui": "macros/ui.html", "field": "macros/field.html", "show": "macros/show.html"}


def render(template: str, request: object, /, **values: object) -> str:
    """Every template has `request`, and the macros as `ui`, `field` and `show`."""
    shared: dict[str, object] = {"request": request}
    for name, path in _MACROS.items():
        shared[name] = _environment.get_template(path).make_module(shared)
    return _environment.get_template(template).render(shared | values)
