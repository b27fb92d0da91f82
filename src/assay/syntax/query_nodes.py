"""Queries, and the expressions that only they have."""

from __future__ import annotations

from dataclasses import dataclass

from assay.syntax.nodes import Expr, Node


@dataclass(frozen=True)
class Star(Expr):
    """`*`, or `table.*`."""

    table: str | None = None


@dataclass(frozen=True)
class Aliased(Expr):
    value: Expr
    alias: str


@dataclass(frozen=True)
class Placeholder(Expr):
    """`{name}`. The name may hold dots."""

    name: str


@dataclass(frozen=True)
class Subquery(Expr):
    query: Query


@dataclass(frozen=True)
class Exists(Expr):
    query: Query


@dataclass(frozen=True)
class Fill(Node):
    start: Expr | None
    stop: Expr | None
    step: Expr | None


@dataclass(frozen=True)
class Ordering(Node):
    key: Expr
    direction: str
    """Keywords such as `DESC NULLS FIRST`."""
    fill: Fill | None = None


@dataclass(frozen=True)
class Window(Node):
    partition_by: tuple[Expr, ...]
    order_by: tuple[Ordering, ...]
    frame: str
    """Keywords and whole numbers, such as `ROWS 2 PRECEDING`, or nothing."""


@dataclass(frozen=True)
class SqlCall(Expr):
    """`name(parameters)(DISTINCT arguments) FILTER (WHERE condition) OVER window`."""

    name: str
    arguments: tuple[Expr, ...]
    parameters: tuple[Expr, ...] = ()
    distinct: bool = False
    condition: Expr | None = None
    window: Window | str | None = None


@dataclass(frozen=True)
class TableName(Node):
    name: str
    arguments: tuple[Expr, ...] | None = None
    """Those of a table function."""


@dataclass(frozen=True)
class From(Node):
    """One table of a FROM clause, and how it joins those before it."""

    table: TableName | Query
    alias: str | None
    join: str = ""
    """Keywords such as `ANY LEFT JOIN`. The first table has none."""
    on: Expr | None = None
    using: tuple[str, ...] = ()


@dataclass(frozen=True)
class ArrayJoin(Node):
    arrays: tuple[Expr, ...]
    keeps_empty: bool


@dataclass(frozen=True)
class Limit(Node):
    count: Expr | None = None
    offset: Expr | None = None
    by: tuple[Expr, ...] = ()
    with_ties: bool = False


@dataclass(frozen=True)
class Grouping(Node):
    keys: tuple[Expr, ...]
    """Empty for `GROUP BY ALL`."""
    subtotals: str = ""
    """`ROLLUP`, `CUBE` or nothing."""


@dataclass(frozen=True)
class Select(Node):
    distinct: bool
    columns: tuple[Expr, ...]
    sources: tuple[From | ArrayJoin, ...]
    conditions: tuple[Expr, ...]
    """PREWHERE and WHERE."""
    grouping: Grouping | None
    having: Expr | None
    windows: tuple[tuple[str, Window], ...]
    qualify: Expr | None
    order_by: tuple[Ordering, ...]
    limit_by: Limit | None
    limit: Limit


@dataclass(frozen=True)
class WithItem(Node):
    """`name AS (query)`, or `expression AS name`."""

    name: str
    value: Query | Expr


@dataclass(frozen=True)
class With(Node):
    definitions: tuple[WithItem, ...]
    query: Query


@dataclass(frozen=True)
class Combination(Node):
    """Queries with an operator such as `UNION ALL` between each two."""

    queries: tuple[Query, ...]
    operators: tuple[str, ...]


Query = Select | With | Combination
