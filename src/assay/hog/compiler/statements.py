"""Statements, functions, and the program as a whole."""

import ast
from collections.abc import Sequence
from typing import Any

from assay.hog.compiler.analysis import FUNCTIONS, literal_bytes, names_in_functions
from assay.hog.compiler.calls import CallCompiler
from assay.hog.compiler.scopes import Variable
from assay.hog.compiler.templates import Code
from assay.hog.errors import HogCompileError
from assay.hog.execution import PROGRAM_FILE
from assay.hog.library import BUILTINS
from assay.hog.values import function_label
from assay.syntax import nodes, statements
from assay.syntax.nodes import Expr, Node


class Compiler(CallCompiler):
    def program(self, tree: statements.Block) -> Any:
        """The program as a Python function of an `Execution` and the globals."""
        with self.collecting() as module:
            self.emit("def program(run, globals): BODY", BODY=self._body(tree))
        try:
            exec(compile(ast.Module(module, []), PROGRAM_FILE, "exec", optimize=0), self.namespace)
        except SyntaxError as error:
            message = "Too many loops and `try` blocks are nested here"
            at = (error.lineno or 1) - 1
            raise HogCompileError(message, self.source, at, "Move the inner ones into a function.") from None
        return self.namespace["program"]

    def _body(self, node: Node) -> list[ast.stmt]:
        with self.collecting() as body, self.scopes.block():
            self._statement(node)
        return body

    def _statement(self, node: Node) -> None:
        with self.blaming(node):
            match node:
                case statements.Block(inner):
                    with self.scopes.block():
                        for statement in inner:
                            self._statement(statement)
                case statements.Evaluate(expression):
                    self.emit("_ignored = A", A=self.expression(expression))
                case statements.Let():
                    self._let(node)
                case statements.Assign(target, value):
                    self._assign(target, value)
                case statements.Return(value):
                    self._return(self.expression(value))
                case statements.Throw(value):
                    self.emit("failures.throw(run, A)", A=self.expression(value))
                case statements.If(branches, otherwise):
                    compiled = [(self.expression(test), self._body(body)) for test, body in branches]
                    self._chain(compiled, self._body(otherwise) if otherwise else [])
                case statements.ForLoop():
                    self._loop(node)
                case statements.ForIn():
                    self._for_in(node)
                case statements.Try():
                    self._try(node)
                case statements.Function(name, parameters, body):
                    count = None if name in self.survey.reassigned else len(parameters)
                    variable = self._declare(node, name, count)
                    self._store(variable, self.function(name, parameters, body))

    def _declare(self, node: Node, name: str, parameter_count: int | None = None) -> Variable:
        function = self.scopes.function
        is_boxed = function.loop_depth > 0 and name in self.survey.captured
        variable = Variable(self.new_name(), function, is_boxed, parameter_count)
        if not self.scopes.declare(name, variable):
            advice = f"To give it a new value, write `{name} := ...`."
            raise self.error(node, f"`{name}` is already declared in this block", advice)
        if is_boxed:
            self.emit("BOX = [None]", BOX=self.named(variable.python_name))
        return variable

    def _store(self, variable: Variable, value: Code) -> None:
        self.emit("PLACE = A", PLACE=self.place(variable, to_assign=True), A=value)

    def _let(self, node: statements.Let) -> None:
        if self._refers_to_itself(node):
            variable = self._declare(node, node.name)
            self._store(variable, self.constant(None))
            self._store(variable, self.expression(node.value))
        else:
            value = self.expression(node.value)
            self._store(self._declare(node, node.name), value)

    def _refers_to_itself(self, node: statements.Let) -> bool:
        """A lambda can call itself. Elsewhere in the value, the name keeps any meaning that it had before."""
        name = node.name
        if name not in names_in_functions(node.value):
            return False
        has_meaning = self.scopes.find(name) or name in BUILTINS or name in (self.globals or ())
        return isinstance(node.value, FUNCTIONS) or not has_meaning

    def _assign(self, target: nodes.Name | nodes.Member | nodes.Index, value: Expr) -> None:
        if not isinstance(target, nodes.Name):
            if self.is_global(target):
                advice = "Change a copy: `let p := properties; p.x := 1`."
                raise self.error(target, "A global cannot be changed", advice)
            container = self.expression(target.target)
            key = self.key(target)
            self.emit("access.write(_a := A, _key := KEY, B)", A=container, KEY=key, B=self.expression(value))
        elif variable := self.scopes.find(target.name):
            self._store(variable, self.expression(value))
        else:
            raise self.error(target, f"`{target.name}` is not declared", f"Write `let {target.name} := ...`.")

    def _return(self, value: Code) -> None:
        leaves_hog = self.scopes.function.outer is None and value.type not in (bool, int, float, str)
        self.emit("return values.exported(run, A)" if leaves_hog else "return A", A=value)

    def _chain(self, branches: Sequence[tuple[Code, list[ast.stmt]]], otherwise: list[ast.stmt]) -> None:
        for test, body in reversed(branches):
            otherwise = [self.located(ast.If(test.tree, body, otherwise))]
        self.emit("CHAIN", CHAIN=otherwise)

    def _step_taken(self, repeated: Node) -> None:
        """Charge the budgets for one turn of a loop or one call."""
        if size := literal_bytes(repeated):
            self.emit("run.headroom -= SIZE", SIZE=size)
        self.emit("run.steps += 1\nif monotonic() > run.check_due: run.check()")

    def _loop(self, node: statements.ForLoop) -> None:
        with self.scopes.block():
            if node.start:
                self._statement(node.start)
            with self.collecting() as turn, self.scopes.loop():
                self._step_taken(node)
                self.emit("if not A: break", A=self.expression(node.condition))
                self.emit("BODY", BODY=self._body(node.body))
                if node.step:
                    self.emit("STEP", STEP=self._body(node.step))
            self.emit("while True: TURN", TURN=turn)

    def _for_in(self, node: statements.ForIn) -> None:
        collection = self.expression(node.collection)
        with self.scopes.block():
            key = None if node.key is None else self.place(self._declare(node, node.key))
            value = self.place(self._declare(node, node.value))
            with self.collecting() as turn, self.scopes.loop():
                self._step_taken(node.body)
                self._statement(node.body)
        if key:
            walk = "KEY, VALUE in zip(_keys := run.keep(access.keys(_a := A)), _items := access.values(_a))"
        else:
            walk = "VALUE in (_items := run.keep(access.values(A)))"
        self.emit(f"for {walk}: TURN", KEY=key, VALUE=value, A=collection, TURN=turn)

    def _try(self, node: statements.Try) -> None:
        body = self._body(node.body)
        error = self.local()
        with self.collecting() as passing_on:
            self.emit("raise")
        with self.collecting() as handlers:
            self._chain([self._catch(catch, error) for catch in node.catches], passing_on)
        self.emit(
            "try: BODY\nexcept failures.CATCHABLE as raised:\n ERROR = failures.caught(raised)\n HANDLERS",
            BODY=body,
            ERROR=error,
            HANDLERS=handlers,
        )

    def _catch(self, node: statements.Catch, error: Code) -> tuple[Code, list[ast.stmt]]:
        with self.collecting() as body, self.scopes.block():
            if node.name is not None:
                self._store(self._declare(node, node.name), error)
            self._statement(node.body)
        if node.error_type in (None, "Error"):
            return self.constant(True), body
        return self.code("ERROR['type'] == TYPE", ERROR=error, TYPE=node.error_type), body

    def function(self, name: str, parameters: Sequence[str], body: Node) -> Code:
        """Define a function ahead of the current statement. It captures by reference, so that is as good."""
        with self.scopes.inner_function() as function, self.collecting() as inner:
            arguments = [self._declare(body, parameter).python_name for parameter in parameters]
            self._step_taken(body)
            self._statement(body)
        with self.collecting() as complete:
            self.emit("LABEL", LABEL=function_label(name, len(parameters)))
            if function.nonlocals:
                self.append(ast.Nonlocal(sorted(function.nonlocals)))
            self.emit("BODY", BODY=inner)
        python_name = self.new_name()
        signature = self._signature(arguments, sorted(function.boxes))
        self.append(ast.FunctionDef(python_name, signature, complete, []))
        return self.named(python_name)

    def _signature(self, parameters: list[str], boxes: list[str]) -> ast.arguments:
        """`(a=None, b=None, *, box=box)`: a missing argument is null."""
        return ast.arguments(
            posonlyargs=[],
            args=[self.located(ast.arg(name)) for name in parameters],
            defaults=[self.constant(None).tree for _ in parameters],
            kwonlyargs=[self.located(ast.arg(box)) for box in boxes],
            kw_defaults=[self.named(box).tree for box in boxes],
        )
