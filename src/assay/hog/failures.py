"""From an exception in compiled code to what `catch` receives, or to an error that points at the source."""

import re
import traceback
from collections.abc import Collection
from typing import NoReturn

from assay.hog.errors import Failure, HogError, HogLimitError, HogRuntimeError, Limit, LimitHit
from assay.hog.execution import PROGRAM_FILE, Execution
from assay.hog.printing import printed
from assay.hog.values import TYPE_NAMES, Error, describe, with_article
from assay.syntax.errors import did_you_mean


class Thrown(Failure):
    def __init__(self, error: Error, text: str) -> None:
        super().__init__(f"Uncaught {error['type'][:100]}: {text[:1000]}")
        self.error = error


CATCHABLE = (Failure, TypeError, ValueError, ArithmeticError)
"""Operators on the wrong types fail as they do in Python, which costs nothing while they succeed."""

_PYTHON_TYPES = {cls.__name__: name for cls, name in TYPE_NAMES.items()} | {"Interval": "interval"}
_REWORDINGS = {
    r"unsupported operand type\(s\) for (\S+): '(\w+)' and '(\w+)'": "Cannot use `{0}` on {1} and {2}",
    r'can only concatenate (\w+) \(not "(\w+)"\)': "Cannot use `+` on {0} and {1}",
    r"can't multiply sequence by non-int of type '(\w+)'": "Cannot repeat a string or an array by {0}",
    r"'\S+' not supported between instances of '(\w+)' and '(\w+)'": "Cannot order {0} against {1}",
    r"'(\w+)' object is not callable": "Cannot call {0}",
    r".* takes .*?(\d+) positional arguments? but (\d+) ": "Too many arguments: {1} for a function of {0}",
    r".*(?:by zero|float modulo)": "Division by zero",
    r".*(?:out of range|too large|math range|cannot fit)": "The number is too large",
}
_ADVICE = {
    "null": "Give a value that may be missing a default, as in `(x ?? 0)`.",
    "an interval": "Use `dateAdd('day', 1, d)`.",
    "a string": "Join text with `||`, and read a number from it with `toFloat(x)`.",
}
_HABITS = {
    **dict.fromkeys(("break", "continue"), "Hog has no `break` or `continue`; use `return` or a condition."),
    **dict.fromkeys(("None", "undefined", "nil"), "Write `null`."),
    **dict.fromkeys(("var", "const"), "Declare a variable with `let x := ...`."),
    **dict.fromkeys(("function", "def"), "Declare a function with `fun name(x) { ... }`."),
}


def throw(run: Execution, value: object) -> NoReturn:
    if not isinstance(value, Error):
        raise Failure(f"Cannot throw {describe(value)}", "Write `throw Error('what went wrong')`.")
    raise Thrown(value, printed(run, value["message"]))


def caught(exception: Exception) -> Error:
    return exception.error if isinstance(exception, Thrown) else Error("Error", _worded(exception).message)


def unknown_name(name: str, known: Collection[str], is_quoted: bool) -> Failure:
    advice = "Text goes in single quotes." if is_quoted else _HABITS.get(name) or did_you_mean(name, known)
    if not advice and known:
        advice = f"These are known here: {', '.join(sorted(known)[:30])}."
    return Failure(f"Unknown variable `{name[:60]}`", advice)


def positioned(exception: Exception, source: str, run: Execution, globals: Collection[str]) -> HogError:
    at = _offset(exception)
    if isinstance(exception, LimitHit):
        return _limit_error(exception.limit, exception.message, source, at)
    if isinstance(exception, RecursionError):
        return _limit_error("depth", "Calls or values are nested too deeply", source, at)
    if isinstance(exception, MemoryError):
        return _limit_error("memory", "The machine is out of memory", source, at)
    if isinstance(exception, KeyError):
        exception = unknown_name(str(exception.args[0]), globals, source.startswith('"', at))
    failure = _worded(exception)
    error = HogRuntimeError(failure.message, source, at, failure.suggestion)
    error.stdout = run.stdout
    return error


def _limit_error(limit: Limit, message: str, source: str, at: int) -> HogLimitError:
    error = HogLimitError(message, source, at)
    error.limit = limit
    return error


def _offset(exception: Exception) -> int:
    """Compiled code carries offsets in the Hog source, from 1, as its line numbers."""
    frames = traceback.walk_tb(exception.__traceback__)
    lines = [line for frame, line in frames if frame.f_code.co_filename == PROGRAM_FILE and line]
    return lines[-1] - 1 if lines else 0


def _worded(exception: Exception) -> Failure:
    if isinstance(exception, Failure):
        return exception
    text = str(exception)[:200]
    for python, hog in _REWORDINGS.items():
        if match := re.match(python, text):
            words = [with_article(_PYTHON_TYPES[w]) if w in _PYTHON_TYPES else w for w in match.groups()]
            return Failure(hog.format(*words), next((_ADVICE[w] for w in _ADVICE if w in words), None))
    return Failure(text[:1].upper() + text[1:])
