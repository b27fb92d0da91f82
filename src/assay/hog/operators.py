"""What operators do. Compiled code handles the commonest types inline, and calls these for the rest."""

import operator
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from assay.events.parts import text_of_parts
from assay.hog import patterns
from assay.hog.errors import Failure, LimitHit
from assay.hog.execution import Execution
from assay.hog.values import CONTAINERS, NUMBERS, TEXT_ADVICE, Date, DateTime, describe, instant_of, text_of

MAX_INTEGER_BITS = 4096

_SEQUENCES = (str, list, tuple)
_CHEAP_SEARCH = 10_000_000


def add(run: Execution, left: Any, right: Any) -> Any:
    if isinstance(left, _SEQUENCES) and type(left) is type(right):
        run.reserve(left.__sizeof__() + right.__sizeof__())
    return bounded(left + right)


def subtract(run: Execution, left: Any, right: Any) -> Any:
    return bounded(left - right)


def multiply(run: Execution, left: Any, right: Any) -> Any:
    for sequence, times in (left, right), (right, left):
        if isinstance(sequence, _SEQUENCES) and isinstance(times, int):
            item_bytes = 8  # a reference
            if isinstance(sequence, str):
                item_bytes = 1 if sequence.isascii() else 4
            run.reserve(max(times, 0) * len(sequence) * item_bytes)
    return bounded(left * right)


def remainder(run: Execution, left: Any, right: Any) -> Any:
    if isinstance(left, str):  # Python would format it.
        raise Failure(f"Cannot use `%` on a string and {describe(right)}")
    return left % right


def bounded(result: Any) -> Any:
    if type(result) is int:
        check_bits(result.bit_length())
    return result


def check_bits(bits: int) -> None:
    if bits > MAX_INTEGER_BITS:
        raise LimitHit("memory", f"An integer has grown past {MAX_INTEGER_BITS:,} bits")


def equal(run: Execution, left: Any, right: Any) -> bool:
    if left is None or right is None:
        return left is right
    if type(left) is not type(right) or type(left) is DateTime:
        left, right = _converted(left, right), _converted(right, left)
    return same(run, left, right)


def same(run: Execution, left: Any, right: Any) -> bool:
    """Equality that converts nothing."""
    if isinstance(left, CONTAINERS) and isinstance(right, CONTAINERS) and len(left) == len(right):
        run.weigh(left)
    return bool(left == right)


def _ordering(holds: Callable[[Any, Any], bool]) -> Callable[[Execution, Any, Any], bool]:
    def compare(run: Execution, left: Any, right: Any) -> bool:
        if type(left) in NUMBERS and type(right) in NUMBERS:
            return holds(left, right)
        if left is None or right is None:
            return False
        if isinstance(left, CONTAINERS) and isinstance(right, CONTAINERS):
            run.weigh(left)
        return holds(_converted(left, right), _converted(right, left))

    return compare


less = _ordering(operator.lt)
less_or_equal = _ordering(operator.le)
greater = _ordering(operator.gt)
greater_or_equal = _ordering(operator.ge)


def between(run: Execution, value: Any, low: Any, high: Any) -> bool:
    return greater_or_equal(run, value, low) and less_or_equal(run, value, high)


def not_between(run: Execution, value: Any, low: Any, high: Any) -> bool:
    return low is not None and high is not None and (less(run, value, low) or greater(run, value, high))


def _converted(value: Any, other: Any) -> Any:
    """`value` in the form in which it can be compared with `other`, if it has one."""
    if isinstance(value, (Date, DateTime)):
        return _seconds(value)
    if isinstance(other, str):
        return parts_as_text(value)
    if isinstance(value, str):
        if isinstance(other, bool):
            return value != "" and value.lower() != "false"
        with suppress(ValueError, Failure):
            if isinstance(other, (Date, DateTime)):
                return _seconds(value)
            if isinstance(other, NUMBERS):
                return float(value)
    return value


def _seconds(value: object) -> float | None:
    instant = instant_of(value)
    return instant.timestamp() if instant else None


def parts_as_text(value: Any) -> Any:
    """The text of a list of content parts. Any other value is returned as it is."""
    may_be_parts = type(value) is list and value and (type(value[0]) is dict or type(value[-1]) is dict)
    text = text_of_parts(value) if may_be_parts else None
    return value if text is None else text


def is_in(run: Execution, item: Any, collection: Any) -> bool:
    if isinstance(item, str) and isinstance(text := parts_as_text(collection), str):
        return item in text
    if isinstance(collection, (list, tuple)):
        return position_in(run, collection, item) > 0
    if isinstance(item, list) and isinstance(text := parts_as_text(item), str):
        return is_in(run, text, collection)
    if isinstance(collection, dict):
        return not isinstance(item, CONTAINERS) and item in collection
    raise Failure(f"Cannot look for {describe(item)} in {describe(collection)}")


def contains(run: Execution, collection: Any, item: Any) -> bool:
    return collection is not None and item is not None and is_in(run, item, collection)


def position_in(run: Execution, items: Sequence[Any], item: Any) -> int:
    """Where `item` first stands, counting from 1, or 0. Content parts are also looked for as their text."""
    place = exact_position(run, items, item)
    if not place and type(item) is list and isinstance(text := parts_as_text(item), str):
        return exact_position(run, items, text)
    return place


def exact_position(run: Execution, items: Sequence[Any], item: Any) -> int:
    size = len(item) if type(item) is str else run.weigh(item)
    if size * len(items) < _CHEAP_SEARCH:
        return items.index(item) + 1 if item in items else 0
    return next((place for place, other in enumerate(items, 1) if run.timed(other == item)), 0)


def like(run: Execution, value: Any, wanted: Any, ignore_case: bool = False) -> bool:
    if type(value) is not str or type(wanted) is not str:
        if value is None or wanted is None:
            return False
        value = matchable(value)
        wanted = matchable(wanted)
    return patterns.like_test(wanted, ignore_case)(run, value)


def matches(run: Execution, value: Any, regex: Any, ignore_case: bool, expected: bool) -> bool:
    """Both `=~` and `!~` are false when there is no text or no pattern."""
    if type(value) is not str or type(regex) is not str:
        if value is None or regex is None:
            return False
        value = matchable(value)
        regex = matchable(regex)
    return value != "" != regex and patterns.pattern(regex, ignore_case).found_in(run, value) is expected


def matchable(value: Any) -> str:
    text = str(value) if type(value) in (int, float) else text_of(value)
    if text is None:
        raise Failure(f"Cannot match a pattern against {describe(value)}", TEXT_ADVICE)
    return text
