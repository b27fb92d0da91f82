"""Hog's block scopes, laid over Python's function scopes."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field


@dataclass(eq=False)
class FunctionFrame:
    """What the Python function under construction must declare."""

    outer: "FunctionFrame | None" = None
    loop_depth: int = 0
    nonlocals: set[str] = field(default_factory=set)
    boxes: set[str] = field(default_factory=set)
    """Boxes of the enclosing function, which this one takes along at the moment when it is made."""


@dataclass(frozen=True)
class Variable:
    python_name: str
    owner: FunctionFrame
    is_boxed: bool
    """Hog makes a loop body's variables anew at each turn, and Python does not. So if a closure may keep
    one, its value lives in a list of one item, which is made anew."""
    parameter_count: int | None = None
    """Set if it always holds the same declared function."""


class Scopes:
    def __init__(self) -> None:
        self.function = FunctionFrame()
        self._blocks: list[dict[str, Variable]] = []

    @contextmanager
    def block(self) -> Iterator[None]:
        self._blocks.append({})
        yield
        self._blocks.pop()

    @contextmanager
    def loop(self) -> Iterator[None]:
        self.function.loop_depth += 1
        yield
        self.function.loop_depth -= 1

    @contextmanager
    def inner_function(self) -> Iterator[FunctionFrame]:
        outer = self.function
        self.function = FunctionFrame(outer)
        with self.block():
            yield self.function
        self.function = outer

    def declare(self, name: str, variable: Variable) -> bool:
        """False if the block has that name already."""
        return self._blocks[-1].setdefault(name, variable) is variable

    def find(self, name: str) -> Variable | None:
        return next((block[name] for block in reversed(self._blocks) if name in block), None)

    def names(self) -> set[str]:
        return {name for block in self._blocks for name in block}

    def reach(self, variable: Variable, to_assign: bool) -> None:
        """Note what the current function needs in order to use `variable`."""
        function = self.function
        if variable.owner is function:
            return
        if variable.is_boxed:
            while function.outer and function.outer is not variable.owner:
                function = function.outer
            function.boxes.add(variable.python_name)
        elif to_assign:
            function.nonlocals.add(variable.python_name)
