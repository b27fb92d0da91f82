"""The operations that are tools: how each is described, and how it is called."""

import logging
import re
from functools import cache
from typing import Any

from pydantic import BaseModel

from assay.errors import AssayError, NotFound
from assay.operations.context import Context
from assay.operations.operation import Operation, all_operations
from assay.server.mcp.results import ToolReply, result_of
from assay.server.replies import error_fields, unexpected
from assay.store.accounts.api_keys import ApiKey
from assay.syntax.errors import did_you_mean

log = logging.getLogger(__name__)

Schema = dict[str, Any]

# Without `additionalProperties`, a client that validates lets aliases through.
_NOISE = frozenset({"title", "discriminator", "additionalProperties", "$defs", "maxLength", "minLength"})


def list_tools(key: ApiKey) -> list[dict[str, Any]]:
    return [describe(name) for name, operation in _tools().items() if operation.allows(key)]


@cache
def describe(name: str) -> dict[str, Any]:
    operation = _tools()[name]
    repeatable = operation.effect != "write" or any(route.method == "PATCH" for route in operation.routes)
    return {
        "name": name,
        "title": operation.title,
        "description": re.sub(r"(?<=\S)\n(?=[^\s-])", " ", operation.description),
        "inputSchema": input_schema(operation.request),
        "annotations": {
            "readOnlyHint": operation.effect == "read",
            "destructiveHint": operation.effect == "destroy",
            "idempotentHint": repeatable,
            # A write can lead to a judge's call or to a report being sent.
            "openWorldHint": operation.effect == "write",
        },
    }


def call_tool(context: Context, name: str, arguments: dict[str, Any]) -> ToolReply:
    # Guides write a tool's name after the client's label for its server, as in `posthog:execute-sql`.
    name = name.rpartition(":")[2]
    try:
        return result_of(_find(name, context.key).call(context, arguments))
    except Exception as failure:
        error = failure if isinstance(failure, AssayError) else unexpected()
        if error.status == 500:
            log.exception("The tool %s failed", name)
        fields: dict[str, Any] = error_fields(error)
        if error.code in ("unknown_field", "required"):
            fields["arguments"] = list(describe(name)["inputSchema"]["properties"])
        return ToolReply.of_fields(fields, is_error=True)


def _find(name: str, key: ApiKey) -> Operation[Any, Any]:
    if operation := _tools().get(name):
        return operation
    hint = did_you_mean(name, (each for each, operation in _tools().items() if operation.allows(key)))
    raise NotFound(f"There is no tool {name[:80]!r}. {hint or 'List the tools.'}", code="unknown_tool")


@cache
def _tools() -> dict[str, Operation[Any, Any]]:
    return {operation.tool: operation for operation in all_operations() if operation.tool}


def input_schema(model: type[BaseModel]) -> Schema:
    """A request model as a tool's input schema: without references, and without what no model needs."""
    full = model.model_json_schema()
    schema = _Inliner(full.get("$defs", {})).inline(full, depth=0)
    return {name: value for name, value in schema.items() if name != "description"}


class _Inliner:
    def __init__(self, definitions: dict[str, Schema]) -> None:
        self._definitions = definitions

    def inline(self, schema: Schema, depth: int) -> Schema:
        """`depth` counts the objects that `schema` lies in."""
        schema = _without_optional_null(schema)
        if "$ref" in schema:
            others = dict(self._definitions)
            # A model that contains itself is left open at that point.
            target = others.pop(schema["$ref"].rpartition("/")[2], {})
            beside = {name: value for name, value in schema.items() if name != "$ref"}
            return _Inliner(others).inline(target | beside, depth)
        kept = {name: value for name, value in schema.items() if name not in _NOISE}
        # Clients fill in nested defaults, which in an update would overwrite what is saved.
        if depth > 1 or kept.get("default") in (None, "", [], {}):
            kept.pop("default", None)
        if "properties" in kept:
            kept["properties"] = {
                name: self.inline(each, depth + 1) for name, each in kept["properties"].items()
            }
        if "items" in kept:
            kept["items"] = self.inline(kept["items"], depth)
        if "prefixItems" in kept:
            kept["prefixItems"] = [self.inline(each, depth) for each in kept["prefixItems"]]
        if choices := kept.pop("oneOf", None) or kept.get("anyOf"):
            kept["anyOf"] = [self.inline(each, depth) for each in choices]
        if "description" in kept:
            kept["description"] = " ".join(kept["description"].split())
        return kept


def _without_optional_null(schema: Schema) -> Schema:
    """Where null is the default, leaving the argument out says the same."""
    if schema.get("default", ...) is not None or "anyOf" not in schema:
        return schema
    choices = [choice for choice in schema["anyOf"] if choice != {"type": "null"}]
    beside = {name: value for name, value in schema.items() if name != "anyOf"}
    return (choices[0] if len(choices) == 1 else {"anyOf": choices}) | beside
