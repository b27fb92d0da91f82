"""The grammar of HogQL: one SELECT, or several joined by UNION, INTERSECT or EXCEPT."""

from dataclasses import replace

from assay.syntax import query_nodes as sql
from assay.syntax.errors import ParseError
from assay.syntax.nodes import Expr
from assay.syntax.query_expressions import QueryExpressionParser
from assay.syntax.tokens import TokenKind

_SIDES = ("inner", "left", "right", "full", "cross")
_STRICTNESS = ("all", "any", "semi", "anti", "asof")
_ADVICE = {
    "settings": "A query cannot change settings.",
    "format": "Rows always come as JSON, so leave FORMAT out.",
    "into": "A query cannot write anywhere.",
    "sample": "To sample, filter on a hash: `cityHash64(uuid) % 10 = 0`.",
    "with": "For totals, write `GROUP BY ... WITH ROLLUP`.",
    "natural": "Name the columns with ON or USING.",
    "order": "To sort a UNION, put it in a subquery. Elsewhere ORDER BY goes before LIMIT.",
    "select": "Send one statement at a time.",
}
# Words that may follow a column or a table, and so are never its alias without AS.
_CLAUSE_WORDS = frozenset(
    {"from", "prewhere", "where", "group", "having", "window", "qualify", "order", "limit", "offset"}
    | {"union", "intersect", "except", "join", "outer", "array", "on", "using", "final"}
    | {*_SIDES, *_STRICTNESS, *_ADVICE}
)


def parse_query(source: str) -> sql.Query:
    parser = QueryParser(source)
    return parser.whole(parser.statement)


def parse_sql_expression(source: str) -> Expr:
    parser = QueryParser(source)
    return parser.whole(parser.expression)


class QueryParser(QueryExpressionParser):
    def statement(self) -> sql.Query:
        query = self.query()
        self.accept(";")
        return query

    def unexpected(self, wanted: str, suggestion: str | None = None) -> ParseError:
        return super().unexpected(wanted, suggestion or _ADVICE.get(self.token.key))

    def query(self) -> sql.Query:
        with self.nested():
            at = self.token.at
            if self.sees("with", "recursive"):
                advice = "For a series, use `numbers(n)`. To follow parents, join the table to itself."
                raise self.error("A WITH query cannot be recursive", suggestion=advice)
            if self.accept("with"):
                return sql.With(self.listed(self._definition), self.query(), at=at)
            queries = [self._operand()]
            operators = []
            while operator := self._set_operator():
                operators.append(operator)
                queries.append(self.query() if self.sees("with") else self._operand())
            return sql.Combination(tuple(queries), tuple(operators), at=at) if operators else queries[0]

    def _definition(self) -> sql.WithItem:
        at = self.token.at
        if self.sees_name() and (self.peek(1).key, self.peek(2).key) == ("as", "("):
            name = self.name()
            self.expect("as")
            return sql.WithItem(name, self.bracketed_query(), at=at)
        value = self.expression()
        self.expect("as")
        return sql.WithItem(self.name(), value, at=at)

    def _set_operator(self) -> str:
        operator = self.one_of("union", "intersect", "except")
        default = "DISTINCT" if operator == "UNION" else "ALL"
        return operator and f"{operator} {self.one_of('all', 'distinct') or default}"

    def _operand(self) -> sql.Query:
        return self.bracketed_query() if self.sees("(") else self._select()

    def _select(self) -> sql.Select:
        at = self.token.at
        if not self.accept("select"):
            raise self.unexpected("`SELECT`", "A query can only read.")
        distinct = self.accept("distinct")
        columns = self._columns()
        sources = self._sources() if self.accept("from") else ()
        conditions = tuple(filter(None, (self.after("prewhere"), self.after("where"))))
        grouping = self._grouping() if self.accept("group", "by") else None
        having = self.after("having")
        windows = self.listed(self._named_window) if self.accept("window") else ()
        qualify = self.after("qualify")
        order_by = self.order_by()
        limit = self._limit()
        limit_by = None
        if limit.count and self.accept("by"):
            limit_by = replace(limit, by=self.listed(self.expression))
            limit = self._limit()
        clauses = (grouping, having, windows, qualify, order_by, limit_by, limit)
        return sql.Select(distinct, columns, sources, conditions, *clauses, at=at)

    def _columns(self) -> tuple[Expr, ...]:
        columns = [self._column()]
        while self.accept(",") and not self.sees("from"):
            columns.append(self._column())
        return tuple(columns)

    def _column(self) -> Expr:
        value = self.expression()
        at = self.token.at
        alias = self._alias()
        return value if alias is None else sql.Aliased(value, alias, at=at)

    def _alias(self) -> str | None:
        if self.accept("as"):
            return self.advance().text if self.token.kind is TokenKind.STRING else self.name()
        if not self.sees_name() or self.token.key in _CLAUSE_WORDS:
            return None
        if self.previous.kind is TokenKind.NUMBER and self.touches_previous():
            word = (self.previous.text + self.token.text)[:60]
            advice = "Write a number in digits alone, and put such a name in backticks."
            raise self.error(f"`{word}` is neither a number nor a name", self.previous.at, advice)
        return self.name()

    def _sources(self) -> tuple[sql.From | sql.ArrayJoin, ...]:
        sources: list[sql.From | sql.ArrayJoin] = [self._table()]
        while True:
            at = self.token.at
            keeps_empty = self.accept("left", "array", "join")
            if keeps_empty or self.accept("array", "join") or self.accept("inner", "array", "join"):
                sources.append(sql.ArrayJoin(self.listed(self.aliased), keeps_empty, at=at))
            elif join := self._join_operator():
                sources.append(self._joined(replace(self._table(), join=join)))
            else:
                return tuple(sources)

    def _join_operator(self) -> str:
        if self.accept(","):
            return "CROSS JOIN"
        strictness = self.one_of(*_STRICTNESS)
        side = self.one_of(*_SIDES)
        self.accept("outer")
        strictness = strictness or self.one_of(*_STRICTNESS)
        if not (strictness or side or self.sees("join")):
            return ""
        self.expect("join")
        return " ".join(filter(None, (strictness, side, "JOIN")))

    def _joined(self, table: sql.From) -> sql.From:
        if table.join == "CROSS JOIN":
            return table
        if self.accept("using"):
            bracketed = self.accept("(")
            columns = self.listed(self.name)
            if bracketed:
                self.expect(")")
            return replace(table, using=columns)
        self.expect("on")
        return replace(table, on=self.expression())

    def _table(self) -> sql.From:
        at = self.token.at
        table = self.bracketed_query() if self.sees("(") else self._table_name()
        alias = self._alias()
        self.accept("final")  # Every table is read in its final state anyway.
        return sql.From(table, alias, at=at)

    def _table_name(self) -> sql.TableName:
        at = self.token.at
        path = [self.name()]
        while self.accept("."):
            path.append(self.name())
        return sql.TableName(".".join(path), self.arguments() if self.accept("(") else None, at=at)

    def _grouping(self) -> sql.Grouping:
        if self.accept("all"):
            return sql.Grouping(())
        for subtotals in ("rollup", "cube"):
            if self.accept(subtotals, "("):
                keys = self.listed(self.expression)
                self.expect(")")
                return sql.Grouping(keys, subtotals.upper())
        keys = self.listed(self.aliased)
        if self.accept("with", "rollup"):
            return sql.Grouping(keys, "ROLLUP")
        return sql.Grouping(keys, "CUBE" if self.accept("with", "cube") else "")

    def _named_window(self) -> tuple[str, sql.Window]:
        name = self.name()
        self.expect("as")
        return name, self.window()

    def _limit(self) -> sql.Limit:
        at = self.token.at
        count = self.after("limit")
        if count and self.accept(","):
            count, offset = self.expression(), count
            return sql.Limit(count, offset, at=at)
        ties = bool(count) and self.accept("with", "ties")
        return sql.Limit(count, self.after("offset"), with_ties=ties, at=at)
