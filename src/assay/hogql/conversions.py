"""Conversions between kinds: those that a query asks for, and those that make two values comparable."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from uuid import UUID
from zoneinfo import ZoneInfo

from assay import times
from assay.hogql.values import TEXTUAL, QueryFault, Value, ValueKind, call, constant

_DAY = re.compile(r"\d{4}-\d\d-\d\d")
_BOOLEANS = {"true": True, "false": False}


def to_text(value: Value) -> Value:
    if value.kind in TEXTUAL:
        return value
    text = call("toString", value, kind=ValueKind.TEXT)
    return replace(text, stored=value, origin=value.origin) if value.kind is ValueKind.UUID else text


def cast_or_null(value: Value, type: str, kind: ValueKind) -> Value:
    return call("accurateCastOrNull", value, constant(type), kind=kind, nullable=True)


def to_float(value: Value) -> Value:
    if value.kind in (ValueKind.NUMBER, ValueKind.BOOL):
        return call("toFloat64", value, kind=ValueKind.NUMBER)
    return cast_or_null(value, "Float64", ValueKind.NUMBER)


def to_int(value: Value) -> Value:
    whole = cast_or_null(value, "Int64", ValueKind.NUMBER)
    if value.kind not in (ValueKind.NUMBER, ValueKind.JSON, ValueKind.ANY):
        return whole
    # A float cannot hold every large integer, so it serves only where there is a fraction to drop.
    truncated = cast_or_null(call("trunc", to_float(value)), "Int64", ValueKind.NUMBER)
    return call("coalesce", whole, truncated, kind=ValueKind.NUMBER)


def to_bool(value: Value) -> Value:
    if value.kind not in TEXTUAL:
        return cast_or_null(value, "Bool", ValueKind.BOOL)
    return Value(
        f"CAST(transform({value.sql}, ['true', 'false'], [1, 0], NULL), 'Nullable(Bool)')", ValueKind.BOOL
    )


def to_date(value: Value, zone: ZoneInfo) -> Value:
    if value.kind in (ValueKind.DATE, ValueKind.TIME):
        return call("toDate", value, kind=ValueKind.DATE)
    return call("toDate", to_time(value, zone), kind=ValueKind.DATE)


def to_time(value: Value, zone: ZoneInfo) -> Value:
    if value.kind in (ValueKind.DATE, ValueKind.TIME, ValueKind.NUMBER):
        return call("toDateTime", value, constant(zone.key), kind=ValueKind.TIME)
    if value.text is not None:
        try:
            return _written_time(value.text, zone)
        except QueryFault:
            pass  # ClickHouse knows more spellings, and gives null for the rest.
    arguments = (to_text(value), constant(6), constant(zone.key))
    return call("parseDateTime64BestEffortOrNull", *arguments, kind=ValueKind.TIME, nullable=True)


def _written_time(text: str, zone: ZoneInfo) -> Value:
    try:
        micros = times.to_micros(times.parse_instant(text, zone, times.now()))
    except ValueError as advice:
        raise QueryFault(str(advice)) from None
    return call("fromUnixTimestamp64Micro", constant(micros), constant(zone.key), kind=ValueKind.TIME)


def in_zone(stored: Value, zone: ZoneInfo) -> Value:
    """A time that is stored in UTC, as the project sees it."""
    if zone.key == "UTC":
        return stored
    shown = call("toTimeZone", stored, constant(zone.key))
    return Value(shown.sql, ValueKind.TIME, stored.nullable, stored=stored)


def null_if_unmatched(value: Value) -> Value:
    """For questions about null. A number is left alone, since 0 is also a usual value."""
    if (
        not value.padded
        or value.nullable
        or value.kind not in (*TEXTUAL, ValueKind.UUID, ValueKind.TIME, ValueKind.DATE)
    ):
        return value
    return call("nullIf", value, call("defaultValueOfArgumentType", value), kind=value.kind, nullable=True)


def stored_list(value: Value) -> Value | None:
    """A categorical result as an array."""
    return value.stored if value.stored and value.stored.kind is ValueKind.ARRAY else None


def as_number(value: Value) -> Value:
    """An untyped property, where a number is needed. True is 1 and false is 0."""
    if value.kind is not ValueKind.JSON:
        return value
    return call("coalesce", to_float(value), to_float(to_bool(value)), kind=ValueKind.NUMBER)


def untyped_numbers(values: Sequence[Value]) -> list[Value]:
    """Untyped properties as the numbers that they may hold, by which they are ordered before their text.

    Empty unless all are such properties, or stand in quotes beside one.
    """
    untyped = [value for value in values if value.kind is ValueKind.JSON]
    quoted = [value for value in values if value.text is not None]
    return list(map(to_float, values)) if untyped and len(untyped + quoted) == len(values) else []


def as_condition(value: Value) -> Value:
    """An untyped property, where true or false is needed."""
    return to_bool(value) if value.kind is ValueKind.JSON else value


def as_written_moment(value: Value, zone: ZoneInfo) -> Value:
    """A date or a time in quotes, which ClickHouse would refuse or read in UTC."""
    if not value.text or not _DAY.match(value.text):
        return value
    return to_date(value, zone) if _DAY.fullmatch(value.text) else to_time(value, zone)


def as_instant(value: Value, zone: ZoneInfo) -> Value:
    """A date or an untyped property, where a time is needed."""
    return to_time(value, zone) if value.kind in (ValueKind.DATE, ValueKind.JSON) else value


def aligned(values: Sequence[Value], zone: ZoneInfo) -> list[Value]:
    """Values that are compared, brought to one kind.

    Text gives way to the other kind. If some text cannot, such as 'n/a' beside a number, all become text.
    """
    kinds = {value.kind for value in values}
    texts = [value for value in values if value.kind in TEXTUAL]
    if (
        ValueKind.DATE in kinds
        and ValueKind.TIME not in kinds
        and all(_DAY.fullmatch(each.text or "") for each in texts)
    ):
        return [to_date(_as_time(value, zone), zone) if value.text else value for value in values]
    if ValueKind.TIME in kinds or ValueKind.DATE in kinds:
        return [_as_time(value, zone) for value in values]
    target = next(
        (kind for kind in (ValueKind.NUMBER, ValueKind.BOOL, ValueKind.UUID) if kind in kinds), None
    )
    if target is None or not texts:
        return list(values)
    converted = [_from_text(value, target) if value.kind in TEXTUAL else value for value in values]
    if all(converted):
        return list(filter(None, converted))
    return _all_as_text(values)


def alike(values: Sequence[Value], zone: ZoneInfo) -> list[Value]:
    """Values that are chosen among, brought to one kind. Computed text stays text, so that none is lost."""
    computed_text = any(value.kind is ValueKind.TEXT and not value.constant for value in values)
    return _all_as_text(values) if computed_text else aligned(values, zone)


def _all_as_text(values: Sequence[Value]) -> list[Value]:
    return [value if value.kind is ValueKind.NULL else to_text(value) for value in values]


def _as_time(value: Value, zone: ZoneInfo) -> Value:
    if value.text is not None:
        return _written_time(value.text, zone)
    return to_time(value, zone) if value.kind in (ValueKind.DATE, *TEXTUAL) else value


def _from_text(value: Value, target: ValueKind) -> Value | None:
    text = value.text
    if target is ValueKind.UUID:
        return written_uuid(text) if text else None
    if text is None:
        if target is ValueKind.BOOL:
            return to_bool(value)
        return as_number(value) if value.kind is ValueKind.JSON else to_float(value)
    if text.lower() in _BOOLEANS:
        return constant(_BOOLEANS[text.lower()])
    try:
        number = int(text) if text.isdecimal() else float(text)
        return constant(number) if math.isfinite(number) else None
    except (ValueError, OverflowError):
        return None


def written_uuid(text: str) -> Value | None:
    try:
        return call("toUUID", constant(str(UUID(text))), kind=ValueKind.UUID)
    except ValueError:
        return None
