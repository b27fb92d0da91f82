"""The names of a result's columns, as PostHog gives them."""

from collections.abc import Container

from assay.hogql.normal_forms import as_call, split_path, step_key
from assay.syntax import nodes
from assay.syntax import query_nodes as sql
from assay.syntax.nodes import Expr


def column_name(node: Expr, tables: Container[str]) -> str:
    """The alias; else the field, or its path joined with `__`; else the expression in call form."""
    if isinstance(node, sql.Aliased):
        return node.alias
    base, steps = split_path(node)
    keys = [key.value for key in map(step_key, steps) if isinstance(key, nodes.Constant)]
    if not isinstance(base, nodes.Name) or len(keys) < len(steps):
        return _written(node)
    path = [base.name, *map(str, keys)]
    if len(path) > 1 and path[0] in tables:
        del path[0]
    # A path is named without the column that it starts from: `properties.a.b` gives `a__b`.
    return "__".join(path[1:]) if len(path) > 1 else path[0]


def _written(node: Expr) -> str:
    if call := as_call(node):
        parameters = f"({_listed(call.parameters)})" if call.parameters else ""
        arguments = f"{'DISTINCT ' if call.distinct else ''}{_listed(call.arguments)}"
        filtered = f" FILTER (WHERE {_written(call.condition)})" if call.condition else ""
        return f"{call.name}{parameters}({arguments}){filtered}{' OVER (...)' if call.window else ''}"
    match node:
        case nodes.Constant(None):
            return "NULL"
        case nodes.Constant(value):
            return str(value).lower() if isinstance(value, bool) else repr(value)
        case nodes.Name(name) | sql.Aliased(_, name):
            return name
        case nodes.Member(target, name):
            return f"{_written(target)}.{name}"
        case nodes.Index(target, index, dotted):
            return (
                f"{_written(target)}.{_written(index)}"
                if dotted
                else f"{_written(target)}[{_written(index)}]"
            )
        case nodes.Binary(operator, left, right):
            return f"{_written(left)} {operator} {_written(right)}"
        case nodes.Array(items):
            return f"[{_listed(items)}]"
        case nodes.Tuple(items):
            return f"tuple({_listed(items)})"
        case nodes.Lambda(names, body):
            return f"{names[0] if len(names) == 1 else '(' + ', '.join(names) + ')'} -> {_written(body)}"
        case sql.Placeholder(name):
            return f"{{{name}}}"
    return "*" if isinstance(node, sql.Star) else "(SELECT ...)"


def _listed(items: tuple[Expr, ...]) -> str:
    return ", ".join(map(_written, items))
