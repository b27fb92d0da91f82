"""Operators as the calls that they stand for, and the names of columns that have no alias."""

from collections.abc import Container

from assay.syntax import nodes
from assay.syntax import query_nodes as sql
from assay.syntax.nodes import Expr

_OPERATORS = {
    "+": "plus",
    "-": "minus",
    "*": "multiply",
    "/": "divide",
    "%": "modulo",
    "??": "ifNull",
    "==": "equals",
    "!=": "notEquals",
    "<": "less",
    "<=": "lessOrEquals",
    ">": "greater",
    ">=": "greaterOrEquals",
    "in": "in",
    "not in": "notIn",
    "like": "like",
    "not like": "notLike",
    "ilike": "ilike",
    "not ilike": "notILike",
}


def as_call(node: Expr) -> sql.SqlCall | None:
    def call(name: str, *arguments: Expr) -> sql.SqlCall:
        return sql.SqlCall(name, arguments, at=node.at)

    match node:
        case sql.SqlCall():
            return node
        case nodes.Call(name, arguments) | nodes.Logical(name, arguments):
            return call(name, *arguments)
        case nodes.Binary(operator, left, right) if operator in _OPERATORS:
            return call(_OPERATORS[operator], left, right)
        case nodes.Unary(operator, operand):
            return call("negate" if operator == "-" else "not", operand)
        case nodes.Concat(parts):
            return call("concat", *parts)
        case nodes.IsNull(operand, negated):
            return call("isNotNull" if negated else "isNull", operand)
        case nodes.Between(operand, low, high, False):
            return call("and", call("greaterOrEquals", operand, low), call("lessOrEquals", operand, high))
        case nodes.Between(operand, low, high):
            return call("or", call("less", operand, low), call("greater", operand, high))
        case nodes.Interval(amount, unit):
            return call(f"toInterval{unit.title()}", amount)
        case nodes.Case(subject, branches, otherwise):
            pairs = ((call("equals", subject, when) if subject else when, then) for when, then in branches)
            flat = (*(part for pair in pairs for part in pair), otherwise or nodes.Constant(None))
            return call("multiIf" if branches[1:] else "if", *flat)
    return None


def split_path(node: Expr) -> tuple[Expr, list[nodes.Member | nodes.Index]]:
    """`a.b[1]` as `a` and its two steps."""
    steps: list[nodes.Member | nodes.Index] = []
    while isinstance(node, nodes.Member | nodes.Index):
        steps.insert(0, node)
        node = node.target
    return node, steps


def step_key(step: nodes.Member | nodes.Index) -> Expr:
    return nodes.Constant(step.name, at=step.at) if isinstance(step, nodes.Member) else step.index


def column_name(node: Expr, tables: Container[str]) -> str:
    """The alias; else the field, or its path joined with `__`; else the expression in call form."""
    if isinstance(node, sql.Aliased):
        return node.alias
    base, steps = split_path(node)
    keys = [key.value for key in map(step_key, steps) if isinstance(key, nodes.Constant)]
    if not isinstance(base, nodes.Name) or len(keys) < len(steps):
        return written(node)
    path = [base.name, *map(str, keys)]
    if path[0] in tables and path[1:]:
        del path[0]
    return "__".join(path[1:] or path)


def written(node: Expr) -> str:
    if call := as_call(node):
        parameters = f"({_listed(call.parameters)})" if call.parameters else ""
        arguments = f"{'DISTINCT ' if call.distinct else ''}{_listed(call.arguments)}"
        filtered = f" FILTER (WHERE {written(call.condition)})" if call.condition else ""
        return f"{call.name}{parameters}({arguments}){filtered}{' OVER (...)' if call.window else ''}"
    match node:
        case nodes.Constant(value):
            return "NULL" if value is None else str(value).lower() if isinstance(value, bool) else repr(value)
        case nodes.Name(name) | sql.Aliased(_, name):
            return name
        case nodes.Member(target, name):
            return f"{written(target)}.{name}"
        case nodes.Index(target, index, dotted):
            return f"{written(target)}.{written(index)}" if dotted else f"{written(target)}[{written(index)}]"
        case nodes.Binary(operator, left, right):
            return f"{written(left)} {operator} {written(right)}"
        case nodes.Array(items):
            return f"[{_listed(items)}]"
        case nodes.Tuple(items):
            return f"tuple({_listed(items)})"
        case nodes.Lambda(names, body):
            return f"{names[0] if len(names) == 1 else '(' + ', '.join(names) + ')'} -> {written(body)}"
        case sql.Placeholder(name):
            return f"{{{name}}}"
    return "*" if isinstance(node, sql.Star) else "(SELECT ...)"


def _listed(items: tuple[Expr, ...]) -> str:
    return ", ".join(map(written, items))
