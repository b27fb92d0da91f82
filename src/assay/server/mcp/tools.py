"""The operations that are tools: how each is described, and how it is called."""

import logging
import re
from functools import cache
from typing import Any

from assay.errors import AssayError, NotFound
from assay.operations.context import Context
from assay.operations.operation import Operation, all_operations
from assay.server.mcp.results import ToolReply, result_of
from assay.server.mcp.schemas import input_schema
from assay.server.replies import error_fields, unexpected
from assay.store.accounts.api_keys import ApiKey
from assay.syntax.errors import did_you_mean

log = logging.getLogger(__name__)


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
