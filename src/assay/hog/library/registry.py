"""A built-in is a function under `@builtin`: its signature says what it takes, its docstring what it does.

A first parameter named `run` receives the `Execution`. A parameter annotated with a type of `_CONVERSIONS`
is only ever given that type; any other annotation takes any value. A parameter whose name starts with `_`
is accepted for PostHog's sake and ignored. A function that can make something far larger than its
arguments must `run.reserve` the memory first, and one that loops must `run.tick`.
"""

import inspect
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from itertools import chain, repeat
from types import FunctionType, NoneType, UnionType
from typing import Any, NamedTuple, TypeVar, get_args, get_origin

from assay.hog.errors import Failure
from assay.hog.execution import Execution
from assay.hog.values import TEXT_ADVICE, describe, function_label, instant_of, text_of

F = TypeVar("F", bound=Callable[..., Any])

_FAIL: Any = object()


class _Conversion(NamedTuple):
    wanted: str
    types: tuple[type, ...]
    """Values of these types need no conversion."""
    convert: Callable[[Any], Any] = lambda _: None
    """Gives None if the value has no such form."""


_CONVERSIONS: dict[object, _Conversion] = {
    str: _Conversion("a string", (str,), text_of),
    float: _Conversion("a number", (int, float, bool)),
    int: _Conversion("an integer", (int,), lambda x: int(x) if type(x) is float and x.is_integer() else None),
    list: _Conversion("an array", (list,), lambda x: list(x) if isinstance(x, tuple) else []),
    FunctionType: _Conversion("a function", (FunctionType,)),
    datetime: _Conversion("a date or a time", (datetime,), instant_of),
}


@dataclass(frozen=True)
class Parameter:
    name: str
    types: frozenset[type]
    """Empty if any value will do."""
    conversion: _Conversion | None
    is_optional: bool
    is_repeated: bool

    def __str__(self) -> str:
        name = "ignored" if self.name.startswith("_") else self.name
        if self.is_repeated:
            return f"{name}..."
        return f"{name}?" if self.is_optional else name


@dataclass(frozen=True)
class Builtin:
    name: str
    function: Callable[..., Any]
    doc: str
    on_null: Any
    on_wrong_type: Any

    @cached_property
    def _signature(self) -> inspect.Signature:
        return inspect.signature(self.function)

    @cached_property
    def takes_run(self) -> bool:
        return "run" in self._signature.parameters

    @cached_property
    def parameters(self) -> list[Parameter]:
        return [_parameter(p) for p in self._signature.parameters.values() if p.name != "run"]

    def each_parameter(self) -> Iterator[Parameter]:
        """The parameter for each argument in turn."""
        return chain(self.parameters, repeat(self.parameters[-1]) if self.parameters else ())

    @cached_property
    def result_type(self) -> type | None:
        """The type of every result, if there is one."""
        declared = self._signature.return_annotation
        exceptions = (value for value in (self.on_null, self.on_wrong_type) if value is not _FAIL)
        is_certain = declared in (bool, int, str) and all(type(value) is declared for value in exceptions)
        return declared if is_certain else None

    @property
    def allocates(self) -> bool:
        declared = self._signature.return_annotation
        members = get_args(declared) if isinstance(declared, UnionType) else (declared,)
        return not set(members) <= {bool, int, float, None, NoneType}

    @property
    def usage(self) -> str:
        return f"{self.name}({', '.join(map(str, self.parameters))})"

    def miscounted(self, count: int) -> Failure | None:
        if count < sum(not parameter.is_optional for parameter in self.parameters):
            return Failure(f"Too few arguments for `{self.name}`", f"Write `{self.usage}`.")
        if count > len(self.parameters) and not any(parameter.is_repeated for parameter in self.parameters):
            return Failure(f"Too many arguments for `{self.name}`", f"Write `{self.usage}`.")
        return None

    def converting(self, run: Execution, *arguments: Any) -> Any:
        """Call the function with arguments that may not have its types."""
        converted: list[Any] = [run] if self.takes_run else []
        for place, (parameter, value) in enumerate(zip(self.each_parameter(), arguments, strict=False)):
            if parameter.conversion and type(value) not in parameter.types:
                if value is None and place == 0 and self.on_null is not _FAIL:
                    return self.on_null
                given = value
                value = parameter.conversion.convert(value)
                if value is None:
                    return self._wrong_type(parameter.name, parameter.conversion.wanted, given)
            converted.append(value)
        return self.function(*converted)

    def _wrong_type(self, parameter: str, wanted: str, given: object) -> Any:
        if self.on_wrong_type is not _FAIL:
            return self.on_wrong_type
        advice = None
        if given is None:
            advice = "Give a value that may be missing a default with `??`."
        elif wanted == "a string":
            advice = TEXT_ADVICE
        raise Failure(f"`{self.name}` needs {wanted} as its `{parameter}`, not {describe(given)}", advice)

    def as_value(self, run: Execution) -> Callable[..., Any]:
        """The built-in as a Hog function, as in `arrayMap(lower, words)`."""

        def function(*arguments: Any) -> Any:
            if failure := self.miscounted(len(arguments)):
                raise failure
            return run.timed(run.keep(self.converting(run, *arguments)))

        function.__doc__ = function_label(self.name, len(self.parameters))
        return run.keep(function)


BUILTINS: dict[str, Builtin] = {}


def builtin(*names: str, doc: str = "", on_null: Any = _FAIL, on_wrong_type: Any = _FAIL) -> Callable[[F], F]:
    """Register a function under its Hog names.

    In place of a failure, `on_null` is the result when the first argument is null, and `on_wrong_type` when
    any argument cannot be converted.
    """

    def register(function: F) -> F:
        for name in names:
            BUILTINS[name] = Builtin(name, function, doc or function.__doc__ or "", on_null, on_wrong_type)
        return function

    return register


def _parameter(declared: inspect.Parameter) -> Parameter:
    annotation = declared.annotation
    is_nullable = isinstance(annotation, UnionType)
    if is_nullable:
        annotation, _ = get_args(annotation)
    conversion = _CONVERSIONS.get(get_origin(annotation) or annotation)
    types: set[type] = set()
    if conversion:
        types.update(conversion.types)
        if is_nullable:
            types.add(NoneType)
    is_repeated = declared.kind is declared.VAR_POSITIONAL
    is_optional = is_repeated or declared.default is not declared.empty
    return Parameter(declared.name, frozenset(types), conversion, is_optional, is_repeated)
