"""Built-ins for numbers."""

import math
from decimal import Decimal
from typing import Any

from assay.hog import operators
from assay.hog.errors import Failure
from assay.hog.execution import Execution
from assay.hog.library.registry import builtin

_MAX_DIGITS = 300


@builtin("round")
def round_to(number: float, digits: int | None = None) -> float:
    """The nearest integer, or the nearest number with that many decimals. A tie goes to the even one."""
    return round(number, _clamped(digits)) if digits else round(number)


@builtin("floor")
def floor(number: float, digits: int | None = None) -> float:
    """Rounded down, to an integer or to that many decimals."""
    if not digits:
        return math.floor(number)
    if not isinstance(number, float):
        step: int = 10 ** max(-_clamped(digits), 0)
        return number // step * step
    # In binary, 0.29 * 100 is just under 29.
    scaled = math.floor(Decimal(repr(number)).scaleb(_clamped(digits)))
    return float(Decimal(scaled).scaleb(-_clamped(digits)))


@builtin("ceil")
def ceil(number: float, digits: int | None = None) -> float:
    """Rounded up, to an integer or to that many decimals."""
    return 0 - floor(-number, digits)


def _clamped(digits: int) -> int:
    return max(-_MAX_DIGITS, min(digits, _MAX_DIGITS))


@builtin("abs")
def absolute(number: float) -> float:
    """Without its sign."""
    return abs(number)


@builtin("sqrt")
def square_root(number: float) -> float:
    """The square root."""
    if number < 0:
        raise Failure("A negative number has no square root")
    return math.sqrt(number)


@builtin("pow")
def power(base: float, exponent: float) -> float:
    """`base` to the power of `exponent`."""
    if isinstance(base, int) and isinstance(exponent, int) and exponent >= 0:
        operators.check_bits((base.bit_length() - 1) * exponent)
        result: int = operators.bounded(base**exponent)
        return result
    return math.pow(base, exponent)


@builtin("min2")
def smaller(run: Execution, first: Any, second: Any) -> Any:
    """The smaller of two values."""
    run.weigh(first)
    return min(first, second)


@builtin("max2")
def larger(run: Execution, first: Any, second: Any) -> Any:
    """The larger of two values."""
    run.weigh(first)
    return max(first, second)


@builtin("randomFloat")
def random_float(run: Execution) -> float:
    """From 0 to just under 1. In an evaluation, the same target always draws the same numbers."""
    return run.random.random()


builtin("plus", doc="`left + right`.")(operators.add)
builtin("minus", doc="`left - right`.")(operators.subtract)
