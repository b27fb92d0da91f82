"""The tools that a model was offered, from each provider's form."""

from typing import Any

import msgspec

from assay.events.strict_json import parse_or_keep

_SCHEMA_KEYS = ("parameters", "input_schema", "inputSchema", "parameters_json_schema", "parametersJsonSchema")


class ToolDefinition(msgspec.Struct, frozen=True):
    name: str
    description: str
    parameters: dict[str, Any]
    """A JSON Schema, or empty."""

    @property
    def summary(self) -> str:
        """`name: description (required_argument, optional_argument?)`"""
        names, required = self.parameters.get("properties"), self.parameters.get("required")
        needed = {name for name in required if type(name) is str} if type(required) is list else set()
        arguments = [name if name in needed else f"{name}?" for name in names] if type(names) is dict else []
        text = f"{self.name}: {self.description}" if self.description else self.name
        return f"{text} ({', '.join(arguments)})" if arguments else text


def read_tools(value: object) -> list[ToolDefinition]:
    declared = []
    for tool in _objects(value):
        declared += _objects(tool.get("function_declarations") or tool.get("functionDeclarations")) or [tool]
    return [definition for tool in declared if (definition := _definition(tool))]


def _objects(value: object) -> list[dict[str, Any]]:
    value = _parsed(value)
    items = map(_parsed, value) if type(value) is list else [value]
    return [item for item in items if type(item) is dict]


def _parsed(value: object) -> Any:
    return parse_or_keep(value) if type(value) is str else value


def _definition(tool: dict[str, Any]) -> ToolDefinition | None:
    if type(inner := tool.get("function") or tool.get("toolSpec")) is dict:
        tool = inner
    name = tool.get("name") or tool.get("type")  # a provider's built-in tool has only a type
    if type(name) is not str:
        return None
    description = tool.get("description")
    schemas = (schema for key in _SCHEMA_KEYS for schema in _objects(tool.get(key)))
    return ToolDefinition(name, description if type(description) is str else "", next(schemas, {}))
