"""What every parser here needs: a place among the tokens, errors that point at it, and limits on nesting."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from assay.syntax.errors import ParseError
from assay.syntax.nodes import Node
from assay.syntax.tokens import Token, TokenKind, tokenize

MAX_NESTING = 64
"""Brackets, blocks and subqueries inside one another."""
MAX_TREE_HEIGHT = 128
"""Each link of `a + b + c` adds a level, so this bounds such chains, and the recursion of every compiler."""

T = TypeVar("T")
N = TypeVar("N", bound=Node)


class TokenCursor:
    """Methods take keys: symbols, or keywords in lower case. Several keys are several tokens in a row."""

    def __init__(self, source: str) -> None:
        self.source = source
        self.tokens = tokenize(source)
        self.position = 0
        self._nesting = 0

    def whole(self, rule: Callable[[], N]) -> N:
        """Read all of the source with one rule."""
        tree = rule()
        if self.token.kind is not TokenKind.END:
            raise self.unexpected("the end")
        self._check_height(tree)
        return tree

    @property
    def token(self) -> Token:
        return self.tokens[self.position]

    @property
    def previous(self) -> Token:
        return self.tokens[self.position - 1]

    def peek(self, ahead: int = 1) -> Token:
        return self.tokens[min(self.position + ahead, len(self.tokens) - 1)]

    def advance(self) -> Token:
        token = self.token
        if token.kind is not TokenKind.END:
            self.position += 1
        return token

    def sees(self, *keys: str) -> bool:
        if self.token.key != keys[0]:
            return False
        return all(self.peek(ahead).key == key for ahead, key in enumerate(keys))

    def accept(self, *keys: str) -> bool:
        if found := self.sees(*keys):
            self.position += len(keys)
        return found

    def expect(self, *keys: str) -> None:
        for key in keys:
            if not self.accept(key):
                raise self.unexpected(f"`{key}`")

    def sees_name(self, ahead: int = 0) -> bool:
        return self.peek(ahead).kind in (TokenKind.NAME, TokenKind.QUOTED_NAME)

    def touches_previous(self) -> bool:
        """Whether no space or comment stands before this token."""
        return self.previous.end == self.token.at

    def name(self) -> str:
        if not self.sees_name():
            raise self.unexpected("a name")
        return self.advance().text

    def separated(self, rule: Callable[[], T], closer: str) -> tuple[T, ...]:
        """Read items between commas, up to and including `closer`. A last comma is allowed."""
        items = []
        while not self.accept(closer):
            items.append(rule())
            if not self.accept(",") and not self.sees(closer):
                raise self.unexpected(f"`,` or `{closer}`")
        return tuple(items)

    @contextmanager
    def nested(self) -> Iterator[None]:
        """Wrap every rule that can reach itself."""
        if self._nesting >= MAX_NESTING:
            raise self.error(f"This is nested more than {MAX_NESTING} levels deep")
        self._nesting += 1
        try:
            yield
        finally:
            self._nesting -= 1

    def error(self, message: str, at: int | None = None, suggestion: str | None = None) -> ParseError:
        return ParseError(message, self.source, self.token.at if at is None else at, suggestion)

    def unexpected(self, wanted: str, suggestion: str | None = None) -> ParseError:
        written = self.source[self.token.at : self.token.end]
        found = f"`{written[:40]}`" if written else "the end"
        return self.error(f"Expected {wanted} but found {found}", suggestion=suggestion)

    def _check_height(self, tree: Node) -> None:
        level = [tree]
        for _ in range(MAX_TREE_HEIGHT):
            level = [child for node in level for child in node.children()]
        if level:
            message = f"This is more than {MAX_TREE_HEIGHT} operations deep"
            raise self.error(message, level[0].at, "Split it into shorter expressions.")
