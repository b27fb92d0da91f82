"""Facts about a whole program, gathered before compiling it. They go by name and ignore scope."""

from collections.abc import Iterator

from assay.hog.library import BUILTINS
from assay.syntax import nodes, statements
from assay.syntax.nodes import Expr, Node

FUNCTIONS = (nodes.Lambda, statements.BlockLambda, statements.Function)


class Survey:
    def __init__(self, program: Node) -> None:
        self._nodes = list(program.walk())
        self._bindings = list(self._find_bindings())
        self.captured = names_in_functions(program)
        self.reassigned = {
            node.target.name
            for node in self._nodes
            if isinstance(node, statements.Assign) and isinstance(node.target, nodes.Name)
        }
        self.declared_functions = {n.name for n in self._nodes if isinstance(n, statements.Function)}
        self.has_try = any(isinstance(node, statements.Try) for node in self._nodes)
        self.may_change_a_global = self._may_change_a_global()
        self._content_names = self._find_content_names()
        self._opens_content = any(self._is_content(array) for node in self._nodes for array in _arrays(node))

    def means_text(self, node: Expr) -> bool:
        """Whether this is a message's `content`, in a program that nowhere treats content as an array."""
        return not self._opens_content and self._is_content(node)

    def _find_bindings(self) -> Iterator[tuple[str | None, Expr | None]]:
        """Each name that is given a value, with the expression if there is one."""
        for node in self._nodes:
            match node:
                case statements.Let(name, value) | statements.Assign(nodes.Name(name), value):
                    yield name, value
                case statements.ForIn(key, name):
                    yield from ((key, None), (name, None))
                case nodes.Lambda() | statements.BlockLambda() | statements.Function():
                    yield from ((name, None) for name in node.parameters)

    def _may_change_a_global(self) -> bool:
        """False if every container that is assigned into was written out as a literal in the program."""
        foreign = {name for name, value in self._bindings if not isinstance(value, nodes.Dict | nodes.Array)}
        changed = (
            node.target.target
            for node in self._nodes
            if isinstance(node, statements.Assign) and not isinstance(node.target, nodes.Name)
        )
        return any(not isinstance(target, nodes.Name) or target.name in foreign for target in changed)

    def _find_content_names(self) -> set[str | None]:
        parameters = {n.name: n.parameters for n in self._nodes if isinstance(n, statements.Function)}
        parameters |= {name: v.parameters for name, v in self._bindings if name and isinstance(v, FUNCTIONS)}
        calls = (node for node in self._nodes if isinstance(node, nodes.Call))
        passed = [pair for c in calls for pair in zip(parameters.get(c.name, ()), c.arguments, strict=False)]
        self._content_names = set()
        for name, value in [*self._bindings, *passed] * 2:  # A function stands before the calls to it.
            if self._is_content(value):
                self._content_names.add(name)
        return self._content_names

    def _is_content(self, node: Expr | None) -> bool:
        match node:
            case nodes.Member(_, "content") | nodes.Index(_, nodes.Constant("content")):
                return True
            case nodes.Name(name):
                return name in self._content_names
            case nodes.Binary("??", first) | nodes.Call("ifNull" | "coalesce", (first, *_)):
                return self._is_content(first)
            case nodes.Case(_, branches, otherwise):
                return any(map(self._is_content, [otherwise, *(value for _, value in branches)]))
        return False


def _arrays(node: Node) -> list[Expr]:
    """The operands that `node` expects may be arrays."""
    match node:
        case nodes.Index(array) | statements.ForIn(_, _, array) | nodes.Call("typeof", (array,)):
            return [array]
        case nodes.Call(name, arguments) if name in BUILTINS and name.startswith(("array", "keys", "values")):
            return list(arguments)
    return []


def names_in_functions(tree: Node) -> set[str]:
    """The names that are mentioned inside any function or lambda."""
    if isinstance(tree, FUNCTIONS):
        return {node.name for node in tree.walk() if isinstance(node, nodes.Name | nodes.Call)}
    return set().union(*map(names_in_functions, tree.children()))


def literal_bytes(tree: Node) -> int:
    """About the most that one pass through this code allocates, apart from what built-ins account for."""
    size = 0
    for node in tree.walk():
        if isinstance(node, nodes.Array | nodes.Tuple | nodes.Dict):
            size += 200 + 80 * len(node.items)
        elif isinstance(node, (*FUNCTIONS, statements.Catch, nodes.Interval)):
            size += 500
        elif isinstance(node, statements.Assign) and not isinstance(node.target, nodes.Name):
            size += 100
    return size
