"""Hog's syntax tree to a Python function.

Every piece of Python comes from a fixed template in these modules. A program supplies only constants: its
variables get made-up names, and `a.b` is a dict lookup, so it has no way to name anything of Python's.

Each class builds on the one before: `Emitter`, `OperatorCompiler`, `ExpressionCompiler`, `CallCompiler`
and `Compiler`.
"""
