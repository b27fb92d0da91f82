"""What all parts of one query's compilation share."""

from collections.abc import Container, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from zoneinfo import ZoneInfo

from assay.hogql.tables import Catalogue
from assay.hogql.values import QueryFault
from assay.syntax.errors import SourceError
from assay.syntax.nodes import Expr, Node

# Aliases and WITH queries are written out at each use, so a short query can stand for a huge one.
# Each step of resolving costs the characters that it prints, and a fixed amount for its time.
_BUDGET = 30_000_000
_STEP_COST = 500


class QueryError(SourceError):
    """The query follows the grammar, but cannot mean anything."""

    default_code = "invalid_query"


@dataclass
class Compilation:
    source: str
    catalogue: Catalogue
    zone: ZoneInfo
    placeholders: Mapping[str, Expr | None] = field(default_factory=dict)
    """None stands for an open end of the date range."""
    used_placeholders: set[str] = field(default_factory=set)
    labels: dict[str, str] = field(default_factory=dict)
    """The user's words for each generated name."""
    open_scopes: list[Container[str]] = field(default_factory=list)
    """Those of the SELECTs that are being resolved, outermost first."""
    with_names: set[str] = field(default_factory=set)
    """What WITH has defined so far, anywhere in the query."""
    _spent: int = 0

    def new_name(self, label: str) -> str:
        """Printed SQL holds none of the user's identifiers, so none can clash or escape."""
        name = f"_c{len(self.labels)}"
        self.labels[name] = label
        return name

    def spend(self, sql: str) -> None:
        self._spent += len(sql) + _STEP_COST
        if self._spent > _BUDGET:
            advice = "Aliases and WITH queries count each time that they are used. Use a subquery instead."
            raise QueryFault("This query is too large", advice)

    @contextmanager
    def blaming(self, node: Node) -> Iterator[None]:
        try:
            yield
        except QueryFault as problem:
            raise QueryError(problem.message, self.source, node.at, problem.suggestion) from None
