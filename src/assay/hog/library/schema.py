"""Built-ins for JSON Schema."""

from typing import Any

from assay.events.parts import text_of_parts
from assay.hog.errors import Failure
from assay.hog.execution import Execution
from assay.hog.library.json import parse, stringify
from assay.hog.library.registry import builtin
from assay.hog.values import exported

MAX_SCHEMA_ERRORS = 20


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

    validator = json_schema.validator_for(schema if isinstance(schema, str) else stringify(run, schema))
    value = text_of_parts(value) or value
    try:
        instance = parse(run, value) if isinstance(value, str) else exported(run, value)
    except Failure as failure:
        return [failure.message]
    return json_schema.violations(run, validator, instance, most)
