"""Resolves expressions: names to columns, operators to null-safe calls, and each to its kind."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from assay.hogql import calls, comparisons, properties
from assay.hogql.compilation import QueryError
from assay.hogql.conversions import (
    aligned,
    alike,
    as_condition,
    as_written_moment,
    to_text,
    to_time,
    untyped_numbers,
)
from assay.hogql.functions import SqlFunction, find_function
from assay.hogql.normal_forms import as_call, split_path, step_key
from assay.hogql.relations import QueryRelation
from assay.hogql.scope import Alias, Definitions, NameScope
from assay.hogql.values import TEXTUAL, QueryFault, Value, ValueKind, call, comma_separated, constant
from assay.syntax import nodes
from assay.syntax import query_nodes as sql
from assay.syntax.errors import did_you_mean
from assay.syntax.nodes import Expr

_COMPARISONS = frozenset({"equals", "in", "like", "ilike", *comparisons.ORDERINGS, *comparisons.NEGATIONS})

QueryResolver = Callable[[sql.Query, Definitions], QueryRelation]


class Resolver:
    """The expressions of one SELECT."""

    def __init__(self, scope: NameScope, resolve_query: QueryResolver) -> None:
        self.scope = scope
        self.aggregates = 0
        """How many aggregates and window functions it has met."""
        self.unfolds = False
        """It has met `arrayJoin`, which changes the number of rows."""
        self._compilation = scope.compilation
        self._zone = scope.compilation.zone
        self._resolve_query = resolve_query
        self._parameters: dict[str, Value] = {}
        self._lambdas = 0
        self._per_row = ""

    @contextmanager
    def per_row(self, place: str) -> Iterator[None]:
        """Resolve expressions in a place where no aggregate can stand."""
        outer = self._per_row
        self._per_row = place
        yield
        self._per_row = outer

    def value(self, node: Expr) -> Value:
        value = properties.whole(self._operand(node))
        if value.kind is ValueKind.UNSET:
            return constant(None)
        return value

    def values(self, items: Sequence[Expr]) -> list[Value]:
        return [self.value(item) for item in items]

    def condition(self, node: Expr) -> Value:
        return as_condition(self.value(node))

    def _operand(self, node: Expr) -> Value:
        with self._compilation.blaming(node):
            value = self._resolve(node)
            self._compilation.spend(value.sql)
        return value

    def _resolve(self, node: Expr) -> Value:
        if written := as_call(node):
            return self._call(written)
        match node:
            case nodes.Constant(value):
                return constant(value)
            case nodes.Name(name):
                return self._name(name)
            case nodes.Member() | nodes.Index():
                return self._path(node)
            case nodes.Binary(operator, left, right):
                name = "imatch" if operator.endswith("*") else "match"
                test = self._compare(name, left, right)
                return comparisons.negated(test) if operator.startswith("!") else test
            case nodes.Array(items):
                return self._collection("array", items)
            case nodes.Tuple(items):
                return self._collection("tuple", items)
            case sql.Aliased(inner, alias):
                return self._aliased(inner, alias)
            case sql.Placeholder(name):
                return self._placeholder(name)
            case sql.Subquery(query):
                return self._scalar(self._query(query))
            case sql.Exists(query):
                return Value(f"exists({self._query(query).sql()})", ValueKind.NUMBER, False)
            case nodes.Lambda():
                raise QueryFault("A lambda can only be the first argument of a function such as `arrayMap`")
        raise QueryFault("`*` can only stand alone among the columns, or in `count(*)`")

    def _name(self, name: str) -> Value:
        if name in self._parameters:
            return self._parameters[name]
        alias = self.scope.aliases.get(name)
        # In `sum(cost) AS cost ... WHERE cost > 0` only the column makes sense.
        if alias and not (alias.aggregates and self._per_row and self.scope.holders(name)):
            if alias.aggregates:
                self._meet_aggregate(name)
            return alias.value
        defined = self.scope.definitions.get(name)
        if not defined or not isinstance(defined.definition.value, Expr):
            return self.scope.column(name)
        defined.used = True
        visible = self.scope.definitions
        self.scope.definitions = defined.earlier
        value = self.value(defined.definition.value)
        self.scope.definitions = visible
        return value

    def _aliased(self, node: Expr, name: str) -> Value:
        before = self.aggregates
        value = self.value(node)
        self.scope.add_alias(name, Alias(value, self.aggregates > before))
        return value

    def _placeholder(self, name: str) -> Value:
        known = self._compilation.placeholders
        if name not in known:
            advice = did_you_mean(name, known) or "Give it in the request's `values`."
            raise QueryFault(f"The placeholder `{{{name}}}` has no value", advice)
        self._compilation.used_placeholders.add(name)
        if (node := known[name]) is None:
            return Value("NULL", ValueKind.UNSET)
        # Filters speak of the table's columns, whatever aliases the query has.
        aliases = self.scope.aliases
        self.scope.aliases = {}
        try:
            return self.value(node)
        except QueryError as error:
            raise QueryFault(f"In `{{{name}}}`: {error.message}", error.suggestion) from None
        finally:
            self.scope.aliases = aliases

    def _path(self, node: Expr) -> Value:
        base, steps = split_path(node)
        first = steps[0]
        if (
            isinstance(base, nodes.Name)
            and isinstance(first, nodes.Member)
            and self._is_table(base.name, first)
        ):
            with self._compilation.blaming(first):
                value = self.scope.column_of(base.name, first.name)
            del steps[0]
        else:
            value = self._operand(base)
        keys = self.values([step_key(step) for step in steps])
        for position, step in enumerate(steps):
            dotted = isinstance(step, nodes.Member) or step.dotted
            inside_json = properties.is_json_step(value, keys[position])
            value = properties.follow(value, keys[position:], self._compilation, dotted=dotted)
            if inside_json:
                break
        return value

    def _is_table(self, name: str, member: nodes.Member) -> bool:
        table = self.scope.tables.get(name)
        if not table or name in self._parameters:
            return False
        return member.name in table.names or not (name in self.scope.aliases or self.scope.holders(name))

    def _collection(self, name: str, items: Sequence[Expr]) -> Value:
        values = tuple(self.values(items))
        if name == "tuple":
            return replace(call(name, *values, nullable=False), items=values)
        members = values if all(value.constant for value in values) else alike(values, self._zone)
        return replace(call(name, *members, kind=ValueKind.ARRAY, nullable=False), items=values)

    def _query(self, query: sql.Query) -> QueryRelation:
        return self._resolve_query(query, self.scope.definitions)

    def _scalar(self, query: QueryRelation) -> Value:
        kind = query.outputs[0].value.kind if len(query.outputs) == 1 else ValueKind.ANY
        return Value(f"({query.sql()})", kind)

    def _compare(self, name: str, left: Expr, right: Expr) -> Value:
        if name in ("in", "notIn") and (query := self._set(right)):
            test = self._in_query(self.value(left), query)
            return test if name == "in" else comparisons.negated(test)
        sides = [properties.whole(self._operand(side)) for side in (left, right)]
        return comparisons.compare(name, sides[0], sides[1], self._zone, joining=self._per_row == "ON")

    def _set(self, node: Expr) -> QueryRelation | None:
        """The query on the right of IN, written there or named in WITH."""
        if isinstance(node, sql.Subquery):
            return self._query(node.query)
        defined = self.scope.definitions.get(node.name) if isinstance(node, nodes.Name) else None
        if not defined:
            return None
        value = defined.definition.value
        query = value.query if isinstance(value, sql.Subquery) else value
        if isinstance(query, Expr):
            return None
        defined.used = True
        return self._resolve_query(query, defined.earlier)

    def _in_query(self, value: Value, query: QueryRelation) -> Value:
        if len(query.outputs) > 1:
            return comparisons.in_query(value, query.sql())
        output = query.outputs[0]
        value, member = aligned([value, Value(output.name, output.value.kind)], self._zone)
        if value.stored and value.stored.kind in TEXTUAL and not value.stored_is_partial:
            # Null is stored as '', so the same change to the members lets the index serve.
            value = value.stored
            member = Value(f"ifNull({to_text(member).sql}, '')")
        return comparisons.in_query(value, f"SELECT {member.sql} FROM ({query.sql()})")

    def _call(self, node: sql.SqlCall) -> Value:
        function = find_function(node.name)
        if "aggregate" in function.traits or "window" in function.traits:
            return self._aggregate(function, node)
        if node.parameters or node.distinct or node.condition or node.window:
            raise QueryFault(
                f"`{function.name}` is no aggregate, so it takes no parameters, DISTINCT or OVER"
            )
        function.check_arity(len(node.arguments))
        self.unfolds |= function.name == "arrayJoin"
        if function.name in _COMPARISONS:
            return self._compare(function.name, *node.arguments)
        if function.name in ("array", "tuple"):
            return self._collection(function.name, node.arguments)
        return calls.apply(function, self._arguments(function, node.arguments), self._zone)

    def _arguments(self, function: SqlFunction, arguments: Sequence[Expr]) -> list[Value]:
        match arguments:
            case [nodes.Lambda() as first, *rest] if function.name.startswith(("array", "map")):
                return [self._lambda(first), *self.values(rest)]
            case [document, nodes.Constant(str(key)), *_] if "json" in function.traits:
                value = self._operand(document)
                has_path = function.fewest < len(arguments)
                value = properties.object_with(value, key) if value.reader and has_path else value
                return [properties.whole(value), *self.values(arguments[1:])]
        return self.values(arguments)

    def _lambda(self, node: nodes.Lambda) -> Value:
        # Named by depth, so that the same lambda prints the same in SELECT and in GROUP BY.
        parameters = [Value(f"_x{self._lambdas}_{position}") for position in range(len(node.parameters))]
        outer = self._parameters
        self._parameters = outer | dict(zip(node.parameters, parameters, strict=True))
        self._lambdas += 1
        body = self.value(node.body)
        self._lambdas -= 1
        self._parameters = outer
        return Value(f"({comma_separated(parameters)}) -> {body.sql}", nullable=body.nullable)

    def _meet_aggregate(self, name: str) -> None:
        if self._per_row:
            advice = "Filter on it in HAVING, or compute it in a subquery."
            raise QueryFault(f"The aggregate `{name}` cannot stand in {self._per_row}", advice)
        self.aggregates += 1

    def _aggregate(self, function: SqlFunction, node: sql.SqlCall) -> Value:
        self._meet_aggregate(function.name)
        if "window" in function.traits and (
            not node.window or node.distinct or node.condition or node.parameters
        ):
            raise QueryFault(f"`{function.name}` is written `{function.name}(...) OVER (ORDER BY ...)`")
        arguments = list(node.arguments)
        if function.name == "count" and arguments == [sql.Star()] and not node.distinct:
            arguments = []
        function = _with_modifiers(function, node)
        if node.condition:
            arguments.append(node.condition)
        with self.per_row("" if node.window else "another aggregate"):
            values = self.values(arguments)
            parameters = self.values(node.parameters)
        if function.name == "string_agg":
            values, parameters = values[:1], values[1:]
            function = find_function("groupConcat")
        value = calls.apply(function, values, self._zone, parameters)
        return replace(value, sql=f"{value.sql} OVER ({self.window(node.window)})") if node.window else value

    def window(self, window: sql.Window | str) -> str:
        if isinstance(window, str):
            if window not in self.scope.windows:
                raise QueryFault(f"There is no window `{window}`", did_you_mean(window, self.scope.windows))
            window = self.scope.windows[window]
        partition = ""
        if window.partition_by:
            partition = f"PARTITION BY {comma_separated(self.values(window.partition_by))}"
        return " ".join(filter(None, (partition, self.order_by(window.order_by, self.value), window.frame)))

    def order_by(self, orderings: Sequence[sql.Ordering], resolve: Callable[[Expr], Value]) -> str:
        keys = [self._ordering(ordering, resolve(ordering.key)) for ordering in orderings]
        return f"ORDER BY {', '.join(keys)}" if keys else ""

    def _ordering(self, ordering: sql.Ordering, key: Value) -> str:
        if not (fill := ordering.fill):
            keys = [*untyped_numbers([key]), comparisons.instant_as_stored(key)]
            return ", ".join(f"{each.sql} {ordering.direction}" for each in keys)
        bounds = zip(("FROM", "TO", "STEP"), (fill.start, fill.stop, fill.step), strict=True)
        written = "".join(f" {word} {self._fill_bound(bound, key).sql}" for word, bound in bounds if bound)
        return f"{key.sql} {ordering.direction} WITH FILL{written}"

    def _fill_bound(self, node: Expr, key: Value) -> Value:
        bound = as_written_moment(self.value(node), self._zone)
        if key.kind is ValueKind.TIME and bound.kind in (ValueKind.DATE, ValueKind.TIME):
            return to_time(bound, self._zone)
        return bound


def _with_modifiers(function: SqlFunction, node: sql.SqlCall) -> SqlFunction:
    """DISTINCT and FILTER, as the combinators that they stand for."""
    if node.distinct:
        function = find_function(f"{function.name}Distinct")
    return function.combined("If") if node.condition else function
