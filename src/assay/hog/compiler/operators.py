"""Operators. Each tests inline for its commonest types, and leaves the rest to `assay.hog.operators`.

Hog evaluates the right operand first, which is why the templates begin with `_b := B`.
"""

import ast

from assay.hog import operators, patterns
from assay.hog.compiler.templates import Code, Emitter
from assay.hog.values import NUMBERS

_UNCHECKED_OPERATIONS = 12
_NUMBERS = frozenset(NUMBERS)
_SIMPLE = _NUMBERS | {str}

_ARITHMETIC = {"+": operators.add, "-": operators.subtract, "*": operators.multiply}
_COMPARISONS = {
    "==": operators.equal,
    "<": operators.less,
    "<=": operators.less_or_equal,
    ">": operators.greater,
    ">=": operators.greater_or_equal,
}
_OTHERS = {
    "in": "operators.is_in(run, A, B)",
    "contains": "operators.contains(run, A, B)",
    "=~": "operators.matches(run, A, B, False, True)",
    "!~": "operators.matches(run, A, B, False, False)",
    "=~*": "operators.matches(run, A, B, True, True)",
    "!~*": "operators.matches(run, A, B, True, False)",
}


class OperatorCompiler(Emitter):
    _operations = 0

    def binary(self, operator: str, left: Code, right: Code) -> Code:
        if operator == "!=":
            return self.negation(self.binary("==", left, right))
        if operator.startswith("not "):
            return self.negation(self.binary(operator.removeprefix("not "), left, right))
        if operator == "??":
            return self.code("_a if (_a := A) is not None else B", A=left, B=right)
        if operator == "/":
            return self._right_first("A / B", float, left, right)
        if operator == "%":
            template = "_a % B if type(_a := A) is int else operators.remainder(run, _a, B)"
            return self._right_first(template, None, left, right)
        if operator in _ARITHMETIC:
            return self._arithmetic(operator, left, right)
        if operator in _COMPARISONS:
            return self._comparison(operator, left, right)
        if operator in ("like", "ilike"):
            return self.timed(self._like(left, right, operator == "ilike"))
        if operator == "contains" and right.type is str:
            template = "B in _a if type(_a := A) is str else operators.contains(run, _a, B)"
            return self.timed(self._right_first(template, bool, left, right))
        return self.timed(self._right_first(_OTHERS[operator], bool, left, right))

    def negation(self, operand: Code) -> Code:
        return self.code("not A", bool, A=operand)

    def timed(self, operation: Code) -> Code:
        """Loops and calls look at the clock. A long program without them must do so too."""
        self._operations += 1
        if self._operations <= _UNCHECKED_OPERATIONS:
            return operation
        return self.code("run.timed(A)", operation.type, A=operation)

    def _right_first(self, template: str, type: type | None, left: Code, right: Code) -> Code:
        if right.is_constant:
            return self.code(template, type, A=left, B=right)
        kept = self.local()
        operation = self.code(template, A=left, B=kept)
        return self.code("(KEPT := B, OPERATION)[1]", type, KEPT=kept, B=right, OPERATION=operation)

    def _arithmetic(self, operator: str, left: Code, right: Code) -> Code:
        if operator != "*" and any(side.is_constant and side.type in NUMBERS for side in (left, right)):
            return self.code(f"A {operator} B", A=left, B=right)  # This cannot grow a value by much.
        return self.code(
            f"_c if type(_b := B) is type(_a := A) is int and LOW < (_c := _a {operator} _b) < HIGH"
            " else GENERAL(run, _a, _b)",
            A=left,
            B=right,
            LOW=-(2**62),
            HIGH=2**62,
            GENERAL=_ARITHMETIC[operator],
        )

    def _like(self, left: Code, right: Code, ignore_case: bool) -> Code:
        match right.tree:
            case ast.Constant(str(wanted)):
                template = (
                    f"TEST(run, _a) if type(_a := A) is str else operators.like(run, _a, B, {ignore_case})"
                )
                return self.code(
                    template, bool, A=left, B=right, TEST=patterns.like_test(wanted, ignore_case)
                )
        return self._right_first(f"operators.like(run, A, B, {ignore_case})", bool, left, right)

    def _comparison(self, operator: str, left: Code, right: Code) -> Code:
        if operator == "==" and right.is_constant and right.type is type(None):
            return self.code("(_a := A) is None", bool, A=left)
        if right.is_constant and right.type is str:
            template = f"_a {operator} B if type(_a := A) is str else GENERAL(run, _a, B)"
        elif right.is_constant and right.type in NUMBERS:
            template = f"_a {operator} B if type(_a := A) in NUMBERS else GENERAL(run, _a, B)"
        else:
            template = (
                f"_a {operator} _b if type(_b := B) is type(_a := A) in SIMPLE else GENERAL(run, _a, _b)"
            )
        general = _COMPARISONS[operator]
        code = self.code(template, bool, A=left, B=right, GENERAL=general, NUMBERS=_NUMBERS, SIMPLE=_SIMPLE)
        return self.timed(code)
