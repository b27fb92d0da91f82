"""Built-ins for JSON."""

import json
from typing import Any

import msgspec

from assay.events.parts import text_of_parts
from assay.hog.errors import Failure
from assay.hog.execution import Execution
from assay.hog.library.basics import to_float, to_int
from assay.hog.library.registry import builtin
from assay.hog.operators import parts_as_text
from assay.hog.printing import reserve_written, to_string
from assay.hog.values import as_plain

_BYTES_PER_CHARACTER = 8
_ABSENT: Any = object()

_decode = msgspec.json.Decoder().decode

MAX_SCHEMA_ERRORS = 20

_FEW_SUBSCHEMAS = 100
_SECONDS_PER_SUBSCHEMA = 0.0002


@builtin("jsonParse", "jsonParseStr")
def parse(run: Execution, text: str) -> Any:
    """The value that JSON text holds. Fails on anything else."""
    run.reserve(len(text) * _BYTES_PER_CHARACTER)
    try:
        return _decode(text)
    except msgspec.DecodeError as error:
        reason = str(error).removeprefix("JSON is malformed: ")
        raise Failure(f"Not valid JSON: {reason}", "Test it with `isValidJSON`, or use `try`.") from None
    except RecursionError:
        raise Failure("Not valid JSON: it is nested too deeply") from None


@builtin("isValidJSON", on_null=False)
def is_valid(run: Execution, text: str) -> bool:
    """Whether `jsonParse` would succeed. False for null."""
    return _parsed(run, text) is not _ABSENT


def _parsed(run: Execution, text: str) -> Any:
    run.reserve(len(text) * _BYTES_PER_CHARACTER)
    try:
        return _decode(text)
    except (msgspec.DecodeError, RecursionError):
        return _ABSENT


@builtin("jsonStringify")
def stringify(run: Execution, value: Any, indent: int | None = None) -> str:
    """JSON text, with a space after each `,` and `:`."""
    reserve_written(run, value)
    plain = as_plain(value)
    if not indent or indent < 0:
        return json.dumps(plain, ensure_ascii=False)
    chunks = []
    for chunk in json.JSONEncoder(ensure_ascii=False, indent=min(indent, 10)).iterencode(plain):
        chunks.append(run.timed(run.keep(chunk)))
    return "".join(chunks)


def _at(run: Execution, value: Any, path: tuple[Any, ...]) -> Any:
    if path and isinstance(path[0], str):
        value = parts_as_text(value)
    if isinstance(value, str):
        value = _parsed(run, value)
    for step in path:
        if isinstance(value, dict) and isinstance(step, str):
            value = value.get(step, _ABSENT)
        elif isinstance(value, (list, tuple)) and isinstance(step, int) and 0 < abs(step) <= len(value):
            value = value[step - 1 if step > 0 else step]
        else:
            return _ABSENT
    return value


def _at_or_null(run: Execution, value: Any, path: tuple[Any, ...]) -> Any:
    found = _at(run, value, path)
    return None if found is _ABSENT else found


@builtin("JSONHas")
def has(run: Execution, json: Any, *path: Any) -> bool:
    """Whether a path of keys and indexes exists. Like those below, it takes JSON text or a value."""
    for step in path:  # Alone among these functions, it enters a string that holds JSON.
        json = run.timed(_at(run, json, (step,)))
    return json is not _ABSENT


@builtin("JSONLength")
def length(run: Execution, json: Any, *path: Any) -> int:
    """The size of the array or object at the path, or 0."""
    found = _at(run, json, path)
    return len(found) if isinstance(found, (list, tuple, dict)) else 0


@builtin("JSONExtractBool")
def extract_bool(run: Execution, json: Any, *path: Any) -> bool:
    """Whether the value at the path is `true`."""
    return _at(run, json, path) is True


@builtin("JSONExtractInt")
def extract_int(run: Execution, json: Any, *path: Any) -> int | None:
    """The value at the path as an integer, or null."""
    return to_int(_at_or_null(run, json, path))


@builtin("JSONExtractFloat")
def extract_float(run: Execution, json: Any, *path: Any) -> float | None:
    """The value at the path as a float, or null."""
    return to_float(_at_or_null(run, json, path))


@builtin("JSONExtractString")
def extract_string(run: Execution, json: Any, *path: Any) -> str | None:
    """The value at the path as a string, or null."""
    found = _at_or_null(run, json, path)
    return None if found is None else to_string(run, found)


@builtin("JSONExtractArrayRaw")
def extract_array(run: Execution, json: Any, *path: Any) -> list[Any] | None:
    """The array at the path, or null."""
    found = _at(run, json, path)
    return found if isinstance(found, list) else None


@builtin("JSONExtract")
def extract(run: Execution, json: Any, *path_and_type: Any) -> Any:
    """The value at the path, or null. The last argument names a type, and is ignored."""
    return _at_or_null(run, json, path_and_type[:-1]) if path_and_type else None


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
