"""Built-ins for arrays and objects. None changes its argument."""

from types import FunctionType
from typing import Any

from assay.hog import access, operators
from assay.hog.errors import Failure
from assay.hog.execution import Execution
from assay.hog.library.registry import builtin
from assay.hog.printing import joined
from assay.hog.values import CONTAINERS

_BYTES_PER_INTEGER = 40


@builtin("keys")
def keys(run: Execution, collection: Any) -> list[Any]:
    """An object's keys, or an array's indexes counted from 0."""
    if isinstance(collection, (list, tuple)):
        run.reserve(len(collection) * _BYTES_PER_INTEGER)
    return access.keys(collection)


@builtin("values")
def values(collection: Any) -> list[Any]:
    """An object's values, or an array's elements."""
    return access.values(collection)


@builtin("tuple")
def make_tuple(*values: Any) -> tuple[Any, ...]:
    """A tuple of the values."""
    return values


@builtin("range")
def make_range(run: Execution, start: int, end: int | None = None) -> list[int]:
    """The integers from `start` to just before `end`. `range(n)` is `range(0, n)`."""
    if end is None:
        start, end = 0, start
    run.reserve(max(end - start, 0) * (8 + end.__sizeof__()))
    return list(range(start, end))


@builtin("has")
def has(run: Execution, array: list[Any], item: Any) -> bool:
    """Whether the array holds the item."""
    return operators.position_in(run, array, item) > 0


@builtin("in")
def is_in(run: Execution, item: Any, array: list[Any]) -> bool:
    """`has(array, item)`."""
    return has(run, array, item)


@builtin("indexOf")
def index_of(run: Execution, array: list[Any], item: Any) -> int:
    """Where the item first stands, counting from 1, or 0."""
    return operators.position_in(run, array, item)


@builtin("arrayPushBack")
def push_back(array: list[Any], item: Any) -> list[Any]:
    """With the item added at the end."""
    return [*array, item]


@builtin("arrayPushFront")
def push_front(array: list[Any], item: Any) -> list[Any]:
    """With the item added at the start."""
    return [item, *array]


@builtin("arrayPopBack")
def pop_back(array: list[Any]) -> list[Any]:
    """Without the last element."""
    return array[:-1]


@builtin("arrayPopFront")
def pop_front(array: list[Any]) -> list[Any]:
    """Without the first element."""
    return array[1:]


@builtin("arraySlice")
def array_slice(array: list[Any], start: int, length: int | None = None) -> list[Any]:
    """From `start`, which counts from 1. A negative `start` or `length` counts from the end."""
    if start == 0:
        raise Failure(*access.STARTS_AT_ONE)
    return array[start - 1 if start > 0 else start :][:length]


@builtin("arraySort")
def sort(run: Execution, array: Any, _order: Any = None) -> list[Any]:
    """In rising order. `arraySort(function, array)` sorts by the function's results."""
    return _sorted(run, array, _order, falling=False)


@builtin("arrayReverseSort")
def reverse_sort(run: Execution, array: Any, _order: Any = None) -> list[Any]:
    """As `arraySort`, in falling order."""
    return _sorted(run, array, _order, falling=True)


def _sorted(run: Execution, first: Any, second: Any, falling: bool) -> list[Any]:
    if isinstance(second, FunctionType):
        raise Failure("The function to sort by goes first", "Write `arraySort(x -> x.score, items)`.")
    if not isinstance(first, FunctionType):
        run.weigh(first)
        return sorted(first, reverse=falling) if isinstance(first, (list, tuple)) else []
    items = run.keep(access.values(second))
    ranks = array_map(run, first, items)
    run.reserve(run.weigh(ranks))
    return [items[place] for place in sorted(range(len(items)), key=ranks.__getitem__, reverse=falling)]


@builtin("arrayReverse")
def reverse(array: list[Any]) -> list[Any]:
    """Backwards."""
    return array[::-1]


@builtin("arrayDistinct")
def distinct(run: Execution, array: list[Any]) -> list[Any]:
    """Without repeats, in the order of first appearance."""
    scalars: set[Any] = set()
    result: list[Any] = []
    for item in array:
        run.tick()
        if isinstance(item, CONTAINERS):
            if not operators.exact_position(run, result, item):
                result.append(item)
        elif item not in scalars:
            scalars.add(item)
            result.append(item)
    return result


@builtin("arraySum")
def array_sum(array: list[Any]) -> float:
    """The sum of the numbers. Nulls are left out."""
    total: float = operators.bounded(sum(item for item in array if item is not None))
    return total


@builtin("arrayStringConcat")
def string_concat(run: Execution, array: list[Any], separator: str = "") -> str:
    """The elements joined as text. Null is `''`."""
    return joined(run, array, separator)


@builtin("arrayMap")
def array_map(run: Execution, function: FunctionType, array: Any) -> list[Any]:
    """The function's result for each element."""
    items = run.keep(access.values(array))
    for place, item in enumerate(items):  # In a variable, the results so far can be measured.
        items[place] = function(item)
    return items


@builtin("arrayFilter")
def array_filter(run: Execution, function: FunctionType, array: Any) -> list[Any]:
    """The elements for which the function is true."""
    items = run.keep(access.values(array))
    return [item for item in items if function(item)]


@builtin("arrayExists")
def array_exists(run: Execution, function: FunctionType, array: Any) -> bool:
    """Whether the function is true for any element."""
    items = run.keep(access.values(array))
    return any(function(item) for item in items)


@builtin("arrayAll")
def array_all(run: Execution, function: FunctionType, array: Any) -> bool:
    """Whether the function is true for every element."""
    items = run.keep(access.values(array))
    return all(function(item) for item in items)


@builtin("arrayCount")
def array_count(run: Execution, function: FunctionType, array: Any) -> int:
    """For how many elements the function is true."""
    return len(array_filter(run, function, array))


@builtin("arrayReduce")
def array_reduce(run: Execution, function: FunctionType, array: Any, initial: Any) -> Any:
    """Folds from the left: `arrayReduce((total, x) -> total + x, [1, 2], 0)` is 3."""
    items = run.keep(access.values(array))
    for item in items:
        initial = function(initial, item)
    return initial
