"""The OpenAPI document, made from the table of operations."""

from collections import defaultdict
from http import HTTPStatus
from importlib.metadata import version
from types import NoneType
from typing import Any

from pydantic import TypeAdapter
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaMode
from starlette.routing import compile_path

from assay.operations.operation import Operation, Route, all_operations
from assay.server.openapi.fixed_routes import EVENT, fixed_paths
from assay.server.openapi.parts import ERROR, Json, errors, json_content

_INTRODUCTION = """\
Send an API key as `Authorization: Bearer <key>`. Capture routes take the project's capture token instead.

`project_id` is a project's number, or `@current`. The closing slash of a path is optional. An unknown field
is an error. Every error has the shape `{type, code, detail, attr}`. Rates are percentages."""
_PROJECT = {
    "description": "A project's number, or `@current` for the key's own.",
    "type": "string",
    "pattern": "^(@current|[0-9]{1,9})$",
    "examples": ["@current"],
}
_WITHOUT_BODY = ("GET", "DELETE")


def build_document(url: str) -> Json:
    operations = [operation for operation in all_operations() if operation.routes]
    schemas, definitions = _schemas(operations)
    paths: dict[str, Json] = defaultdict(dict, fixed_paths())
    for operation in operations:
        reference = schemas[operation, "validation"]["$ref"]
        request = definitions[reference.rpartition("/")[2]]
        reply = schemas[operation, "serialization"]
        for position, route in enumerate(operation.routes):
            paths[compile_path(route.path)[1]][route.method.lower()] = {
                **_heading(operation, position),
                **_inputs(route, request),
                "responses": _success(operation, reply) | errors(400, 401, 403, 404, 413, 503),
            }
    return {
        "openapi": "3.1.0",
        "info": {"title": "Assay", "version": version("assay"), "description": _INTRODUCTION},
        "servers": [{"url": url}],
        "security": [{"apiKey": []}],
        "paths": paths,
        "components": {
            "schemas": _used_by(paths, definitions | {"Error": ERROR, "CapturedEvent": EVENT}),
            "securitySchemes": {
                "apiKey": {"type": "http", "scheme": "bearer", "description": "An API key, `phx_...`."},
                "captureToken": {
                    "type": "http",
                    "scheme": "bearer",
                    "description": "A capture token, `phc_...`.",
                },
            },
        },
    }


class _Generator(GenerateJsonSchema):
    def field_is_required(self, field: Any, total: bool) -> bool:
        """A reply also has the fields that are at their default."""
        if self.mode == "serialization" and field["type"] == "model-field":
            return field.get("serialization_exclude_if") is None
        return super().field_is_required(field, total)


def _schemas(operations: list[Operation[Any, Any]]) -> tuple[dict[tuple[Any, JsonSchemaMode], Json], Json]:
    """Made in one go, so that a model has one definition and models of the same name do not collide."""
    wanted: list[tuple[Any, JsonSchemaMode, TypeAdapter[Any]]] = []
    for operation in operations:
        wanted.append((operation, "validation", TypeAdapter(operation.request)))
        wanted.append((operation, "serialization", TypeAdapter(operation.reply)))
    schemas, shared = TypeAdapter.json_schemas(
        wanted, ref_template="#/components/schemas/{model}", schema_generator=_Generator
    )
    return schemas, shared["$defs"]


def _heading(operation: Operation[Any, Any], position: int) -> Json:
    needs = " or ".join(f"`{scope}`" for scope in operation.scopes)
    needs += ", on a key for all projects" if operation.whole_organization else ""
    tool = f" MCP tool: `{operation.tool}`." if operation.tool else ""
    return {
        "operationId": operation.name + (f"_{position + 1}" if position else ""),
        "summary": operation.title,
        "description": f"{operation.description}\n\nScope: {needs}.{tool}",
        "tags": [operation.handler.__module__.rpartition(".")[2].replace("_", " ")],
    }


def _inputs(route: Route, request: Json) -> Json:
    """One model holds the path's parameters and either the query string or the body."""
    fields = dict(request.get("properties", {}))
    parameters = [
        _parameter(name, "path", _PROJECT if name == "project_id" else fields.pop(name), required=True)
        for name in compile_path(route.path)[2]
    ]
    required = [name for name in request.get("required", []) if name in fields]
    if route.method in _WITHOUT_BODY or not fields:
        query = [
            _parameter(name, "query", field, required=name in required) for name, field in fields.items()
        ]
        return {"parameters": parameters + query}
    body = request | {"properties": fields, "required": required}
    return {
        "parameters": parameters,
        "requestBody": {"required": bool(required), "content": json_content(body)},
    }


def _parameter(name: str, place: str, field: Json, *, required: bool) -> Json:
    schema = {
        key: value
        for key, value in field.items()
        if key not in ("title", "description") and value is not None
    }
    # An address has no way to say null.
    choices = [choice for choice in schema.pop("anyOf", [{}]) if choice != {"type": "null"}]
    schema |= choices[0] if len(choices) == 1 else {"anyOf": choices}
    parameter = {"name": name, "in": place, "required": required, "description": field.get("description", "")}
    holds_objects = "$ref" in schema.get("items", {})
    return parameter | ({"content": json_content(schema)} if holds_objects else {"schema": schema})


def _success(operation: Operation[Any, Any], reply: Json) -> Json:
    content = {} if operation.reply is NoneType else {"content": json_content(reply)}
    return {str(operation.status): {"description": HTTPStatus(operation.status).phrase, **content}}


def _used_by(paths: Json, definitions: Json) -> Json:
    used: Json = {}
    pending: list[Any] = [paths]
    while pending:
        match pending.pop():
            case dict(part):
                pending += part.values()
                if (
                    isinstance(part.get("$ref"), str)
                    and (name := part["$ref"].rpartition("/")[2]) not in used
                ):
                    pending.append(used.setdefault(name, definitions[name]))
            case list(part):
                pending += part
    return dict(sorted(used.items()))
