"""Habits from other languages that are valid Hog, and would give wrong verdicts without any error."""

from assay.hog.errors import HogCompileError
from assay.hog.library import BUILTINS
from assay.syntax import nodes, statements
from assay.syntax.nodes import Node

_GIVE_OTHER_VALUES = ("+", "-", "*", "/", "%", "??")


def refuse_slips(program: Node, source: str) -> None:
    for node in program.walk():
        match node:
            case statements.Evaluate(
                nodes.Binary("==", nodes.Name() | nodes.Member() | nodes.Index(), at=at)
            ):
                raise HogCompileError("This compares, and changes nothing", source, at, "Assign with `:=`.")
            case nodes.Constant(str(text)) if "\b" in text:
                advice = r"For a word boundary in a regular expression, write `\\b`."
                raise HogCompileError(r"`\b` is a backspace", source, node.at, advice)
        if (join := _join_of_tests(node)) and source.startswith("||", join.at):  # an f-string joins too
            raise HogCompileError("`||` joins text", source, join.at, "Write `or`.")


def _join_of_tests(node: Node) -> nodes.Concat | None:
    match node:
        case nodes.Concat(parts) if _is_test(parts[0]) and not any(map(_is_text, parts)):
            return node
        # `a == 1 || b == 2` is read as `(a == (1 || b)) == 2`.
        case nodes.Binary(_, nodes.Binary(_, _, nodes.Concat() as join) as left):
            return join if _is_test(node) and _is_test(left) else None
    return None


def _is_test(node: Node) -> bool:
    match node:
        case nodes.Binary(operator):
            return operator not in _GIVE_OTHER_VALUES
        case nodes.Call(name):
            return name in BUILTINS and BUILTINS[name].result_type is bool
    return isinstance(node, nodes.Logical | nodes.IsNull)


def _is_text(node: Node) -> bool:
    return isinstance(node, nodes.Constant) and isinstance(node.value, str)
