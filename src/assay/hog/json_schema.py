"""The `jsonschema` library, made to keep to a run's budgets: patterns run on RE2 and nothing is fetched."""

import json
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from functools import cache, lru_cache
from itertools import islice
from typing import Any

from jsonschema import Draft202012Validator, SchemaError, ValidationError, validators
from jsonschema.exceptions import UnknownType
from referencing import Registry
from referencing.exceptions import Unresolvable

from assay.hog.errors import Failure
from assay.hog.execution import Execution
from assay.hog.patterns import pattern

MAX_SCHEMA_LENGTH = 100_000

_Errors = Iterator[ValidationError]
_Keyword = Callable[[Any, Any, Any, Any], Any]

# Validators are cached and shared by threads, so they cannot hold the run themselves.
_run: ContextVar[Execution] = ContextVar("run")


@lru_cache(maxsize=64)
def validator_for(text: str) -> Any:
    if len(text) > MAX_SCHEMA_LENGTH:
        raise Failure(f"A schema can have at most {MAX_SCHEMA_LENGTH:,} characters")
    try:
        written = json.loads(text)
        draft: Any = validators.validator_for(written if type(written) is dict else {}, Draft202012Validator)
        draft.check_schema(written, format_checker=None)
    except (json.JSONDecodeError, SchemaError, AttributeError) as error:
        raise Failure(f"Not a valid JSON Schema: {getattr(error, 'message', str(error))[:200]}") from None
    if '"unevaluatedProperties"' in (text := json.dumps(written)) and '"patternProperties"' in text:
        raise Failure("A schema cannot have both `patternProperties` and `unevaluatedProperties`")
    return _budgeted(draft)(json.loads(text, object_hook=_self_contained), registry=Registry())


def violations(run: Execution, validator: Any, instance: Any, most: int) -> list[str]:
    token = _run.set(run)
    try:
        return [f"{e.json_path}: {e.message}"[:300] for e in islice(validator.iter_errors(instance), most)]
    except (Unresolvable, UnknownType, AttributeError, LookupError):
        raise Failure("A `$ref` of the schema does not lead to a schema inside it") from None
    finally:
        _run.reset(token)


def _self_contained(schema: dict[str, Any]) -> dict[str, Any]:
    for keyword in "$ref", "$dynamicRef":
        if isinstance(target := schema.get(keyword), str) and not target.startswith("#"):
            advice = "Put it under `$defs` and refer to `#/$defs/name`."
            raise Failure(f"A schema cannot refer to {target[:100]!r}, which is outside it", advice)
    if isinstance(schema.get("$schema"), str):  # It would switch back to the library's own keywords.
        del schema["$schema"]
    return schema


@cache
def _budgeted(draft: Any) -> Any:
    keywords = draft.VALIDATORS | {
        "pattern": _pattern,
        "patternProperties": _pattern_properties,
        "additionalProperties": _additional_properties,
        "uniqueItems": _unique_items,
    }
    if "anyOf" in keywords:
        keywords |= {"anyOf": _any_of, "oneOf": _one_of}
    return validators.extend(draft, {name: _ticking(keyword) for name, keyword in keywords.items()})  # type: ignore[no-untyped-call]


def _ticking(keyword: _Keyword) -> _Keyword:
    def check(validator: Any, setting: Any, instance: Any, schema: Any) -> _Errors:
        _run.get().tick()
        for error in keyword(validator, setting, instance, schema) or ():
            if len(error.message) > 200:  # It quotes the whole value.
                error.message = f"{error.message[:80]}...{error.message[-100:]}"
                error.args = ()
            yield error

    return check


def _found(regex: str, text: object) -> bool:
    run = _run.get()
    return run.timed(pattern(regex, False).found_in(run, str(text)))


def _pattern(validator: Any, regex: str, instance: Any, schema: Any) -> _Errors:
    if isinstance(instance, str) and not _found(regex, instance):
        yield ValidationError(f"{instance[:100]!r} does not match {regex!r}")


def _pattern_properties(validator: Any, schemas: dict[str, Any], instance: Any, schema: Any) -> _Errors:
    for key in instance if isinstance(instance, dict) else ():
        for regex, subschema in schemas.items():
            if _found(regex, key):
                yield from validator.descend(instance[key], subschema, path=key)


def _additional_properties(validator: Any, allowed: Any, instance: Any, schema: Any) -> _Errors:
    named = schema.get("properties", {})
    regexes = schema.get("patternProperties", {})
    for key in instance if isinstance(instance, dict) else ():
        if key in named or any(_found(regex, key) for regex in regexes):
            continue
        if allowed is False:
            yield ValidationError(f"the property {key!r} is not allowed")
        else:
            yield from validator.descend(instance[key], allowed, path=key)


def _fits(validator: Any, schemas: list[Any], instance: Any) -> Iterator[bool]:
    """The library keeps every error of every alternative, which takes far more memory than the value."""
    return (_run.get().timed(next(validator.descend(instance, each), None) is None) for each in schemas)


def _any_of(validator: Any, schemas: list[Any], instance: Any, schema: Any) -> _Errors:
    if not any(_fits(validator, schemas, instance)):
        yield ValidationError("the value fits none of the schemas in anyOf")


def _one_of(validator: Any, schemas: list[Any], instance: Any, schema: Any) -> _Errors:
    if (count := sum(_fits(validator, schemas, instance))) != 1:
        yield ValidationError(f"the value fits {count} of the schemas in oneOf, not exactly one")


def _unique_items(validator: Any, is_required: bool, instance: Any, schema: Any) -> _Errors:
    """The library compares every pair of objects, in one call that nothing can interrupt."""
    if is_required and isinstance(instance, list):
        run = _run.get()
        if len({run.timed(_canonical(item)) for item in instance}) < len(instance):
            yield ValidationError("the array has repeated elements")


def _canonical(value: Any) -> object:
    if isinstance(value, dict):
        return frozenset((key, _canonical(item)) for key, item in value.items())
    if isinstance(value, list):
        return tuple(map(_canonical, value))
    return (bool, value) if isinstance(value, bool) else value
