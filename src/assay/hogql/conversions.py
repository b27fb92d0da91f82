"""Conversions between kinds: those that a query asks for, and those that make two values comparable."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from uuid import UUID
from zoneinfo import ZoneInfo

from assay import times
from assay.hogql.values import TEXTUAL, Kind, Problem, Value, call, constant

_DAY = re.compile(r"\d{4}-\d\d-\d\d")
_BOOLEANS = {"true": True, "false": False}


def to_text(value: Value) -> Value:
    if value.kind in TEXTUAL:
        return value
    text = call("toString", value, kind=Kind.TEXT)
    return replace(text, stored=value, origin=value.origin) if value.kind is Kind.UUID else text


def cast_or_null(value: Value, type: str, kind: Kind) -> Value:
    return call("accurateCastOrNull", value, constant(type), kind=kind, nullable=True)


def to_float(value: Value) -> Value:
    if value.kind in (Kind.NUMBER, Kind.BOOL):
        return call("toFloat64", value, kind=Kind.NUMBER)
    return cast_or_null(value, "Float64", Kind.NUMBER)


def to_int(value: Value) -> Value:
    whole = cast_or_null(value, "Int64", Kind.NUMBER)
    if value.kind not in (Kind.NUMBER, Kind.JSON, Kind.ANY):
        return whole
    # A float cannot hold every large integer, so it serves only where there is a fraction to drop.
    truncated = cast_or_null(call("trunc", to_float(value)), "Int64", Kind.NUMBER)
    return call("coalesce", whole, truncated, kind=Kind.NUMBER)


def to_bool(value: Value) -> Value:
    if value.kind not in TEXTUAL:
        return cast_or_null(value, "Bool", Kind.BOOL)
    return Value(
        f"CAST(transform({value.sql}, ['true', 'false'], [1, 0], NULL), 'Nullable(Bool)')", Kind.BOOL
    )


def to_date(value: Value, zone: ZoneInfo) -> Value:
    if value.kind in (Kind.DATE, Kind.TIME):
        return call("toDate", value, kind=Kind.DATE)
    return call("toDate", to_time(value, zone), kind=Kind.DATE)


def to_time(value: Value, zone: ZoneInfo) -> Value:
    if value.kind in (Kind.DATE, Kind.TIME, Kind.NUMBER):
        return call("toDateTime", value, constant(zone.key), kind=Kind.TIME)
    if value.text is not None:
        try:
            return _written_time(value.text, zone)
        except Problem:
            pass  # ClickHouse knows more spellings, and gives null for the rest.
    arguments = (to_text(value), constant(6), constant(zone.key))
    return call("parseDateTime64BestEffortOrNull", *arguments, kind=Kind.TIME, nullable=True)


def _written_time(text: str, zone: ZoneInfo) -> Value:
    try:
        micros = times.to_micros(times.parse_instant(text, zone, times.now()))
    except ValueError as advice:
        raise Problem(str(advice)) from None
    return call("fromUnixTimestamp64Micro", constant(micros), constant(zone.key), kind=Kind.TIME)


def in_zone(stored: Value, zone: ZoneInfo) -> Value:
    """A time that is stored in UTC, as the project sees it."""
    if zone.key == "UTC":
        return stored
    shown = call("toTimeZone", stored, constant(zone.key))
    return Value(shown.sql, Kind.TIME, stored.nullable, stored=stored)


def null_if_unmatched(value: Value) -> Value:
    """For questions about null. A number is left alone, since 0 is also a usual value."""
    if not value.padded or value.nullable or value.kind not in (*TEXTUAL, Kind.UUID, Kind.TIME, Kind.DATE):
        return value
    return call("nullIf", value, call("defaultValueOfArgumentType", value), kind=value.kind, nullable=True)


def stored_list(value: Value) -> Value | None:
    """A categorical result as an array."""
    return value.stored if value.stored and value.stored.kind is Kind.ARRAY else None


def as_number(value: Value) -> Value:
    """An untyped property, where a number is needed. True is 1 and false is 0."""
    if value.kind is not Kind.JSON:
        return value
    return call("coalesce", to_float(value), to_float(to_bool(value)), kind=Kind.NUMBER)


def untyped_numbers(values: Sequence[Value]) -> list[Value]:
    """Untyped properties as the numbers that they may hold, by which they are ordered before their text.

    Empty unless all are such properties, or stand in quotes beside one.
    """
    untyped = [value for value in values if value.kind is Kind.JSON]
    quoted = [value for value in values if value.text is not None]
    return list(map(to_float, values)) if untyped and len(untyped + quoted) == len(values) else []


def as_condition(value: Value) -> Value:
    """An untyped property, where true or false is needed."""
    return to_bool(value) if value.kind is Kind.JSON else value


def as_written_moment(value: Value, zone: ZoneInfo) -> Value:
    """A date or a time in quotes, which ClickHouse would refuse or read in UTC."""
    if not value.text or not _DAY.match(value.text):
        return value
    return to_date(value, zone) if _DAY.fullmatch(value.text) else to_time(value, zone)


def as_instant(value: Value, zone: ZoneInfo) -> Value:
    """A date or an untyped property, where a time is needed."""
    return to_time(value, zone) if value.kind in (Kind.DATE, Kind.JSON) else value


def aligned(values: Sequence[Value], zone: ZoneInfo) -> list[Value]:
    """Values that are compared, brought to one kind.

    Text gives way to the other kind. If some text cannot, such as 'n/a' beside a number, all become text.
    """
    kinds = {value.kind for value in values}
    texts = [value for value in values if value.kind in TEXTUAL]
    if (
        Kind.DATE in kinds
        and Kind.TIME not in kinds
        and all(_DAY.fullmatch(each.text or "") for each in texts)
    ):
        return [to_date(_as_time(value, zone), zone) if value.text else value for value in values]
    if Kind.TIME in kinds or Kind.DATE in kinds:
        return [_as_time(value, zone) for value in values]
    target = next((kind for kind in (Kind.NUMBER, Kind.BOOL, Kind.UUID) if kind in kinds), None)
    if target is None or not texts:
        return list(values)
    converted = [_from_text(value, target) if value.kind in TEXTUAL else value for value in values]
    if all(converted):
        return list(filter(None, converted))
    return _all_as_text(values)


def alike(values: Sequence[Value], zone: ZoneInfo) -> list[Value]:
    """Values that are chosen among, brought to one kind. Computed text stays text, so that none is lost."""
    computed_text = any(value.kind is Kind.TEXT and not value.constant for value in values)
    return _all_as_text(values) if computed_text else aligned(values, zone)


def _all_as_text(values: Sequence[Value]) -> list[Value]:
    return [value if value.kind is Kind.NULL else to_text(value) for value in values]


def _as_time(value: Value, zone: ZoneInfo) -> Value:
    if value.text is not None:
        return _written_time(value.text, zone)
    return to_time(value, zone) if value.kind in (Kind.DATE, *TEXTUAL) else value


def _from_text(value: Value, target: Kind) -> Value | None:
    text = value.text
    if target is Kind.UUID:
        return written_uuid(text) if text else None
    if text is None:
        if target is Kind.BOOL:
            return to_bool(value)
        return as_number(value) if value.kind is Kind.JSON else to_float(value)
    if text.lower() in _BOOLEANS:
        return constant(_BOOLEANS[text.lower()])
    try:
        number = int(text) if text.isdecimal() else float(text)
        return constant(number) if math.isfinite(number) else None
    except (ValueError, OverflowError):
        return None


def written_uuid(text: str) -> Value | None:
    try:
        return call("toUUID", constant(str(UUID(text))), kind=Kind.UUID)
    except ValueError:
        return None
