"""Compiling and running a program."""

from collections.abc import Callable, Collection, Mapping
from types import MappingProxyType
from typing import Any

import msgspec

from assay.hog import failures
from assay.hog.compiler.lints import refuse_slips
from assay.hog.compiler.statements import Compiler
from assay.hog.errors import HogCompileError, LimitHit
from assay.hog.execution import DEFAULT_TIME_LIMIT, Execution
from assay.syntax.errors import ParseError
from assay.syntax.nodes import Constant
from assay.syntax.programs import parse_expression, parse_program
from assay.syntax.statements import Block, Return

MAX_OPERATIONS = 10_000
"""Nodes other than constants. It keeps the time to compile a program to about a second."""

_NO_GLOBALS: Mapping[str, Any] = MappingProxyType({})
_FAILURES = (*failures.CATCHABLE, LimitHit, KeyError, RecursionError, MemoryError)


class ProgramRun(msgspec.Struct):
    result: Any
    """Made of JSON's types: a tuple comes back as a list."""
    stdout: list[str]


class Program:
    """It keeps nothing between runs, so threads can share it."""

    def __init__(
        self, source: str, code: Callable[[Execution, Mapping[str, Any]], Any], globals_used: frozenset[str]
    ) -> None:
        self.source = source
        self.globals_used = globals_used
        self._code = code

    def run(
        self,
        globals: Mapping[str, Any] | None = None,
        *,
        now: int | None = None,
        seed: str | None = None,
        time_limit: float = DEFAULT_TIME_LIMIT,
    ) -> ProgramRun:
        """Run the program, or raise `HogRuntimeError` or `HogLimitError`.

        A global is looked up only when the program reaches it, and is never changed. `now` sets the clock, in
        microseconds since the epoch. `seed` fixes the random numbers. `time_limit` is in seconds of this
        thread's CPU time.
        """
        if globals is None:
            globals = _NO_GLOBALS
        execution = Execution(now, seed, time_limit)
        try:
            return ProgramRun(self._code(execution, globals), execution.stdout)
        except _FAILURES as failure:
            error = failures.positioned(failure, self.source, execution, globals)
        raise error  # Out here it has no context, which would keep the program's memory alive.


def compile(source: str, *, globals: Collection[str] | None = None) -> Program:
    """Compile a program, or raise `HogCompileError`. Given `globals`, it refuses others, and slips too."""
    return _compile(source, globals, is_filter=False)


def compile_expression(source: str, *, globals: Collection[str] | None = None) -> Program:
    """Compile one expression. As in SQL, function names ignore case and `x in ('a')` is a list of one."""
    return _compile(source, globals, is_filter=True)


def _compile(source: str, globals: Collection[str] | None, is_filter: bool) -> Program:
    try:
        tree = Block((Return(parse_expression(source)),)) if is_filter else parse_program(source)
        _check_size(tree, source)
        if globals is not None:
            refuse_slips(tree, source)
        compiler = Compiler(source, tree, globals, is_filter)
        return Program(source, compiler.program(tree), frozenset(compiler.globals_used))
    except ParseError as error:
        raise HogCompileError(error.message, source, error.at, error.suggestion) from None
    except RecursionError:
        raise HogCompileError("The program is nested too deeply, or has too many branches in a row") from None


def _check_size(tree: Block, source: str) -> None:
    operations = [node for node in tree.walk() if not isinstance(node, Constant)]
    if len(operations) > MAX_OPERATIONS:
        message = f"The program has more than {MAX_OPERATIONS:,} names, operations and statements"
        raise HogCompileError(message, source, operations[MAX_OPERATIONS].at)
