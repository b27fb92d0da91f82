"""The expression forms that only SQL has. Those spelt with keywords become plain calls."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

from assay.syntax import nodes
from assay.syntax import query_nodes as sql
from assay.syntax.errors import did_you_mean
from assay.syntax.expressions import INTERVAL_UNITS, ExpressionParser, Level
from assay.syntax.nodes import Expr
from assay.syntax.tokens import TokenKind

T = TypeVar("T")

_CASTS = {
    **dict.fromkeys(("int", "integer", "bigint", "int32", "int64", "uint8", "uint32", "uint64"), "toInt"),
    **dict.fromkeys(("float", "double", "real", "numeric", "decimal", "float32", "float64"), "toFloat"),
    **dict.fromkeys(("string", "text", "varchar"), "toString"),
    **dict.fromkeys(("bool", "boolean"), "toBool"),
    **dict.fromkeys(("datetime", "timestamp"), "toDateTime"),
    "date": "toDate",
    "uuid": "toUUID",
}
_DATE_PARTS = {unit: f"to{unit.title()}" for unit in INTERVAL_UNITS} | {
    "day": "toDayOfMonth",
    "week": "toISOWeek",
    "epoch": "toUnixTimestamp",
}
_TRIMS = {"both": "trimBoth", "leading": "trimLeft", "trailing": "trimRight"}
_TAKE_A_UNIT = ("datediff", "date_diff", "dateadd", "date_add", "datesub", "date_sub")


class QueryExpressionParser(ExpressionParser, ABC):
    reserved = frozenset(
        {
            "select",
            "from",
            "where",
            "having",
            "union",
            "join",
            "on",
            "as",
            "and",
            "or",
            "when",
            "then",
            "else",
        }
    )

    @abstractmethod
    def query(self) -> sql.Query: ...

    def listed(self, rule: Callable[[], T]) -> tuple[T, ...]:
        """One or more items between commas."""
        items = [rule()]
        while self.accept(","):
            items.append(rule())
        return tuple(items)

    def one_of(self, *keys: str) -> str:
        """Read one of these keywords if it stands here, and give it in upper case."""
        return self.advance().key.upper() if self.token.key in keys else ""

    def after(self, *keys: str) -> Expr | None:
        return self.expression() if self.accept(*keys) else None

    def aliased(self) -> Expr:
        value = self.expression()
        return sql.Aliased(value, at=self.token.at, alias=self.name()) if self.accept("as") else value

    def sees_query(self) -> bool:
        return self.token.key in ("select", "with")

    def bracketed_query(self) -> sql.Query:
        self.expect("(")
        query = self.query()
        self.expect(")")
        return query

    def operation(self, operator: str, left: Expr, at: int) -> Expr:
        if operator == "is":
            for words, comparison in ((("distinct", "from"), "!="), (("not", "distinct", "from"), "==")):
                if self.accept(*words):
                    return nodes.Binary(comparison, left, self.expression(Level.COMPARISON), at=at)
            for word, truth in (("true", True), ("false", False)):
                if (negated := self.accept("not", word)) or self.accept(word):
                    return nodes.Binary("!=" if negated else "==", left, nodes.Constant(truth, at=at), at=at)
        return super().operation(operator, left, at)

    def primary(self) -> Expr:
        token = self.token
        if self.accept("*"):
            return sql.Star(at=token.at)
        if self.accept("and", "(") or self.accept("or", "("):
            return self.call(token.key, token.at)
        if self.sees("exists", "("):
            self.advance()
            return sql.Exists(self.bracketed_query(), at=token.at)
        if token.key in ("date", "timestamp") and self.peek().kind is TokenKind.STRING:
            return sql.SqlCall(self._cast_function(), (super().primary(),), at=token.at)
        if token.key in ("current_date", "current_timestamp"):
            self.advance()
            self.accept("(", ")")
            return sql.SqlCall("today" if token.key == "current_date" else "now", (), at=token.at)
        return super().primary()

    def postfix(self, target: Expr) -> Expr | None:
        at = self.token.at
        if isinstance(target, nodes.Name) and self.accept(".", "*"):
            return sql.Star(target.name, at=target.at)
        if self.accept("::"):
            return sql.SqlCall(self._cast_function(), (target,), at=at)
        return None if self.sees("(") else super().postfix(target)

    def parenthesised(self, at: int) -> Expr:
        if self.sees_query():
            query = self.query()
            self.expect(")")
            return sql.Subquery(query, at=at)
        first = self.aliased()
        if self.accept(","):
            return nodes.Tuple((first, *self.arguments()), at=at)
        self.expect(")")
        return first

    def braced(self, at: int) -> Expr:
        path = [self.name()]
        while self.accept("."):
            path.append(self.name())
        self.expect("}")
        return sql.Placeholder(".".join(path), at=at)

    def arguments(self) -> tuple[Expr, ...]:
        if self.sees_query():
            return (self.parenthesised(self.token.at),)
        return self.separated(self.aliased, ")")

    def call(self, name: str, at: int) -> Expr:
        if spelt := self._call_with_keywords(name.lower()):
            self.expect(")")
            return replace(spelt, at=at)
        unit = self._bare_unit() if name.lower() in _TAKE_A_UNIT else ()
        distinct = self.accept("distinct")
        arguments = (*unit, *self.arguments())
        parameters: tuple[Expr, ...] = ()
        if not distinct and self.accept("("):
            parameters = arguments
            distinct = self.accept("distinct")
            arguments = self.arguments()
        if condition := self.after("filter", "(", "where"):
            self.expect(")")
        window: sql.Window | str | None = None
        if self.accept("over"):
            window = self.window() if self.sees("(") else self.name()
        return sql.SqlCall(name, arguments, parameters, distinct, condition, window, at=at)

    def _bare_unit(self) -> tuple[Expr, ...]:
        """The `day` of `dateDiff(day, a, b)`."""
        token = self.token
        if token.key in INTERVAL_UNITS and self.peek(2).key != "interval" and self.accept(token.key, ","):
            return (nodes.Constant(token.key, at=token.at),)
        return ()

    def _call_with_keywords(self, name: str) -> sql.SqlCall | None:
        key = self.token.key
        if name in ("cast", "try_cast"):
            value = self.expression()
            self.expect("as")
            return sql.SqlCall(self._cast_function(), (value,))
        if name == "extract" and key in _DATE_PARTS and self.accept(key, "from"):
            return sql.SqlCall(_DATE_PARTS[key], (self.expression(),))
        if name == "trim" and key in _TRIMS and self.peek().kind is TokenKind.STRING:
            self.advance()
            characters = self.expression()
            self.expect("from")
            return sql.SqlCall(_TRIMS[key], (self.expression(), characters))
        if name == "position" and self.token.kind is TokenKind.STRING and self.peek().key == "in":
            needle = super().primary()
            self.expect("in")
            return sql.SqlCall(name, (self.expression(), needle))
        if name == "substring":
            text = self.expression()
            start = self.after("from") or self.after(",")
            length = self.after("for") or self.after(",")
            return sql.SqlCall(name, tuple(part for part in (text, start, length) if part))
        return None

    def _cast_function(self) -> str:
        if self.token.key not in _CASTS:
            advice = "Use Int, Float, String, Boolean, Date, DateTime or UUID."
            raise self.unexpected("a type", did_you_mean(self.token.text, _CASTS) or advice)
        return _CASTS[self.advance().key]

    def window(self) -> sql.Window:
        at = self.token.at
        self.expect("(")
        partition_by = self.listed(self.expression) if self.accept("partition", "by") else ()
        window = sql.Window(partition_by, self.order_by(), self._frame(), at=at)
        self.expect(")")
        return window

    def _frame(self) -> str:
        if not (unit := self.one_of("rows", "range")):
            return ""
        if not self.accept("between"):
            return f"{unit} {self._frame_bound()}"
        start = self._frame_bound()
        self.expect("and")
        return f"{unit} BETWEEN {start} AND {self._frame_bound()}"

    def _frame_bound(self) -> str:
        if self.accept("current", "row"):
            return "CURRENT ROW"
        whole_number = self.token.kind is TokenKind.NUMBER and self.token.text.isdigit()
        distance = self.advance().text if whole_number else self.one_of("unbounded")
        if not distance or not (side := self.one_of("preceding", "following")):
            raise self.unexpected("a bound such as `2 PRECEDING`, `CURRENT ROW` or `UNBOUNDED FOLLOWING`")
        return f"{distance} {side}"

    def order_by(self) -> tuple[sql.Ordering, ...]:
        return self.listed(self._ordering) if self.accept("order", "by") else ()

    def _ordering(self) -> sql.Ordering:
        key = self.expression()
        descending = self.one_of("asc", "ascending", "desc", "descending").startswith("DESC")
        direction = "DESC" if descending else "ASC"
        if self.accept("nulls", "first"):
            direction += " NULLS FIRST"
        elif self.accept("nulls", "last"):
            direction += " NULLS LAST"
        fills = self.accept("with", "fill")
        fill = sql.Fill(self.after("from"), self.after("to"), self.after("step")) if fills else None
        return sql.Ordering(key, direction, fill, at=key.at)
