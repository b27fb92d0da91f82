"""Comparisons, which give 0 or 1 and never null, and the logic that joins them."""

from collections.abc import Sequence
from dataclasses import replace
from zoneinfo import ZoneInfo

from assay.hogql.conversions import (
    aligned,
    as_condition,
    null_if_unmatched,
    stored_list,
    to_text,
    untyped_numbers,
    written_uuid,
)
from assay.hogql.values import TEXTUAL, Origin, Value, ValueKind, call, constant

ORDERINGS = ("less", "lessOrEquals", "greater", "greaterOrEquals")
PATTERNS = ("like", "ilike", "match", "imatch")
NEGATIONS = {"notEquals": "equals", "notLike": "like", "notILike": "ilike", "notIn": "in"}

TRUE = Value("1", ValueKind.NUMBER, False)
FALSE = Value("0", ValueKind.NUMBER, False)


def _test(name: str, *operands: Value) -> Value:
    return call(name, *operands, kind=ValueKind.NUMBER)


def negated(condition: Value) -> Value:
    return _test("not", as_condition(condition))


def is_null(value: Value) -> Value:
    return call("isNull", null_if_unmatched(value), kind=ValueKind.NUMBER, nullable=False)


def _or_else(test: Value, when_null: Value) -> Value:
    return call("ifNull", test, when_null, kind=ValueKind.NUMBER, nullable=False) if test.nullable else test


def all_of(conditions: Sequence[Value]) -> Value:
    admits: dict[Origin, frozenset[str]] = {}
    for condition in conditions:
        admits |= {column: texts & admits.get(column, texts) for column, texts in condition.admits.items()}
    return replace(_connected("and", conditions), admits=admits)


def any_of(conditions: Sequence[Value]) -> Value:
    # One side of an OR may hold alone, so a column is narrowed only if every side narrows it.
    admits: dict[Origin, frozenset[str]] = {}
    for column in conditions[0].admits:
        if all(column in condition.admits for condition in conditions):
            admits[column] = frozenset(text for condition in conditions for text in condition.admits[column])
    return replace(_connected("or", conditions), admits=admits)


def _connected(name: str, conditions: Sequence[Value]) -> Value:
    if len(conditions) == 1:
        return as_condition(conditions[0])
    return _test(name, *map(as_condition, conditions))


def compare(name: str, left: Value, right: Value, zone: ZoneInfo, *, joining: bool = False) -> Value:
    """`name` is the comparison's function. While `joining` tables, null matches nothing, not even null."""
    if ValueKind.UNSET in (left.kind, right.kind):
        return TRUE
    if name in NEGATIONS:
        return negated(compare(NEGATIONS[name], left, right, zone, joining=joining))
    if name == "in":
        return _member(left, right, zone)
    if ValueKind.NULL in (left.kind, right.kind):
        if name in ORDERINGS:
            return FALSE
        return is_null(right if left.kind is ValueKind.NULL else left)
    if name == "equals" and (left.constant or right.constant):
        return _among(right, [left], zone) if left.constant else _among(left, [right], zone)
    test = _bare(name, left, right, zone)
    if joining:
        return test
    nulls_match = name not in ORDERINGS and left.nullable and right.nullable
    return _or_else(test, all_of([is_null(left), is_null(right)]) if nulls_match else FALSE)


def _bare(name: str, left: Value, right: Value, zone: ZoneInfo) -> Value:
    if name == "imatch":
        return _test("match", to_text(left), call("concat", constant("(?i)"), to_text(right)))
    if name in PATTERNS:
        return _test(name, to_text(left), to_text(right))
    if name in ORDERINGS and (pair := untyped_numbers([left, right])):
        return _test("coalesce", _test(name, *pair), _test(name, left, right))
    return _test(name, *map(instant_as_stored, aligned([left, right], zone)))


def instant_as_stored(value: Value) -> Value:
    """Instants compare and sort alike in every zone, and the sort key holds them in UTC."""
    return value.stored if value.kind is ValueKind.TIME and value.stored else value


def _member(value: Value, collection: Value, zone: ZoneInfo) -> Value:
    collection = stored_list(collection) or collection
    if collection.items is None and collection.kind is ValueKind.ARRAY:
        return _or_else(_test("has", collection, value), FALSE)
    if collection.kind is ValueKind.JSON:  # It may hold a list, or one value in brackets.
        json = call("ifNull", collection, constant(""), nullable=False)
        listed = call("JSONExtract", json, constant("Array(String)"), kind=ValueKind.ARRAY)
        return any_of([compare("equals", value, collection, zone), _member(to_text(value), listed, zone)])
    members = (
        (collection,) if collection.items is None or _is_one_row(value, collection) else collection.items
    )
    if not members:
        return FALSE
    if all(member.constant and member.kind is not ValueKind.NULL for member in members):
        return _among(value, members, zone)
    return any_of([compare("equals", value, member, zone) for member in members])


def _is_one_row(value: Value, collection: Value) -> bool:
    """In `(a, b) IN ((1, 2))` the outer brackets only group."""
    return bool(value.items and collection.items and collection.items[0].items is None)


def _among(value: Value, constants: Sequence[Value], zone: ZoneInfo) -> Value:
    """Equality with any of some constants, none of them null."""
    test = _indexed(*aligned([value, *constants], zone))
    if value.blank_is_null and constant("") in constants:
        return any_of([test, is_null(value)])
    texts = [each.text for each in constants if each.text]
    if value.origin and len(texts) == len(constants):
        return replace(test, admits={value.origin: frozenset(texts)})
    return test


def _indexed(value: Value, *members: Value) -> Value:
    """The form of `_among` that indexes serve best."""
    texts = [member.text for member in members if member.text]
    only_texts = len(texts) == len(members)
    test = _or_else(_one_of(instant_as_stored(value), members), FALSE)
    stored = value.stored
    if stored and stored.kind is ValueKind.BOOL and members == (constant(True),):
        return _one_of(stored, members)
    if stored and stored.kind in TEXTUAL and only_texts:
        indexed = _one_of(stored, members)
        return all_of([indexed, test]) if value.stored_is_partial else indexed
    if stored and stored.kind is ValueKind.UUID and only_texts:
        uuids = list(filter(None, map(written_uuid, texts)))
        return _or_else(_one_of(stored, uuids), FALSE) if uuids else FALSE
    return test


def _one_of(value: Value, members: Sequence[Value]) -> Value:
    if len(members) == 1:
        return _test("equals", value, members[0])
    return _test("in", value, call("tuple", *members))


def in_query(value: Value, query: str) -> Value:
    name = "nullIn" if value.nullable else "in"
    return Value(f"{name}({value.sql}, ({query}))", ValueKind.NUMBER, False)
