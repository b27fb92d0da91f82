"""Calls by name: of the program's own functions, and of built-ins."""

from collections.abc import Sequence

from assay.hog.compiler.expressions import ExpressionCompiler
from assay.hog.compiler.templates import Code
from assay.hog.errors import HogCompileError
from assay.hog.library import BUILTINS, Builtin
from assay.syntax import nodes
from assay.syntax.errors import did_you_mean
from assay.syntax.nodes import Expr

MAX_ARGUMENTS = 300

_BY_LOWER_CASE = {name.lower(): builtin for name, builtin in BUILTINS.items()}
_OF_TEXT_OR_ARRAY = ("length", "empty", "notEmpty", "reverse", "JSONLength")
_NOT_FOR_EVALUATIONS = ("sleep", "run", "sql", "import", "inCohort", "notInCohort", "fetch")
_HABITS = {
    "len": "length",
    "str": "toString",
    "int": "toInt",
    "float": "toFloat",
    "split": "splitByString",
    "join": "arrayStringConcat",
    "replace": "replaceAll",
    "map": "arrayMap",
    "filter": "arrayFilter",
    "sum": "arraySum",
    "min": "min2",
    "max": "max2",
    **dict.fromkeys(("elif", "elseif"), "else if"),
    "contains": "text contains 'word'",
}


class CallCompiler(ExpressionCompiler):
    def call(self, node: nodes.Call) -> Code:
        if len(node.arguments) > MAX_ARGUMENTS:
            raise self.error(node, f"A call can have at most {MAX_ARGUMENTS} arguments")
        if variable := self.scopes.find(node.name):
            most = variable.parameter_count
            if most is not None and len(node.arguments) > most:
                message = f"Too many arguments: `{node.name}` takes {most}, not {len(node.arguments)}"
                raise self.error(node, message)
            return self.code("F(ARGUMENTS)", F=self.place(variable), ARGUMENTS=self.operands(node.arguments))
        builtin = _BY_LOWER_CASE.get(node.name.lower()) if self.is_filter else BUILTINS.get(node.name)
        if builtin is None:
            raise self._unknown_function(node)
        if complaint := builtin.miscounted(len(node.arguments)):
            raise self.error(node, complaint.message, complaint.suggestion)
        if lazy := _as_syntax(builtin.name, node.arguments, node.at):
            return self.expression(lazy)
        return self._builtin(builtin, node.arguments)

    def _builtin(self, builtin: Builtin, arguments: Sequence[Expr]) -> Code:
        for parameter, argument in zip(builtin.parameters, arguments, strict=False):
            if parameter.name == "regex":
                self.check_pattern(argument)
        codes = self.operands(arguments)
        if builtin.name in _OF_TEXT_OR_ARRAY and len(codes) == 1 and self.survey.means_text(arguments[0]):
            codes = [self.code("_a if type(_a := A) is str else operators.parts_as_text(_a)", A=codes[0])]
        code = self._guarded(builtin, codes)
        if builtin.allocates:
            code = self.code("run.keep(A)", code.type, A=code)
        return self.timed(code)

    def _guarded(self, builtin: Builtin, arguments: list[Code]) -> Code:
        """Call the function itself if the arguments have its types, and otherwise have them converted."""
        doubts = {
            place: parameter.types
            for place, (parameter, code) in enumerate(zip(builtin.each_parameter(), arguments, strict=False))
            if parameter.types and code.type not in parameter.types
        }
        direct = "F(run, ARGUMENTS)" if builtin.takes_run else "F(ARGUMENTS)"
        if not doubts:
            return self.code(direct, builtin.result_type, F=builtin.function, ARGUMENTS=arguments)
        kept = [code if code.is_constant else self.local() for code in arguments]
        pairs = zip(kept, arguments, strict=True)
        evaluations = [self.code("(A := B)", A=local, B=code) for local, code in pairs if local is not code]
        tests = [self.code("type(A) in TYPES", A=kept[place], TYPES=doubts[place]) for place in doubts]
        if evaluations:
            tests.insert(0, self.code("(EVALUATIONS,)", EVALUATIONS=evaluations))
        return self.code(
            f"{direct} if FIT else CONVERTING(run, ARGUMENTS)",
            builtin.result_type,
            F=builtin.function,
            CONVERTING=builtin.converting,
            ARGUMENTS=kept,
            FIT=self.logical("and", tests),
        )

    def _unknown_function(self, node: nodes.Call) -> HogCompileError:
        name = node.name
        if name in _NOT_FOR_EVALUATIONS:
            return self.error(node, f"`{name}` is not available: a program sees only its globals")
        if name in self.survey.declared_functions:
            advice: str | None = (
                "A function must be declared before its first use, in the same block or outside."
            )
        elif name in _HABITS:
            advice = f"Did you mean `{_HABITS[name]}`?"
        else:
            advice = did_you_mean(name, [*BUILTINS, *self.scopes.names()])
        return self.error(node, f"Unknown function `{name[:60]}`", advice)


def _as_syntax(name: str, arguments: Sequence[Expr], at: int) -> Expr | None:
    """The operator that a built-in stands for, if it must not evaluate all of its arguments."""
    match name:
        case "and" | "or":
            return nodes.Logical(name, tuple(arguments), at=at)
        case "ifNull":
            return nodes.Binary("??", *arguments, at=at)
        case "if" | "multiIf":
            branches = tuple(zip(arguments[::2], arguments[1::2], strict=False))
            return nodes.Case(None, branches, arguments[-1] if len(arguments) % 2 else None, at=at)
    return None
