"""The nodes that only Hog programs have."""

from dataclasses import dataclass

from assay.syntax.nodes import Expr, Index, Member, Name, Node


@dataclass(frozen=True)
class Statement(Node):
    pass


@dataclass(frozen=True)
class Block(Statement):
    statements: tuple[Statement, ...]


@dataclass(frozen=True)
class Evaluate(Statement):
    expression: Expr


@dataclass(frozen=True)
class Let(Statement):
    name: str
    value: Expr


@dataclass(frozen=True)
class Assign(Statement):
    target: Name | Member | Index
    value: Expr


@dataclass(frozen=True)
class Return(Statement):
    value: Expr


@dataclass(frozen=True)
class Throw(Statement):
    value: Expr


@dataclass(frozen=True)
class If(Statement):
    """One branch for the `if`, and one for each `else if`."""

    branches: tuple[tuple[Expr, Statement], ...]
    otherwise: Statement | None


@dataclass(frozen=True)
class ForLoop(Statement):
    """`for (start; condition; step)`, or `while (condition)`."""

    start: Statement | None
    condition: Expr
    step: Statement | None
    body: Statement


@dataclass(frozen=True)
class ForIn(Statement):
    key: str | None
    value: str
    collection: Expr
    body: Statement


@dataclass(frozen=True)
class Function(Statement):
    name: str
    parameters: tuple[str, ...]
    body: Block


@dataclass(frozen=True)
class Catch(Node):
    name: str | None
    error_type: str | None
    body: Block


@dataclass(frozen=True)
class Try(Statement):
    body: Block
    catches: tuple[Catch, ...]


@dataclass(frozen=True)
class BlockLambda(Expr):
    """`x -> { ... }`."""

    parameters: tuple[str, ...]
    body: Block
