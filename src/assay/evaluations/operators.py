"""The operators of property filters. Each row holds an operator's Python form and its HogQL form."""

import operator
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime, tzinfo
from typing import Any

import msgspec

from assay.regex import Regex, escape
from assay.store.clickhouse import literal
from assay.times import now, parse_instant

# Python and ClickHouse each read more spellings than these, but not the same ones.
_NUMBER = re.compile(r"[+-]?(?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:[eE][+-]?[0-9]++)?")
_ISO_TIME = re.compile(r"^\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[+-]\d\d:?\d\d)?)?$")


@dataclass(frozen=True)
class Operator:
    operand: Callable[[Any, tzinfo], Any]
    """Checks one of the filter's values and prepares it, or raises ValueError."""
    matches: Callable[[Any, Any], bool]
    """Takes a property that is set, and an operand."""
    hogql: Callable[[str, Any], str]
    """Takes the field and an operand."""
    negated: bool = False
    """The filter matches where no value does, and so also where the property is missing."""
    takes_list: bool = True
    """A list stands for several values, rather than for one operand."""


def as_text(value: object) -> str:
    return value if isinstance(value, str) else msgspec.json.encode(_without_point_zero(value)).decode()


def _without_point_zero(value: object) -> object:
    """ClickHouse writes 5.0 as 5."""
    if isinstance(value, list):
        return list(map(_without_point_zero, value))
    if isinstance(value, dict):
        return {key: _without_point_zero(item) for key, item in value.items()}
    return int(value) if isinstance(value, float) and value.is_integer() and abs(value) < 1e21 else value


def as_number(value: object) -> float | None:
    if isinstance(value, str) and not _NUMBER.fullmatch(value):
        return None
    if isinstance(value, int | float | str) and not isinstance(value, bool):
        with suppress(ValueError, OverflowError):
            number = float(value)
            return number if number - number == 0 else None
    return None


def _text(value: object, _zone: tzinfo) -> str:
    if not isinstance(value, str | int | float):
        raise ValueError("Give text, a number or a boolean")
    return as_text(value)


def _text_or_number(value: object, zone: tzinfo) -> str | float:
    """A number stays one, so that 5 finds "5.0". Text stays text, so that "007" does not find 7."""
    number = None if isinstance(value, str) else as_number(value)
    return _text(value, zone) if number is None else number


def _number_else_text(value: object, zone: tzinfo) -> str | float:
    number = as_number(value)
    return _text(value, zone) if number is None else number


def _finite(field: str) -> str:
    """`as_number` in HogQL."""
    return f"ifNotFinite(toFloat(toString({field})), NULL)"


def _comparison(
    symbol: str,
    compare: Callable[[Any, Any], bool],
    operand: Callable[[Any, tzinfo], Any] = _number_else_text,
) -> Operator:
    def matches(value: object, wanted: str | float) -> bool:
        found = as_text(value) if isinstance(wanted, str) else as_number(value)
        return found is not None and compare(found, wanted)

    def hogql(field: str, wanted: str | float) -> str:
        found = f"toString({field})" if isinstance(wanted, str) else _finite(field)
        return f"{found} {symbol} {literal(wanted)}"

    return Operator(operand, matches, hogql)


def _pattern(build: Callable[[str], str]) -> Operator:
    return Operator(
        lambda value, zone: Regex(build(_text(value, zone)), dot_all=True),
        lambda value, regex: regex.search(as_text(value).encode()) is not None,
        lambda field, regex: f"toString({field}) =~ {literal(regex.source)}",
    )


def _range(value: object, _zone: tzinfo) -> tuple[float, float]:
    match [as_number(end) for end in value] if isinstance(value, list) else None:
        case [float(low), float(high)] if low <= high:
            return low, high
    raise ValueError("Give two numbers, the lower first, such as [1, 5]")


def _date(symbol: str, compare: Callable[[datetime, datetime], bool]) -> Operator:
    def operand(value: object, zone: tzinfo) -> tuple[str, tzinfo]:
        parse_instant(_text(value, zone), zone, now())
        return as_text(value), zone  # `-7d` moves with the clock, so it is read at each use

    def matches(value: object, wanted: tuple[str, tzinfo]) -> bool:
        if not isinstance(value, str) or not _ISO_TIME.match(value):
            return False
        try:
            found = datetime.fromisoformat(value)
        except ValueError:
            return False
        return compare(found.replace(tzinfo=found.tzinfo or wanted[1]), parse_instant(*wanted, now()))

    def hogql(field: str, wanted: tuple[str, tzinfo]) -> str:
        moment = literal(parse_instant(*wanted, now()).isoformat())
        is_time = f"toString({field}) =~ {literal(_ISO_TIME.pattern)}"
        return f"{is_time} AND toDateTime(toString({field})) {symbol} toDateTime({moment})"

    return Operator(operand, matches, hogql)


def _negation(positive: Operator) -> Operator:
    return replace(positive, negated=True)


_exact = _comparison("=", operator.eq, _text_or_number)
_contains = _pattern(lambda text: f"(?i){escape(text)}")
_starts_with = _pattern(lambda text: f"(?i)^{escape(text)}")
_ends_with = _pattern(lambda text: f"(?i){escape(text)}$")
_regex = _pattern(str)
_between = Operator(
    _range,
    lambda value, ends: (number := as_number(value)) is not None and ends[0] <= number <= ends[1],
    lambda field, ends: f"{_finite(field)} BETWEEN {literal(ends[0])} AND {literal(ends[1])}",
    takes_list=False,
)
_is_set = Operator(
    lambda _value, _zone: None,
    lambda _value, _: True,
    lambda field, _: f"{field} IS NOT NULL",
    takes_list=False,
)

OPERATORS: dict[str, Operator] = {
    "exact": _exact,
    "in": _exact,
    "is_not": _negation(_exact),
    "not_in": _negation(_exact),
    "icontains": _contains,
    "not_icontains": _negation(_contains),
    "starts_with": _starts_with,
    "not_starts_with": _negation(_starts_with),
    "ends_with": _ends_with,
    "not_ends_with": _negation(_ends_with),
    "regex": _regex,
    "not_regex": _negation(_regex),
    "gt": _comparison(">", operator.gt),
    "gte": _comparison(">=", operator.ge),
    "min": _comparison(">=", operator.ge),
    "lt": _comparison("<", operator.lt),
    "lte": _comparison("<=", operator.le),
    "max": _comparison("<=", operator.le),
    "between": _between,
    "not_between": _negation(_between),
    "is_set": _is_set,
    "is_not_set": _negation(_is_set),
    "is_date_exact": _date("=", operator.eq),
    "is_date_before": _date("<", operator.lt),
    "is_date_after": _date(">", operator.gt),
}
