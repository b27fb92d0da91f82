"""Expressions: names, paths, literals and calls."""

import ast
from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from time import monotonic

from assay.hog import access, failures, operators, patterns, printing, values
from assay.hog.compiler.analysis import Survey
from assay.hog.compiler.operators import OperatorCompiler
from assay.hog.compiler.scopes import Scopes, Variable
from assay.hog.compiler.templates import Code
from assay.hog.errors import Failure, HogCompileError
from assay.hog.library import BUILTINS
from assay.syntax import nodes, statements
from assay.syntax.nodes import Expr, Node

_RUNTIME = {
    "access": access,
    "failures": failures,
    "operators": operators,
    "printing": printing,
    "values": values,
    "monotonic": monotonic,
    **{value.__name__: value for value in (type, zip, bool, int, str, list, dict)},
}
_REGEX_OPERATORS = ("=~", "!~", "=~*", "!~*")


class ExpressionCompiler(OperatorCompiler, ABC):
    def __init__(self, source: str, program: Node, globals: Collection[str] | None, is_filter: bool) -> None:
        super().__init__(_RUNTIME)
        self.source = source
        self.globals = globals
        self.is_filter = is_filter
        self.survey = Survey(program)
        self.scopes = Scopes()
        self.globals_used: set[str] = set()

    @abstractmethod
    def call(self, node: nodes.Call) -> Code: ...

    @abstractmethod
    def function(self, name: str, parameters: Sequence[str], body: Node) -> Code: ...

    def error(self, node: Node, message: str, suggestion: str | None = None) -> HogCompileError:
        return HogCompileError(message, self.source, node.at, suggestion)

    def expression(self, node: Expr) -> Code:
        with self.blaming(node):
            match node:
                case nodes.Constant(value):
                    return self.constant(value)
                case nodes.Name() | nodes.Member() | nodes.Index():
                    return self._read(node)
                case nodes.Call():
                    return self.call(node)
                case nodes.Apply(function, arguments):
                    return self._apply(function, arguments)
                case nodes.Lambda(parameters, body):
                    return self.function("lambda", parameters, statements.Return(body, at=node.at))
                case statements.BlockLambda(parameters, block):
                    return self.function("lambda", parameters, block)
                case nodes.Array(items):
                    return self.code("[ITEMS]", list, ITEMS=self.operands(items))
                case nodes.Tuple(items):
                    return self.code("(ITEMS,)", tuple, ITEMS=self.operands(items))
                case nodes.Dict(pairs):
                    return self._dict(pairs)
                case nodes.Concat(parts):
                    return self.code("printing.joined(run, (PARTS,))", str, PARTS=self.operands(parts))
                case nodes.Interval(amount, unit):
                    return self.code("values.Interval(A, UNIT)", A=self.expression(amount), UNIT=unit)
            return self._operation(node)

    def operands(self, items: Sequence[Expr]) -> list[Code]:
        """Values that wait while later ones are computed go in variables, where memory can be measured."""
        codes = [self.expression(item) for item in items]
        return [self._held(code) for code in codes[:-1]] + codes[-1:]

    def _held(self, code: Code) -> Code:
        return code if code.is_constant else self.code("(_a := A)", code.type, A=code)

    def _operation(self, node: Expr) -> Code:
        match node:
            case nodes.Unary("not", operand):
                return self.negation(self.expression(operand))
            case nodes.Unary(_, operand):
                return self.code("0 - A", A=self.expression(operand))
            case nodes.Binary(operator, left, right):
                return self._binary(operator, left, right)
            case nodes.Logical(operator, operands):
                return self.logical(operator, [self.expression(operand) for operand in operands])
            case nodes.IsNull(operand, negated):
                return self.binary("!=" if negated else "==", self.expression(operand), self.constant(None))
            case nodes.Between(operand, low, high, negated):
                test = operators.not_between if negated else operators.between
                codes = self.operands((operand, low, high))
                return self.timed(self.code("TEST(run, OPERANDS)", bool, TEST=test, OPERANDS=codes))
            case nodes.Case(None, branches, otherwise):
                return self._choice(branches, otherwise or nodes.Constant(None))
        raise self.error(node, "Hog has no `case x when`", "Write `case when x == ... then ... end`.")

    def _binary(self, operator: str, left: Expr, right: Expr) -> Code:
        if operator in _REGEX_OPERATORS:
            self.check_pattern(right)
        if self.is_filter and operator in ("in", "not in") and isinstance(right, nodes.Constant):
            right = nodes.Tuple((right,), at=right.at)
        return self.binary(operator, self.expression(left), self.expression(right))

    def check_pattern(self, node: Expr) -> None:
        """Refuse a pattern that can never work, unless the program may mean to catch that."""
        if isinstance(node, nodes.Constant) and isinstance(node.value, str) and not self.survey.has_try:
            try:
                patterns.pattern(node.value, False)
            except Failure as failure:
                raise self.error(node, failure.message, failure.suggestion) from None

    def logical(self, operator: str, operands: list[Code]) -> Code:
        trees = [operand.tree for operand in operands]
        chain = ast.BoolOp(ast.And() if operator == "and" else ast.Or(), trees)
        code = Code(self.located(chain), bool) if len(operands) > 1 else operands[0]
        if all(operand.type is bool for operand in operands):
            return code
        return self.code("True if A else False", bool, A=code)

    def _choice(self, branches: Sequence[tuple[Expr, Expr]], otherwise: Expr) -> Code:
        compiled = [(self.expression(test), self.expression(value)) for test, value in branches]
        code = self.expression(otherwise)
        for test, value in reversed(compiled):
            shared_type = value.type if value.type is code.type else None
            code = self.code("A if TEST else B", shared_type, A=value, TEST=test, B=code)
        return code

    def _dict(self, pairs: Sequence[tuple[Expr, Expr]]) -> Code:
        codes = self.operands([item for pair in pairs for item in pair])
        keys = [key if key.is_constant else self.code("access.as_key(A)", A=key) for key in codes[::2]]
        tree = ast.Dict([key.tree for key in keys], [value.tree for value in codes[1::2]])
        return Code(self.located(tree), dict)

    def _apply(self, function: Expr, arguments: Sequence[Expr]) -> Code:
        if isinstance(function, nodes.Member) and function.name in BUILTINS and self.is_global(function):
            raise self.error(function, "Hog has no methods", f"Write `{function.name}(x)`.")
        if not arguments:
            return self.code("(_f := F)()", F=self.expression(function))
        # The arguments are evaluated before the function is.
        codes = self.operands(arguments)
        return self.code(
            "(_a := (ARGUMENTS,), (_f := F)(*_a))[1]", ARGUMENTS=codes, F=self.expression(function)
        )

    def _read(self, node: Expr) -> Code:
        code = self._path(node)
        if self.survey.may_change_a_global and self.is_global(node):
            return self.timed(self.code("values.copied(run, A)", A=code))
        return code

    def is_global(self, path: Expr) -> bool:
        while isinstance(path, nodes.Member | nodes.Index):
            path = path.target
        return isinstance(path, nodes.Name) and not self.scopes.find(path.name)

    def _path(self, node: Expr) -> Code:
        with self.blaming(node):
            if isinstance(node, nodes.Name):
                return self._name(node)
            if isinstance(node, nodes.Member | nodes.Index):
                return self._step(self._path(node.target), self.key(node))
            return self.expression(node)

    def key(self, node: nodes.Member | nodes.Index) -> Code:
        if isinstance(node, nodes.Member):
            return self.constant(node.name)
        if node.index == nodes.Constant(0):
            raise self.error(node.index, *access.STARTS_AT_ONE)
        return self.expression(node.index)

    def _step(self, target: Code, key: Code) -> Code:
        match key.tree:
            case ast.Constant(str()):
                template = "_a.get(KEY) if type(_a := A) is dict else access.read(_a, KEY)"
            case ast.Constant(1):
                template = "_a[0] if type(_a := A) is list and _a else access.read(_a, KEY)"
            case _:
                template = "access.read(_a := A, KEY)"
        return self.code(template, A=target, KEY=key)

    def _name(self, node: nodes.Name) -> Code:
        name = node.name
        if variable := self.scopes.find(name):
            return self.place(variable)
        builtin = BUILTINS.get(name)
        if self.globals is None or name in self.globals:
            self.globals_used.add(name)
            if builtin and self.globals is None:
                template = "globals[NAME] if NAME in globals else BIND(run)"
                return self.code(template, NAME=name, BIND=builtin.as_value)
            return self.code("globals[NAME]", NAME=name)
        if builtin:
            return self.code("BIND(run)", BIND=builtin.as_value)
        is_quoted = self.source.startswith('"', node.at)
        failure = failures.unknown_name(name, {*self.globals, *self.scopes.names()}, is_quoted)
        raise self.error(node, failure.message, failure.suggestion)

    def place(self, variable: Variable, to_assign: bool = False) -> Code:
        self.scopes.reach(variable, to_assign)
        name = self.named(variable.python_name)
        return self.code("BOX[0]", BOX=name) if variable.is_boxed else name
