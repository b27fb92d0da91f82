"""Turns a call of an allowed function into ClickHouse SQL. Most pass through; `REWRITES` has the rest."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from zoneinfo import ZoneInfo

from assay.hogql import comparisons
from assay.hogql.conversions import (
    alike,
    as_condition,
    as_instant,
    as_number,
    as_written_moment,
    cast_or_null,
    null_if_unmatched,
    stored_list,
    to_bool,
    to_date,
    to_float,
    to_int,
    to_text,
    to_time,
    untyped_numbers,
    written_uuid,
)
from assay.hogql.functions import SqlFunction, find_function
from assay.hogql.properties import STRING_ARRAY
from assay.hogql.values import (
    TEXTUAL,
    QueryFault,
    Value,
    ValueKind,
    call,
    comma_separated,
    common_kind,
    constant,
)
from assay.syntax.expressions import INTERVAL_UNITS

Arguments = Sequence[Value]
Rewrite = Callable[[Arguments, ZoneInfo], Value]

_WRITTEN_AS_TEXT = (ValueKind.NUMBER, ValueKind.BOOL, ValueKind.UUID)
"""What a function of text takes by writing it out first."""
_EXTREMES = {
    f"{name}{or_null}": f"{chooser}{or_null}If"
    for name, chooser in {"min": "argMin", "argMin": "argMin", "max": "argMax", "argMax": "argMax"}.items()
    for or_null in ("", "OrNull")
}


def apply(function: SqlFunction, arguments: Arguments, zone: ZoneInfo, parameters: Arguments = ()) -> Value:
    function.check_arity(len(arguments))
    if rewrite := REWRITES.get(function.name):
        return rewrite(arguments, zone)
    if "sized" in function.traits and (items := stored_list(arguments[0])):
        size = call(function.clickhouse, items, kind=ValueKind.NUMBER)
        return _choice([comparisons.is_null(arguments[0]), constant(None), size], zone)
    split = len(arguments) - function.conditions
    values = arguments[:split]
    conditions = arguments[split:]
    arguments = [*(_prepared(function, value, zone) for value in values), *map(as_condition, conditions)]
    if (extreme := _EXTREMES.get(function.name.removesuffix("If"))) and untyped_numbers(values[-1:]):
        return _extreme(extreme, arguments[0], arguments[split - 1], arguments[split:])
    if "textual" in function.traits and arguments[0].kind in _WRITTEN_AS_TEXT:
        arguments[0] = to_text(arguments[0])
    if "zone" in function.traits and len(arguments) == function.fewest:
        arguments.append(constant(zone.key))
    name = f"{function.clickhouse}({comma_separated(parameters)})" if parameters else function.clickhouse
    return _result(name, function.result, arguments, zone)


def _extreme(name: str, value: Value, key: Value, conditions: Arguments) -> Value:
    """The value in the row whose untyped key is lowest or highest. Numbers come before other text."""
    rank = call("tuple", call("ifNull", to_float(key), Value("inf")), key)
    counted = comparisons.all_of([call("isNotNull", key), *conditions])
    return call(name, value, rank, counted, kind=value.kind)


def _prepared(function: SqlFunction, argument: Value, zone: ZoneInfo) -> Value:
    if function.section == "Dates and times":
        argument = as_written_moment(argument, zone)
    if "nulls" in function.traits:
        return null_if_unmatched(argument)
    if "numeric" in function.traits:
        return as_number(argument)
    if "listed" in function.traits:
        return stored_list(argument) or argument
    if "instant" in function.traits:
        return as_instant(argument, zone)
    if "total" in function.traits and argument.nullable and argument.kind in (*TEXTUAL, ValueKind.ANY):
        return _text_or_blank(argument)
    return argument


def _result(name: str, result: str, arguments: Arguments, zone: ZoneInfo) -> Value:
    """`result` names the kind. With `!` after it the call is never null, and with `?` it always may be."""
    word = result.rstrip("!?")
    if word == "common":
        arguments = alike(arguments, zone)
        kind = common_kind(arguments)
    elif word == "first":
        kind = common_kind(arguments[:1])
    else:
        kind = ValueKind(word)
    if result.endswith("!"):
        return call(name, *arguments, kind=kind, nullable=False)
    # Nothing is known about what comes out of an array, a tuple or a map.
    if result.endswith("?") or kind is ValueKind.ANY:
        return call(name, *arguments, kind=kind, nullable=True)
    return call(name, *arguments, kind=kind)


def _text_or_blank(value: Value) -> Value:
    text = to_text(value)
    return call("ifNull", text, constant(""), kind=ValueKind.TEXT, nullable=False) if text.nullable else text


def _concat(parts: Arguments, _: ZoneInfo) -> Value:
    if all(part.kind is ValueKind.ARRAY for part in parts):
        return call("arrayConcat", *parts, kind=ValueKind.ARRAY)
    return call("concat", *map(_text_or_blank, parts), kind=ValueKind.TEXT)


def _choice(arguments: Arguments, zone: ZoneInfo) -> Value:
    """`if` and `multiIf`: conditions and results in turn, then the result for when none holds."""
    if len(arguments) % 2 == 0:
        raise QueryFault("`multiIf` takes pairs of a condition and a result, then one more result")
    results = alike([*arguments[1::2], arguments[-1]], zone)
    pairs = zip(map(as_condition, arguments[:-1:2]), results, strict=False)
    flat = [*(value for pair in pairs for value in pair), results[-1]]
    nullable = any(result.nullable for result in results)
    name = "multiIf" if len(flat) > 3 else "if"
    return call(name, *flat, kind=common_kind(results), nullable=nullable)


def _coalesce(arguments: Arguments, zone: ZoneInfo) -> Value:
    values = alike([*map(null_if_unmatched, arguments[:-1]), arguments[-1]], zone)
    value = call(
        "coalesce", *values, kind=common_kind(values), nullable=all(each.nullable for each in values)
    )
    if stored_list(values[0]) and [other.text for other in values[1:]] == ["[]"]:
        return replace(value, stored=values[0].stored, stored_is_partial=True)
    return value


def _bound(name: str, arguments: Arguments, zone: ZoneInfo) -> Value:
    """`least` and `greatest`, which pass over nulls."""
    value = _result(name, "common", arguments, zone)
    if not (numbers := untyped_numbers(arguments)):
        return value
    return call("coalesce", to_text(call(name, *numbers)), value, kind=value.kind)


def _null_if(arguments: Arguments, zone: ZoneInfo) -> Value:
    value, unwanted = alike(arguments, zone)
    return call("nullIf", value, unwanted, kind=value.kind, nullable=True)


def _json_extract(arguments: Arguments, _: ZoneInfo) -> Value:
    document, *path, type = arguments
    if type.text is None:
        raise QueryFault("The last argument of `JSONExtract` is a type in quotes, such as 'Array(String)'")
    if type.text == STRING_ARRAY and not path and (stored := stored_list(document)):
        return stored
    if type.text.startswith("Array("):
        return call(
            "JSONExtract", _text_or_blank(document), *path, type, kind=ValueKind.ARRAY, nullable=False
        )
    return call(
        "JSONExtract",
        *arguments,
        kind=ValueKind.MAP if type.text.startswith("Map(") else ValueKind.ANY,
        nullable=True,
    )


def _add(name: str, arguments: Arguments, zone: ZoneInfo) -> Value:
    arguments = [as_written_moment(argument, zone) for argument in arguments]
    kinds = {argument.kind for argument in arguments}
    if (
        ValueKind.DURATION in kinds
        or kinds == {ValueKind.JSON, ValueKind.INTERVAL}
        or kinds == {ValueKind.JSON, ValueKind.TIME}
    ):
        arguments = [as_instant(argument, zone) for argument in arguments]
    elif ValueKind.INTERVAL not in kinds:
        arguments = [as_number(argument) for argument in arguments]
    moments = [argument.kind for argument in arguments if argument.kind in (ValueKind.TIME, ValueKind.DATE)]
    if len(moments) == 1 and ValueKind.ANY not in kinds:
        return call(name, *arguments, kind=moments[0])
    numeric = not kinds & {ValueKind.ANY, ValueKind.ARRAY, ValueKind.INTERVAL, ValueKind.DURATION}
    return call(name, *arguments, kind=ValueKind.NUMBER if numeric else ValueKind.ANY)


def _shift(name: str, arguments: Arguments, zone: ZoneInfo) -> Value:
    """`dateAdd(time, interval)`, or `dateAdd('day', 3, time)`."""
    if len(arguments) == 3:
        unit, amount, moment = arguments
        if (word := (unit.text or "").lower().removesuffix("s")) not in INTERVAL_UNITS:
            raise QueryFault(f"The first of three arguments is a unit: {', '.join(INTERVAL_UNITS)}")
        arguments = (moment, apply(find_function(f"toInterval{word}"), [amount], zone))
    return _add(name, arguments, zone)


def _now(arguments: Arguments, zone: ZoneInfo) -> Value:
    return call("now64", constant(6), *(arguments or [constant(zone.key)]), kind=ValueKind.TIME)


def _today(_: Arguments, zone: ZoneInfo) -> Value:
    return to_date(_now((), zone), zone)


def _named_zone(arguments: Arguments, default: ZoneInfo) -> ZoneInfo:
    try:
        return ZoneInfo(arguments[0].text or "") if arguments else default
    except (ValueError, KeyError, OSError):
        raise QueryFault("The last argument is the name of a time zone, such as 'Europe/Paris'") from None


def _to_datetime(arguments: Arguments, zone: ZoneInfo) -> Value:
    return to_time(arguments[0], _named_zone(arguments[1:], zone))


def _to_datetime64(arguments: Arguments, zone: ZoneInfo) -> Value:
    value, digits = (*arguments, constant(6))[:2]
    zone = _named_zone(arguments[2:], zone)
    value = to_time(value, zone) if value.kind in TEXTUAL else value
    return call("toDateTime64", value, digits, constant(zone.key), kind=ValueKind.TIME)


def _from_unix_timestamp(arguments: Arguments, zone: ZoneInfo) -> Value:
    instant = to_time(as_number(arguments[0]), zone)
    if len(arguments) == 1:
        return instant
    return call("formatDateTime", instant, *arguments[1:], kind=ValueKind.TEXT)


def _to_unix_timestamp(arguments: Arguments, zone: ZoneInfo) -> Value:
    value = arguments[0]
    zone = _named_zone(arguments[1:], zone)
    instant = to_time(value, zone) if value.kind in (ValueKind.DATE, *TEXTUAL) else value
    return call("toUnixTimestamp", instant, kind=ValueKind.NUMBER)


def _to_string(arguments: Arguments, _: ZoneInfo) -> Value:
    if len(arguments) > 1:
        return call("toString", *arguments, kind=ValueKind.TEXT)
    text = to_text(arguments[0])
    if text.kind is ValueKind.JSON:
        return Value(text.sql, ValueKind.TEXT)
    return replace(text, blank_is_null=False)


def _to_uuid(value: Value) -> Value:
    return written_uuid(value.text or "") or cast_or_null(value, "UUID", ValueKind.UUID)


def _to_decimal(arguments: Arguments, _: ZoneInfo) -> Value:
    if arguments[1].integer is None:
        raise QueryFault("The second argument of `toDecimal` is a number of digits")
    return cast_or_null(arguments[0], f"Decimal64({arguments[1].integer})", ValueKind.NUMBER)


def _converting(convert: Callable[[Value], Value]) -> Rewrite:
    return lambda arguments, _: convert(arguments[0])


def _or_default(convert: Callable[[Value], Value]) -> Rewrite:
    def rewrite(arguments: Arguments, _: ZoneInfo) -> Value:
        value, default = (*arguments, constant(0))[:2]
        return call("ifNull", convert(value), default, kind=ValueKind.NUMBER, nullable=default.nullable)

    return rewrite


def _neighbour(name: str, arguments: Arguments, _: ZoneInfo) -> Value:
    """On a nullable value, the row past the edge is null and not 0."""
    value, *rest = arguments
    return call(name, call("toNullable", value), *rest, kind=value.kind, nullable=True)


REWRITES: dict[str, Rewrite] = {
    "and": lambda arguments, _: comparisons.all_of(arguments),
    "or": lambda arguments, _: comparisons.any_of(arguments),
    "not": _converting(comparisons.negated),
    "concat": _concat,
    **dict.fromkeys(("if", "multiIf"), _choice),
    **dict.fromkeys(("ifNull", "coalesce"), _coalesce),
    "nullIf": _null_if,
    **{name: partial(_bound, name) for name in ("least", "greatest")},
    "JSONExtract": _json_extract,
    "plus": partial(_add, "plus"),
    "minus": partial(_add, "minus"),
    **dict.fromkeys(("dateAdd", "date_add"), partial(_shift, "plus")),
    **dict.fromkeys(("dateSub", "date_sub"), partial(_shift, "minus")),
    "now": _now,
    "today": _today,
    "yesterday": lambda arguments, zone: call(
        "minus", _today(arguments, zone), constant(1), kind=ValueKind.DATE
    ),
    "toDate": lambda arguments, zone: to_date(arguments[0], zone),
    **dict.fromkeys(("toDateTime", "parseDateTimeBestEffort"), _to_datetime),
    "toDateTime64": _to_datetime64,
    "fromUnixTimestamp": _from_unix_timestamp,
    "toUnixTimestamp": _to_unix_timestamp,
    "toString": _to_string,
    "toBool": _converting(to_bool),
    "toUUID": _converting(_to_uuid),
    "toDecimal": _to_decimal,
    **dict.fromkeys(("toFloat", "toFloat64", "toFloatOrNull", "toFloat64OrNull"), _converting(to_float)),
    **dict.fromkeys(("toInt", "toIntOrNull", "toInt64OrNull"), _converting(to_int)),
    **dict.fromkeys(("toFloatOrZero", "toFloat64OrZero", "toFloatOrDefault"), _or_default(to_float)),
    **dict.fromkeys(("toIntOrZero", "toInt64OrZero", "toIntOrDefault"), _or_default(to_int)),
    "lag": partial(_neighbour, "lag"),
    "lead": partial(_neighbour, "lead"),
}
