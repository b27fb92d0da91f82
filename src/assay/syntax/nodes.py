"""Expressions, as both languages write them. What an operator means is each compiler's business."""

from collections.abc import Iterator
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Node:
    """Nodes are equal when they say the same, wherever they stand."""

    at: int = field(default=0, kw_only=True, compare=False, repr=False)
    """Offset in the source of the token to blame: the operator of an operation, else the first token."""

    def children(self) -> Iterator["Node"]:
        """The nodes in this one's fields, also those inside tuples and lists."""
        return _nodes_in(list(vars(self).values()))

    def walk(self) -> Iterator["Node"]:
        """This node and everything under it, parents first."""
        pending = [self]
        while pending:
            node = pending.pop()
            yield node
            pending.extend(reversed(list(node.children())))


def _nodes_in(value: object) -> Iterator[Node]:
    if isinstance(value, Node):
        yield value
    elif isinstance(value, tuple | list):
        for item in value:
            yield from _nodes_in(item)


@dataclass(frozen=True)
class Expr(Node):
    pass


@dataclass(frozen=True)
class Constant(Expr):
    value: bool | int | float | str | None

    def __eq__(self, other: object) -> bool:
        """Python holds `1`, `1.0` and `true` equal, but they are three different literals."""
        return isinstance(other, Constant) and repr(self.value) == repr(other.value)

    def __hash__(self) -> int:
        return hash(repr(self.value))


@dataclass(frozen=True)
class Name(Expr):
    name: str


@dataclass(frozen=True)
class Member(Expr):
    """`target.name` or `target?.name`."""

    target: Expr
    name: str


@dataclass(frozen=True)
class Index(Expr):
    """`target[index]`, or when `dotted`, `target.1`."""

    target: Expr
    index: Expr
    dotted: bool = False


@dataclass(frozen=True)
class Call(Expr):
    name: str
    arguments: tuple[Expr, ...]


@dataclass(frozen=True)
class Apply(Expr):
    """A call of anything but a name: `handlers.tool(x)`, `quantile(0.9)(x)`."""

    function: Expr
    arguments: tuple[Expr, ...]


@dataclass(frozen=True)
class Unary(Expr):
    """`-` or `not`. A minus before a number is part of the constant."""

    operator: str
    operand: Expr


@dataclass(frozen=True)
class Binary(Expr):
    """The operator is in lower case, in one spelling: `==` for `=`, `!=` for `<>`, `=~` for `~`, `not in`."""

    operator: str
    left: Expr
    right: Expr


@dataclass(frozen=True)
class Logical(Expr):
    """A run of `and`, or of `or`, of any length."""

    operator: str
    operands: tuple[Expr, ...]


@dataclass(frozen=True)
class Concat(Expr):
    """A run of `||`, or the parts of an f-string."""

    parts: tuple[Expr, ...]


@dataclass(frozen=True)
class IsNull(Expr):
    operand: Expr
    negated: bool = False


@dataclass(frozen=True)
class Between(Expr):
    operand: Expr
    low: Expr
    high: Expr
    negated: bool = False


@dataclass(frozen=True)
class Case(Expr):
    """`case [subject] when a then b ... [else otherwise] end`, and also `a ? b : otherwise`."""

    subject: Expr | None
    branches: tuple[tuple[Expr, Expr], ...]
    otherwise: Expr | None


@dataclass(frozen=True)
class Interval(Expr):
    """The unit is singular and in lower case."""

    amount: Expr
    unit: str


@dataclass(frozen=True)
class Array(Expr):
    items: tuple[Expr, ...]


@dataclass(frozen=True)
class Tuple(Expr):
    items: tuple[Expr, ...]


@dataclass(frozen=True)
class Dict(Expr):
    items: tuple[tuple[Expr, Expr], ...]


@dataclass(frozen=True)
class Lambda(Expr):
    parameters: tuple[str, ...]
    body: Expr
