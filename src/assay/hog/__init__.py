"""Hog, compiled to Python code objects: `assay.hog.compile(source).run(globals).result`."""

from assay.hog.errors import HogCompileError, HogError, HogLimitError, HogRuntimeError
from assay.hog.program import Program, ProgramRun, compile, compile_expression

__all__ = [
    "HogCompileError",
    "HogError",
    "HogLimitError",
    "HogRuntimeError",
    "Program",
    "ProgramRun",
    "compile",
    "compile_expression",
]
