"""Operators as the calls that they stand for, and paths as lists of steps."""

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
            return call("multiIf" if len(branches) > 1 else "if", *flat)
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
