"""Reads properties, and paths into any JSON text."""

from collections.abc import Sequence
from dataclasses import replace

from assay.hogql.compilation import Compilation
from assay.hogql.conversions import to_bool, to_float
from assay.hogql.sources import Source
from assay.hogql.tables import PropertyType
from assay.hogql.values import TEXTUAL, QueryFault, Reader, Value, ValueKind, call, constant, quote

STRING_ARRAY = "Array(String)"
_UNTYPED = PropertyType(ValueKind.JSON)


def whole(value: Value) -> Value:
    """`properties` has no SQL until it is needed as one object, which is costly to build."""
    if value.sql or not value.reader:
        return value
    return replace(value, sql=value.reader(Source.whole_object, "properties"))


def follow(value: Value, steps: Sequence[Value], compilation: Compilation, *, dotted: bool) -> Value:
    """Take the first step or, inside JSON, all of them. `dotted` tells `pair.1` from `list[1]`."""
    if any(step.integer == 0 for step in steps):
        raise QueryFault("Indexes start at 1", "Write [1] for the first item, and [-1] for the last.")
    if value.kind is ValueKind.PROPERTIES and (key := steps[0].text) is not None:
        if len(steps) == 1:
            return read_property(value, key, compilation)
        if all(step.constant for step in steps):
            label = ".".join(str(step.constant and step.constant.value) for step in steps)
            sql = _reader(value)(lambda source: _path(source, key, *steps[1:]).sql, f"properties.{label}")
            return Value(sql, ValueKind.JSON)
    if is_json_step(value, steps[0]):
        return _extract(whole(value), *steps)
    name = "tupleElement" if dotted and value.kind not in (ValueKind.ARRAY, ValueKind.MAP) else "arrayElement"
    return call(name, value, steps[0], nullable=True)


def is_json_step(value: Value, step: Value) -> bool:
    return value.kind in TEXTUAL or (step.text is not None and value.kind is not ValueKind.MAP)


def object_with(properties: Value, key: str) -> Value:
    sql = _reader(properties)(lambda source: source.object_with(key), "properties")
    return Value(sql, ValueKind.TEXT, properties.nullable)


def read_property(properties: Value, key: str, compilation: Compilation) -> Value:
    type = compilation.catalogue.property_types.get(key, _UNTYPED)
    read = _reader(properties)
    label = f"properties.{key}"
    value = Value(read(lambda source: _typed(source, key, type), label), type.kind)
    if type.blank_is_null:
        stored = Value(value.sql, ValueKind.TEXT, False)
        value = Value(f"nullIf({value.sql}, '')", type.kind, stored=stored, blank_is_null=True)
    if type.shortcut:
        shortcut = Value(read(lambda source: _shortcut(source, key, type), label), type.shortcut, False)
        value = replace(value, stored=shortcut, stored_is_partial=True)
    return value


def _reader(properties: Value) -> Reader:
    """Past a UNION or an aggregate there is no table to ask, only the object."""
    return properties.reader or (lambda reading, _: reading(Source(properties=properties.sql)))


def _extract(document: Value, *steps: Value) -> Value:
    return call(
        "JSONExtract", document, *steps, constant("Nullable(String)"), kind=ValueKind.JSON, nullable=True
    )


def _path(source: Source, key: str, *steps: Value) -> Value:
    if key in source.members:
        return _extract(Value(source.members[key]), *steps)
    return _extract(Value(source.properties), constant(key), *steps)


def _typed(source: Source, key: str, type: PropertyType) -> str:
    if key in source.typed:
        return source.typed[key]
    text = _path(source, key)
    if type.blank_is_null:
        return f"ifNull({text.sql}, '')"
    if type.kind is ValueKind.NUMBER:
        return to_float(text).sql
    return to_bool(text).sql if type.kind is ValueKind.BOOL else text.sql


def _shortcut(source: Source, key: str, type: PropertyType) -> str:
    if key in source.shortcuts:
        return source.shortcuts[key]
    value = _typed(source, key, type)
    if type.shortcut is ValueKind.ARRAY:
        return f"JSONExtract(ifNull({value}, '[]'), {quote(STRING_ARRAY)})"
    return f"ifNull({value}, false)" if type.shortcut is ValueKind.BOOL else value
