"""Built-ins for JSON Schema."""

from typing import Any

from assay.events.parts import text_of_parts
from assay.hog.errors import Failure
from assay.hog.execution import Execution
from assay.hog.library.json import parse, stringify
from assay.hog.library.registry import builtin

MAX_SCHEMA_ERRORS = 20

_FEW_SUBSCHEMAS = 100
_SECONDS_PER_SUBSCHEMA = 0.0002


@builtin("matchesSchema")
def matches_schema(run: Execution, json: Any, schema: Any) -> bool:
    """Whether JSON text, or a value, fits a JSON Schema. False for text that is not JSON."""
    return not _violations(run, json, schema, 1)


@builtin("schemaErrors")
def schema_errors(run: Execution, json: Any, schema: Any) -> list[str]:
    """Up to 20 reasons why it does not fit, such as `$.age: -1 is less than the minimum of 0`."""
    return _violations(run, json, schema, MAX_SCHEMA_ERRORS)


def _violations(run: Execution, value: Any, schema: Any, most: int) -> list[str]:
    from assay.hog import json_schema

    text = schema if isinstance(schema, str) else stringify(run, schema)
    if (subschemas := text.count("{")) > _FEW_SUBSCHEMAS:  # Checking a schema cannot be interrupted.
        run.afford(subschemas * _SECONDS_PER_SUBSCHEMA)
    validator = json_schema.validator_for(text)
    value = text_of_parts(value) or value
    try:
        # A value is held to the same size as text, since each error quotes all of it.
        instance = parse(run, value if isinstance(value, str) else stringify(run, value))
    except Failure as failure:
        return [failure.message]
    return json_schema.violations(run, validator, instance, most)
