"""The OpenAPI document as one page of plain HTML."""

import json
from collections import defaultdict

from jinja2 import Environment, PackageLoader
from markdown_it import MarkdownIt
from markupsafe import Markup, escape

from assay.server.openapi.parts import Json

_LIMITS = {
    "default": "default",
    "minimum": "at least",
    "exclusiveMinimum": "over",
    "maximum": "at most",
    "maxLength": "length at most",
    "maxItems": "items at most",
}


def render_page(document: Json) -> str:
    by_tag = defaultdict(list)
    for path, methods in document["paths"].items():
        for method, operation in methods.items():
            by_tag[operation["tags"][0]].append(operation | {"path": path, "method": method})
    markdown = MarkdownIt("js-default")
    environment = Environment(
        loader=PackageLoader("assay.server.openapi", ""), autoescape=True, trim_blocks=True
    )
    environment.filters |= {
        "markdown": lambda text: Markup(markdown.render(text or "")),
        "type": _type,
        "limits": _limits,
    }
    return environment.get_template("page.html").render(
        document=document, by_tag=dict(sorted(by_tag.items()))
    )


def _type(schema: Json) -> Markup:
    """In words, with links to the models that it names."""
    match schema:
        case {"$ref": reference}:
            return Markup('<a href="#model-{0}">{0}</a>').format(reference.rpartition("/")[2])
        case {"anyOf": choices} | {"oneOf": choices}:
            return Markup(" | ").join(map(_type, choices))
        case {"enum": values}:
            return escape(" | ".join(map(json.dumps, values)))
        case {"const": value}:
            return escape(json.dumps(value))
        case {"items": items}:
            return Markup("list of ({})" if "anyOf" in items or "enum" in items else "list of {}").format(
                _type(items)
            )
        case {"properties": fields}:
            return Markup("{{{}}}").format(
                Markup(", ").join(name + Markup(": ") + _type(each) for name, each in fields.items())
            )
        case {"additionalProperties": dict(values)}:
            return Markup("map of {}").format(_type(values))
        case {"type": list(names)}:
            return escape(" | ".join(names))
    return escape(schema.get("format") or schema.get("type", "any"))


def _limits(schema: Json) -> str:
    return ", ".join(
        f"{words} {json.dumps(schema[key])}" for key, words in _LIMITS.items() if schema.get(key) is not None
    )
