"""Python syntax trees from templates.

In a template, a name in capitals is a hole, and a name such as `_a` is a new local variable at each use.
"""

import ast
import builtins
from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass
from functools import cache
from itertools import count
from typing import Any

from assay.syntax.nodes import Node


@dataclass(frozen=True)
class Code:
    """A Python expression, and the type of its value where that is certain."""

    tree: ast.expr
    type: "builtins.type | None" = None

    @property
    def is_constant(self) -> bool:
        return isinstance(self.tree, ast.Constant)


class Emitter:
    """A hole takes code, statements, a list of either, a constant, or any object for the code to refer to."""

    def __init__(self, namespace: dict[str, Any]) -> None:
        self.namespace = {"__builtins__": {}, **namespace}
        self._output: list[ast.stmt] = []
        self._serials = count()
        self._at = 0

    def code(self, template: str, type: type | None = None, /, **holes: object) -> Code:
        (statement,) = self._filled(_parsed(template), holes)
        return Code(statement.value, type)

    def emit(self, template: str, /, **holes: object) -> None:
        self._output += self._filled(_parsed(template), holes)

    def append(self, statement: ast.stmt) -> None:
        self._output.append(self.located(statement))

    def constant(self, value: object) -> Code:
        return self.code("VALUE", type(value), VALUE=value)

    def local(self) -> Code:
        return self.named(self.new_name())

    def named(self, python_name: str) -> Code:
        return Code(self.located(ast.Name(python_name, ast.Load())))

    def new_name(self) -> str:
        return f"v{next(self._serials)}"

    @contextmanager
    def collecting(self) -> Iterator[list[ast.stmt]]:
        """Gather what is emitted inside, as the body of some other statement."""
        outer = self._output
        self._output = []
        yield self._output
        if not self._output:
            self.emit("pass")
        self._output = outer

    @contextmanager
    def blaming(self, node: Node) -> Iterator[None]:
        """A failure of the code that is made inside is reported at `node`."""
        outer = self._at
        self._at = node.at
        yield
        self._at = outer

    def located(self, tree: Any) -> Any:
        # A traceback gives line numbers for free, so we store offsets in them.
        tree.lineno = tree.end_lineno = self._at + 1
        tree.col_offset = tree.end_col_offset = 0
        return tree

    def _filled(self, template: Any, holes: dict[str, object]) -> Any:
        match template:
            case list():
                filled = (self._filled(item, holes) for item in template)
                return [tree for item in filled for tree in (item if isinstance(item, list) else [item])]
            case ast.Expr(ast.Name(name)) if isinstance(holes.get(name), list):
                return holes[name]
            case ast.Name(name, context) if name.isupper() or name.startswith("_"):
                if name not in holes and name.startswith("_"):
                    holes[name] = self.local()
                tree = self._tree(holes[name])
                return tree if isinstance(context, ast.Load) else self._assignable(tree)
            case ast.AST():
                fields = {name: self._filled(value, holes) for name, value in ast.iter_fields(template)}
                return self.located(type(template)(**fields))
        return template

    def _tree(self, value: object) -> Any:
        if isinstance(value, Code):
            return value.tree
        if isinstance(value, list):
            return [self._tree(item) for item in value]
        if isinstance(value, bool | int | float | str | None):
            return self.located(ast.Constant(value))
        name = self.new_name()
        self.namespace[name] = value
        return self.named(name).tree

    def _assignable(self, tree: Any) -> Any:
        target = copy(tree)
        target.ctx = ast.Store()
        return target


@cache
def _parsed(template: str) -> list[ast.stmt]:
    return ast.parse(template).body
