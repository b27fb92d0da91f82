"""Built-ins for types, null, logic, errors and output."""

from collections.abc import Callable
from typing import Any

from assay.hog import operators
from assay.hog.errors import Failure
from assay.hog.execution import Execution
from assay.hog.library.registry import builtin
from assay.hog.printing import joined, printed, to_string
from assay.hog.values import Date, DateTime, Error, instant_of, type_name

_SECONDS_PER_DAY = 86_400


@builtin("print")
def print_line(run: Execution, *values: Any) -> None:
    """Prints a line, with spaces between the values. In an evaluation the lines become the reasoning."""
    if len(values) == 1:
        run.print(printed(run, values[0]))
    else:
        run.print(joined(run, (printed(run, value) for value in values), " "))


@builtin("typeof")
def typeof(value: Any) -> str:
    """`null`, `boolean`, `integer`, `float`, `string`, `array`, `tuple`, `object`, `function`, `date`,
    `datetime` or `error`."""
    return type_name(value)


@builtin("toString")
def as_string(run: Execution, value: Any, _zone: Any = None) -> str:
    """As `print` shows it, but a date or a time is ISO text."""
    return to_string(run, value)


builtin("toUUID", doc="The same as `toString`.")(to_string)


@builtin("toInt")
def to_int(value: Any) -> int | None:
    """An integer, cut towards zero, or null. A date gives days since 1970 and a datetime seconds."""
    try:
        return int(_numeric(value))
    except (TypeError, ValueError, OverflowError):
        return None


@builtin("toFloat")
def to_float(value: Any) -> float | None:
    """A float, or null. Dates are as for `toInt`."""
    try:
        return float(_numeric(value))
    except (TypeError, ValueError, OverflowError):
        return None


def _numeric(value: Any) -> Any:
    if isinstance(value, (Date, DateTime)) and (instant := instant_of(value)):
        return instant.timestamp() / (_SECONDS_PER_DAY if isinstance(value, Date) else 1)
    return operators.parts_as_text(value)


@builtin("isNull")
def is_null(value: Any) -> bool:
    """`value is null`."""
    return value is None


@builtin("isNotNull")
def is_not_null(value: Any) -> bool:
    """`value is not null`."""
    return value is not None


@builtin("ifNull")
def if_null(value: Any, fallback: Any) -> Any:
    """`value ?? fallback`."""
    return coalesce(value, fallback)


@builtin("coalesce")
def coalesce(value: Any, *more: Any) -> Any:
    """The first value that is not null."""
    return next((each for each in (value, *more) if each is not None), None)


@builtin("nullIf")
def null_if(run: Execution, value: Any, unwanted: Any) -> Any:
    """Null if the two are equal; otherwise `value`."""
    return None if operators.equal(run, value, unwanted) else value


@builtin("assumeNotNull")
def assume_not_null(value: Any) -> Any:
    """The value. Fails on null."""
    if value is None:
        raise Failure("`assumeNotNull` was given null")
    return value


@builtin("equals")
def equals(run: Execution, left: Any, right: Any) -> bool:
    """As `==`, but it converts nothing: `equals(1, '1')` is false."""
    return operators.same(run, left, right)


@builtin("notEquals")
def not_equals(run: Execution, left: Any, right: Any) -> bool:
    """The opposite of `equals`."""
    return not operators.same(run, left, right)


builtin("less", doc="`left < right`.")(operators.less)
builtin("lessOrEquals", doc="`left <= right`.")(operators.less_or_equal)
builtin("greater", doc="`left > right`.")(operators.greater)
builtin("greaterOrEquals", doc="`left >= right`.")(operators.greater_or_equal)


@builtin("not")
def negation(value: Any) -> bool:
    """`not value`."""
    return not value


@builtin("and")
def conjunction(value: Any, *more: Any) -> bool:
    """Whether all are true. It stops at the first that is not."""
    return all((value, *more))


@builtin("or")
def disjunction(value: Any, *more: Any) -> bool:
    """Whether any is true. It stops at the first that is."""
    return any((value, *more))


@builtin("if")
def choose(condition: Any, then: Any, otherwise: Any = None) -> Any:
    """`condition ? then : otherwise`."""
    return then if condition else otherwise


@builtin("multiIf")
def choose_among(condition: Any, then: Any, *more: Any) -> Any:
    """The value after the first true condition; otherwise the unpaired last argument, or null."""
    if condition:
        return then
    return choose_among(*more) if len(more) > 1 else next(iter(more), None)


def _constructor(kind: str) -> Callable[..., Error]:
    def construct(message: Any = None, payload: Any = None) -> Error:
        """An error to `throw`, with `.type`, `.message` and `.payload`."""
        return Error(kind, message, payload)

    return construct


for _kind in "Error", "RetryError", "NotImplementedError":
    builtin(_kind)(_constructor(_kind))


@builtin("HogError")
def custom_error(type: str | None, message: Any = None, payload: Any = None) -> Error:
    """An error of your own type, for `catch (e: Type)`."""
    return Error(type or "Error", message, payload)
