"""The operators of property filters. Each row holds an operator's Python form and its HogQL form."""

import operator
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import datetime, tzinfo
from typing import Any

import msgspec

from assay.events.event import as_number
from assay.regex import Regex, escape
from assay.store.clickhouse.driver import literal
from assay.times import now, parse_instant

# Python and ClickHouse each read more spellings of a time than these, but not the same ones.
_ISO_TIME = re.compile(r"^\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[+-]\d\d:?\d\d)?)?$")
_VERSION = Regex(r"^v?(\d{1,9})(?:\.(\d{1,9}))?(?:\.(\d{1,9}))?(?:[-+]|$)")
_COMPARE: dict[str, Callable[[Any, Any], bool]] = {
    "=": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}

Version = list[int]
Bounds = dict[str, Version]
"""By the symbol of the comparison."""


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
    merged: Callable[[list[Any]], list[Any]] = list
    """Turns the operands into fewer that match the same."""


def _as_text(value: object) -> str:
    return value if isinstance(value, str) else msgspec.json.encode(_without_point_zero(value)).decode()


def _without_point_zero(value: object) -> object:
    """ClickHouse writes 5.0 as 5."""
    if isinstance(value, list):
        return list(map(_without_point_zero, value))
    if isinstance(value, dict):
        return {key: _without_point_zero(item) for key, item in value.items()}
    return int(value) if isinstance(value, float) and value.is_integer() and abs(value) < 1e21 else value


def _text(value: object, _zone: tzinfo) -> str:
    if not isinstance(value, str | int | float):
        raise ValueError("Give text, a number or a boolean")
    return _as_text(value)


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


def _comparison(symbol: str, operand: Callable[[Any, tzinfo], Any] = _number_else_text) -> Operator:
    compare = _COMPARE[symbol]

    def matches(value: object, wanted: str | float) -> bool:
        found = _as_text(value) if isinstance(wanted, str) else as_number(value)
        return found is not None and compare(found, wanted)

    def hogql(field: str, wanted: str | float) -> str:
        found = f"toString({field})" if isinstance(wanted, str) else _finite(field)
        return f"{found} {symbol} {literal(wanted)}"

    return Operator(operand, matches, hogql)


def _equality() -> Operator:
    """A list of thousands of ids is tested as one set, and not one by one for every event."""
    single = _comparison("=", _text_or_number)

    def merged(operands: list[Any]) -> list[Any]:
        texts = frozenset(each for each in operands if isinstance(each, str))
        numbers = [each for each in operands if not isinstance(each, str)]
        return [texts, *numbers] if len(texts) > 1 else operands

    def matches(value: object, wanted: Any) -> bool:
        return _as_text(value) in wanted if type(wanted) is frozenset else single.matches(value, wanted)

    def hogql(field: str, wanted: Any) -> str:
        if type(wanted) is frozenset:
            return f"toString({field}) IN ({','.join(map(literal, sorted(wanted)))})"
        return single.hogql(field, wanted)

    return Operator(single.operand, matches, hogql, merged=merged)


def _pattern(build: Callable[[str], str]) -> Operator:
    return Operator(
        lambda value, zone: Regex(build(_text(value, zone)), dot_all=True),
        lambda value, regex: regex.search(_as_text(value).encode()) is not None,
        lambda field, regex: f"toString({field}) =~ {literal(regex.source)}",
    )


def _range(value: object, _zone: tzinfo) -> tuple[float, float]:
    match [as_number(end) for end in value] if isinstance(value, list) else None:
        case [float(low), float(high)] if low <= high:
            return low, high
    raise ValueError("Give two numbers, the lower first, such as [1, 5]")


def _date(symbol: str) -> Operator:
    def operand(value: object, zone: tzinfo) -> tuple[str, tzinfo]:
        parse_instant(_text(value, zone), zone, now())
        return _as_text(value), zone  # `-7d` moves with the clock, so it is read at each use

    def matches(value: object, wanted: tuple[str, tzinfo]) -> bool:
        if not isinstance(value, str) or not _ISO_TIME.match(value):
            return False
        try:
            found = datetime.fromisoformat(value)
        except ValueError:
            return False
        found = found.replace(tzinfo=found.tzinfo or wanted[1])
        return _COMPARE[symbol](found, parse_instant(*wanted, now()))

    def hogql(field: str, wanted: tuple[str, tzinfo]) -> str:
        moment = literal(parse_instant(*wanted, now()).isoformat())
        is_time = f"toString({field}) =~ {literal(_ISO_TIME.pattern)}"
        return f"{is_time} AND toDateTime(toString({field})) {symbol} toDateTime({moment})"

    return Operator(operand, matches, hogql)


def _version_parts(text: str) -> Version:
    """Its one to three numbers, without a suffix such as `-beta`. Empty for text that is no version."""
    match = _VERSION.search(text.encode())
    return [int(part) for part in match.groups() if part] if match else []


def _padded(parts: Version) -> Version:
    return [*parts, 0, 0][:3]


def _keeping(parts: Version, count: int) -> Bounds:
    """This version, and the later ones that have the same first `count` numbers."""
    *first, last = parts[:count]
    return {">=": parts, "<": [*first, last + 1]}


def _compatible(parts: Version) -> Bounds:
    return _keeping(parts, next((count for count, part in enumerate(parts, start=1) if part), 3))


def _semver(bounds: Callable[[Version], Bounds]) -> Operator:
    """`bounds` gets the filter's version. A property that is no version never matches."""

    def operand(value: object, _zone: tzinfo) -> Bounds:
        if not isinstance(value, str) or not (parts := _version_parts(value.rstrip(".*"))):
            raise ValueError('Give a version as text, such as "1.10.2"')
        return {symbol: _padded(bound) for symbol, bound in bounds(parts).items()}

    def matches(value: object, wanted: Bounds) -> bool:
        parts = _version_parts(_as_text(value))
        return bool(parts) and all(
            _COMPARE[symbol](_padded(parts), bound) for symbol, bound in wanted.items()
        )

    def hogql(field: str, wanted: Bounds) -> str:
        text, pattern = f"toString({field})", literal(_VERSION.source)
        found = f"arrayMap(part -> toIntOrZero(part), extractGroups({text}, {pattern}))"
        tests = (f"{found} {symbol} {literal(bound)}" for symbol, bound in wanted.items())
        return " AND ".join([f"{text} =~ {pattern}", *tests])

    return Operator(operand, matches, hogql)


def _negation(positive: Operator) -> Operator:
    return replace(positive, negated=True)


_exact = _equality()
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
    "gt": _comparison(">"),
    "gte": _comparison(">="),
    "min": _comparison(">="),
    "lt": _comparison("<"),
    "lte": _comparison("<="),
    "max": _comparison("<="),
    "between": _between,
    "not_between": _negation(_between),
    "is_set": _is_set,
    "is_not_set": _negation(_is_set),
    "is_date_exact": _date("="),
    "is_date_before": _date("<"),
    "is_date_after": _date(">"),
    "semver_eq": _semver(lambda version: {"=": version}),
    "semver_neq": _semver(lambda version: {"!=": version}),
    "semver_gt": _semver(lambda version: {">": version}),
    "semver_gte": _semver(lambda version: {">=": version}),
    "semver_lt": _semver(lambda version: {"<": version}),
    "semver_lte": _semver(lambda version: {"<=": version}),
    "semver_tilde": _semver(lambda version: _keeping(version, 2)),
    "semver_caret": _semver(_compatible),
    "semver_wildcard": _semver(lambda version: _keeping(version, 3)),
}
