"""The expression grammar of both languages, by precedence climbing.

A language adds its own forms by overriding `primary`, `call`, `arguments`, `postfix`, `parenthesised`,
`braced` or `lambda_body`, and its own operators by extending `operators`.
"""

import math
import re
from enum import IntEnum, auto
from typing import ClassVar

from assay.syntax import nodes
from assay.syntax.cursor import TokenCursor
from assay.syntax.errors import ParseError
from assay.syntax.nodes import Expr
from assay.syntax.tokens import TokenKind


class Level(IntEnum):
    """How tightly an operator binds, loosest first."""

    TERNARY = auto()
    OR = auto()
    AND = auto()
    NOT = auto()
    BETWEEN = auto()
    NULLISH = auto()
    IS_NULL = auto()
    COMPARISON = auto()
    SUM = auto()
    PRODUCT = auto()
    SIGN = auto()


INTERVAL_UNITS = ("second", "minute", "hour", "day", "week", "month", "quarter", "year")

_COMPARISONS = ("==", "=", "!=", "<>", "<", "<=", ">", ">=", "=~", "~", "!~", "=~*", "~*", "!~*")
_SPELLINGS = {"=": "==", "<>": "!=", "~": "=~", "~*": "=~*"}
_LITERALS = {
    "true": True,
    "false": False,
    "null": None,
    "inf": math.inf,
    "infinity": math.inf,
    "nan": math.nan,
}
_INTERVAL_TEXT = re.compile(rf"\s*(-?[0-9]{{1,18}})\s+({'|'.join(INTERVAL_UNITS)})s?\s*")
_MAX_NUMBER_LENGTH = 200


class ExpressionParser(TokenCursor):
    operators: ClassVar[dict[str, Level]] = {
        "?": Level.TERNARY,
        "or": Level.OR,
        "and": Level.AND,
        **dict.fromkeys(("between", "not between"), Level.BETWEEN),
        "??": Level.NULLISH,
        "is": Level.IS_NULL,
        **dict.fromkeys(_COMPARISONS, Level.COMPARISON),
        **dict.fromkeys(("in", "not in", "like", "not like", "ilike", "not ilike"), Level.COMPARISON),
        **dict.fromkeys(("+", "-", "||"), Level.SUM),
        **dict.fromkeys(("*", "/", "%"), Level.PRODUCT),
    }
    reserved: ClassVar[frozenset[str]] = frozenset()
    """Words that cannot begin an expression."""

    def __init__(self, source: str) -> None:
        super().__init__(source)
        # Lookaheads that failed are remembered, which keeps parsing linear.
        self._no_lambda_before = 0
        self._not_intervals: set[int] = set()

    def expression(self, loosest: int = Level.TERNARY) -> Expr:
        """Read an expression whose operators all bind at least as tightly as `loosest`."""
        with self.nested():
            return self._extended(self._prefixed(), loosest)

    def _extended(self, left: Expr, loosest: int) -> Expr:
        while (operator := self.next_operator()) and self.operators[operator] >= loosest:
            at = self.token.at
            self.expect(*operator.split())
            left = self.operation(operator, left, at)
        return left

    def next_operator(self) -> str | None:
        key = self.token.key
        operator = f"not {self.peek().key}" if key == "not" else key
        return operator if operator in self.operators else None

    def operation(self, operator: str, left: Expr, at: int) -> Expr:
        """Read what follows an operator."""
        tighter = self.operators[operator] + 1
        match operator:
            case "?":
                then = self.expression()
                self.expect(":")
                return nodes.Case(None, ((left, then),), self.expression(), at=at)
            case "and" | "or":
                return nodes.Logical(operator, self._run_of(operator, left), at=at)
            case "||":
                return nodes.Concat(self._run_of(operator, left), at=at)
            case "is":
                negated = self.accept("not")
                self.expect("null")
                return nodes.IsNull(left, negated, at=at)
            case "between" | "not between":
                low = self.expression(tighter)
                self.expect("and")
                return nodes.Between(left, low, self.expression(tighter), operator != "between", at=at)
        return nodes.Binary(_SPELLINGS.get(operator, operator), left, self.expression(tighter), at=at)

    def _run_of(self, operator: str, first: Expr) -> tuple[Expr, ...]:
        tighter = self.operators[operator] + 1
        operands = [first, self.expression(tighter)]
        while self.accept(operator):
            operands.append(self.expression(tighter))
        return tuple(operands)

    def _prefixed(self) -> Expr:
        at = self.token.at
        if self.accept("not"):
            return nodes.Unary("not", self._negated(), at=at)
        if self.accept("-"):
            operand = self.expression(Level.SIGN)
            if isinstance(operand, nodes.Constant) and not isinstance(operand.value, bool | str | None):
                return nodes.Constant(-operand.value, at=at)
            return nodes.Unary("-", operand, at=at)
        if self.sees("+") and self.peek().kind is TokenKind.NUMBER:
            self.advance()
        return self._postfixed(self.primary())

    def not_is_call(self) -> bool:
        """After `not`. There is a call in `not(a) * b`, but none in `not (a + b) > c`."""
        return self.sees("(") and self.touches_previous()

    def _negated(self) -> Expr:
        if not self.not_is_call():
            return self.expression(Level.NOT)
        bracketed = self.primary()
        operand = self._postfixed(bracketed)
        is_call = operand is bracketed and not isinstance(operand, nodes.Tuple)
        return operand if is_call else self._extended(operand, Level.NOT)

    def _postfixed(self, target: Expr) -> Expr:
        while extended := self.postfix(target):
            target = extended
        return target

    def postfix(self, target: Expr) -> Expr | None:
        """Read one access or call that follows `target`, if there is one."""
        at = self.token.at
        if self.accept("("):
            return nodes.Apply(target, self.arguments(), at=at)
        if self.accept("[") or self.accept("?.", "["):
            index = self.expression()
            self.expect("]")
            return nodes.Index(target, index, at=at)
        if not (self.accept(".") or self.accept("?.")):
            return None
        if self.token.kind is TokenKind.NUMBER:
            return nodes.Index(target, self._number(), dotted=True, at=at)
        return nodes.Member(target, self.name(), at=at + 1)

    def primary(self) -> Expr:
        token = self.token
        if (parameters := self._lambda_parameters()) is not None:
            return self.lambda_body(parameters, token.at)
        if token.kind is TokenKind.NUMBER:
            return self._number()
        if token.kind is TokenKind.STRING:
            return nodes.Constant(self.advance().text, at=token.at)
        if self.accept("("):
            return self.parenthesised(token.at)
        if self.accept("["):
            return nodes.Array(self.separated(self.expression, "]"), at=token.at)
        if self.accept("{"):
            return self.braced(token.at)
        if self.accept("f'"):
            return self._template(token.at)
        return self._word()

    def _word(self) -> Expr:
        token = self.token
        if not self.sees_name() or token.key in self.reserved:
            raise self.unexpected("a value")
        self.advance()
        if token.key in _LITERALS:
            return nodes.Constant(_LITERALS[token.key], at=token.at)
        if token.key == "case":
            return self._case(token.at)
        if token.key == "interval" and (interval := self._interval(token.at)):
            return interval
        return self.call(token.text, token.at) if self.accept("(") else nodes.Name(token.text, at=token.at)

    def call(self, name: str, at: int) -> Expr:
        """Read what follows `name(`."""
        return nodes.Call(name, self.arguments(), at=at)

    def arguments(self) -> tuple[Expr, ...]:
        """Read a call's arguments and its `)`."""
        return self.separated(self.expression, ")")

    def parenthesised(self, at: int) -> Expr:
        """Read what follows `(`."""
        first = self.expression()
        if self.accept(","):
            return nodes.Tuple((first, *self.separated(self.expression, ")")), at=at)
        self.expect(")")
        return first

    def braced(self, at: int) -> Expr:
        """Read what follows `{`."""
        return nodes.Dict(self.separated(self._pair, "}"), at=at)

    def lambda_body(self, parameters: tuple[str, ...], at: int) -> Expr:
        """Read what follows `->`."""
        return nodes.Lambda(parameters, self.expression(), at=at)

    def _pair(self) -> tuple[Expr, Expr]:
        key = self.expression()
        self.expect(":")
        return key, self.expression()

    def _lambda_parameters(self) -> tuple[str, ...] | None:
        """Read `x ->`, `a, b ->` or `(a, b) ->` if one stands here."""
        start = self.position
        if start < self._no_lambda_before:
            return None
        bracketed = self.accept("(")
        names = []
        while self.sees_name() and self.token.key not in _LITERALS:
            names.append(self.name())
            if not self.accept(","):
                break
        if self.accept(")", "->") if bracketed else names and self.accept("->"):
            return tuple(names)
        if not bracketed and not self.sees("->"):
            self._no_lambda_before = self.position
        self.position = start
        return None

    def _number(self) -> nodes.Constant:
        token = self.advance()
        text = token.text.lower()
        if len(text) > _MAX_NUMBER_LENGTH:
            raise self.error(f"This number has more than {_MAX_NUMBER_LENGTH} digits", token.at)
        if text.startswith(("0x", "0b")):
            return nodes.Constant(int(text, 0), at=token.at)
        return nodes.Constant(int(text) if text.isdigit() else float(text), at=token.at)

    def _template(self, at: int) -> Expr:
        parts: list[Expr] = []
        while not self.accept("'"):
            if self.accept("{"):
                parts.append(self.expression())
                self.expect("}")
            else:
                parts.append(nodes.Constant(self.advance().text, at=at))
        if len(parts) > 1:
            return nodes.Concat(tuple(parts), at=at)
        return parts[0] if parts else nodes.Constant("", at=at)

    def _case(self, at: int) -> Expr:
        subject = None if self.sees("when") else self.expression()
        branches: list[tuple[Expr, Expr]] = []
        while not branches or self.sees("when"):
            self.expect("when")
            condition = self.expression()
            self.expect("then")
            branches.append((condition, self.expression()))
        otherwise = self.expression() if self.accept("else") else None
        self.expect("end")
        return nodes.Case(subject, tuple(branches), otherwise, at=at)

    def _interval(self, at: int) -> Expr | None:
        """Read `3 day` or `'3 days'`. Before anything else, `interval` is an ordinary name."""
        start = self.position
        first = self.token
        if first.kind is TokenKind.STRING and (written := _INTERVAL_TEXT.fullmatch(first.text.lower())):
            self.advance()
            return nodes.Interval(nodes.Constant(int(written[1]), at=first.at), written[2], at=at)
        if start in self._not_intervals:
            return None
        try:
            amount = self.expression(Level.SUM)
            return nodes.Interval(amount, self._interval_unit(), at=at)
        except ParseError:
            if first.kind in (TokenKind.NUMBER, TokenKind.STRING):
                raise
        self._not_intervals.add(start)
        self.position = start
        return None

    def _interval_unit(self) -> str:
        unit = self.token.key.removesuffix("s")
        if unit not in INTERVAL_UNITS:
            raise self.unexpected("a unit of time", f"Use one of: {', '.join(INTERVAL_UNITS)}.")
        self.advance()
        return unit
