"""A request model as a tool's input schema: without references, and without what a model need not read."""

from typing import Any

from pydantic import BaseModel

Schema = dict[str, Any]

# Without `additionalProperties`, a client that validates lets aliases through.
_NOISE = frozenset({"title", "discriminator", "additionalProperties", "$defs", "maxLength", "minLength"})


def input_schema(model: type[BaseModel]) -> Schema:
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
