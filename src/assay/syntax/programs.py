"""The grammar of Hog programs. Every `;` is optional, and a newline ends nothing."""

from typing import ClassVar

from assay.syntax import nodes, statements
from assay.syntax.errors import ParseError
from assay.syntax.expressions import ExpressionParser, Level
from assay.syntax.nodes import Expr
from assay.syntax.statements import Block, Statement
from assay.syntax.tokens import Token, TokenKind

_HABITS = {
    "+=": "Write `x := x + 1`.",
    "-=": "Write `x := x - 1`.",
    "*=": "Write `x := x * 2`.",
    "++": "Write `x := x + 1`.",
    "===": "Write `==`.",
    "!==": "Write `!=`.",
    "=>": "A lambda is written `x -> x + 1`.",
    "**": "Write `pow(x, y)`.",
}


def parse_program(source: str) -> Block:
    parser = ProgramParser(source)
    return parser.whole(parser.program)


def parse_expression(source: str) -> Expr:
    """Read one Hog expression that must mean the same as SQL."""
    parser = _FilterParser(source)
    return parser.whole(parser.expression)


class ProgramParser(ExpressionParser):
    operators: ClassVar = {
        **ExpressionParser.operators,
        "contains": Level.COMPARISON,
        "not contains": Level.COMPARISON,
    }
    reserved = frozenset({"let", "return", "throw", "else", "while", "for", "try", "catch", "finally"})

    def program(self) -> Block:
        body = []
        while self.token.kind is not TokenKind.END:
            body.append(self._statement())
        return Block(tuple(body))

    def next_operator(self) -> str | None:
        # PostHog has no `contains` operator, so programs written for it may have a variable of that name.
        return None if self.sees("contains", ":=") else super().next_operator()

    def not_is_call(self) -> bool:
        """PostHog reads `not (a) == b` as `(not a) == b`, whatever the spacing."""
        return self.sees("(")

    def lambda_body(self, parameters: tuple[str, ...], at: int) -> Expr:
        if self.sees("{") and not self._sees_dict():
            return statements.BlockLambda(parameters, self._block(), at=at)
        return super().lambda_body(parameters, at)

    def unexpected(self, wanted: str, suggestion: str | None = None) -> ParseError:
        """Add advice where the text so far ends in another language's operator."""
        habits = (habit for habit in _HABITS if self.source.endswith(habit, 0, self.token.end))
        return super().unexpected(wanted, suggestion or _HABITS.get(next(habits, "")))

    def _statement(self) -> Statement:
        with self.nested():
            statement = Block((), at=self.token.at) if self.sees(";") else self._bare_statement()
        self.accept(";")
        return statement

    def _bare_statement(self) -> Statement:
        at = self.token.at
        if self.sees("{") and (self.sees("{", "}") or not self._sees_dict()):
            return self._block()
        if self.sees("if") and not self._sees_if_call():
            return self._if(at)
        if self.accept("while"):
            return statements.ForLoop(None, self._condition(), None, self._statement(), at=at)
        if self.accept("for"):
            return self._for(at)
        if self.accept("try"):
            return self._try(at)
        if self.accept("return"):
            return statements.Return(self._optional_value(), at=at)
        if self.accept("throw"):
            return statements.Throw(self.expression(), at=at)
        if self._sees_function():
            return self._function(at)
        return self._simple_statement()

    def _simple_statement(self) -> Statement:
        at = self.token.at
        if self.accept("let"):
            return self._let()
        self._refuse_unknown_operator()
        expression = self.expression()
        if not self.accept(":="):
            return statements.Evaluate(expression, at=at)
        if not isinstance(expression, nodes.Name | nodes.Member | nodes.Index):
            raise self.error("Only a variable, a property or an element can be assigned", at)
        return statements.Assign(expression, self.expression(), at=at)

    def _refuse_unknown_operator(self) -> None:
        """With optional semicolons, `a startsWith 'b'` would pass for three statements."""
        ahead = int(self.sees("not"))
        word = self.peek(ahead)
        after = self.peek(ahead + 1)
        if not self.position or self.previous.key in (";", "{", "}") or not self.sees_name(ahead):
            return
        is_keyword = word.key in ("not", "case", "interval")
        shares_line = "\n" not in self.source[self.previous.end : after.at]
        if shares_line and not is_keyword and self._starts_operand(after):
            advice = "A function is called as in `startsWith(text, 'a')`."
            raise self.error(f"`{word.text[:60]}` is not an operator", word.at, advice)

    def _starts_operand(self, token: Token) -> bool:
        if token.kind is TokenKind.NAME:
            return token.key not in {"not", *self.operators, *self.reserved}
        return token.kind in (TokenKind.STRING, TokenKind.NUMBER) or token.key == "f'"

    def _block(self) -> Block:
        at = self.token.at
        self.expect("{")
        body = []
        while not self.accept("}"):
            if self.token.kind is TokenKind.END:
                raise self.error("This `{` is never closed", at)
            body.append(self._statement())
        return Block(tuple(body), at=at)

    def _let(self) -> Statement:
        at = self.token.at
        name = self.name()
        if self.sees("="):
            raise self.unexpected("`:=`", f"Write `let {name} := ...`; `=` compares.")
        value = self.expression() if self.accept(":=") else nodes.Constant(None, at=at)
        return statements.Let(name, value, at=at)

    def _optional_value(self) -> Expr:
        token = self.token
        if token.kind is TokenKind.END or token.key in {";", "}", *self.reserved} or self._sees_function():
            return nodes.Constant(None, at=token.at)
        return self.expression()

    def _condition(self) -> Expr:
        if not self.accept("("):
            raise self.unexpected("`(`", "A condition goes in brackets: `if (x > 1) { ... }`.")
        condition = self.expression()
        self.expect(")")
        return condition

    def _if(self, at: int) -> Statement:
        self.expect("if")
        branches = [(self._condition(), self._statement())]
        while self.accept("else", "if"):
            branches.append((self._condition(), self._statement()))
        return statements.If(tuple(branches), self._statement() if self.accept("else") else None, at=at)

    def _for(self, at: int) -> Statement:
        self.expect("(")
        if self.sees("let") and self.peek(2).key in ("in", ","):
            return self._for_in(at)
        start = None if self.sees(";") else self._simple_statement()
        if not self.accept(";"):
            raise self.unexpected("`;`", "To walk an array, write `for (let x in items)`.")
        condition = nodes.Constant(True, at=at) if self.sees(";") else self.expression()
        self.expect(";")
        step = None if self.sees(")") else self._simple_statement()
        self.expect(")")
        return statements.ForLoop(start, condition, step, self._statement(), at=at)

    def _for_in(self, at: int) -> Statement:
        self.expect("let")
        first = self.name()
        key, value = (first, self.name()) if self.accept(",") else (None, first)
        self.expect("in")
        collection = self.expression()
        self.expect(")")
        return statements.ForIn(key, value, collection, self._statement(), at=at)

    def _function(self, at: int) -> Statement:
        self.advance()
        name = self.name()
        self.expect("(")
        return statements.Function(name, self.separated(self.name, ")"), self._block(), at=at)

    def _try(self, at: int) -> Statement:
        body = self._block()
        catches = []
        while self.sees("catch"):
            catches.append(self._catch())
        if self.sees("finally"):
            raise self.error("Hog has no `finally`", suggestion="Put its statements after the last `catch`.")
        if not catches:
            raise self.unexpected("`catch`")
        return statements.Try(body, tuple(catches), at=at)

    def _catch(self) -> statements.Catch:
        at = self.advance().at
        name = error_type = None
        if self.accept("("):
            name = self.name()
            error_type = self.name() if self.accept(":") else None
            self.expect(")")
        return statements.Catch(name, error_type, self._block(), at=at)

    def _sees_function(self) -> bool:
        return self.token.key in ("fun", "fn") and self.sees_name(1) and self.peek(2).key == "("

    def _sees_if_call(self) -> bool:
        """Tell the function `if(a, b, c)` from the statement."""
        return self.sees("if", "(") and "," in self._keys_inside(self.position + 1)

    def _sees_dict(self) -> bool:
        """Tell `{key: value}` from a block: it is empty, or it has a colon that no `?` accounts for."""
        keys = self._keys_inside(self.position)
        return not keys or keys.count(":") > keys.count("?")

    def _keys_inside(self, opener: int) -> list[str]:
        """The keys of the tokens in a pair of brackets, without what inner brackets hold."""
        keys = []
        depth = 0
        for position in range(opener + 1, len(self.tokens)):
            key = self.tokens[position].key
            depth -= key in (")", "]", "}")
            if depth < 0:
                break
            if depth == 0:
                keys.append(key)
            depth += key in ("(", "[", "{")
        return keys


class _FilterParser(ProgramParser):
    not_is_call = ExpressionParser.not_is_call
