"""The errors that callers see, and the bare ones that a run raises before they are given a position."""

from collections.abc import Sequence
from typing import Literal

from assay.syntax.errors import SourceError

Limit = Literal["time", "steps", "memory", "depth"]


class HogError(SourceError):
    default_code = "hog_error"


class HogCompileError(HogError):
    default_code = "hog_compile_error"


class HogRuntimeError(HogError):
    default_code = "hog_runtime_error"
    stdout: Sequence[str] = ()
    """What the program had printed."""


class HogLimitError(HogError):
    default_code = "hog_limit_error"
    limit: Limit


class Failure(Exception):
    """An operator or a built-in cannot work with its values. Hog's `catch` takes it."""

    def __init__(self, message: str, suggestion: str | None = None) -> None:
        self.message = message
        self.suggestion = suggestion


class LimitHit(Exception):
    """A budget is spent. Nothing in Hog catches it."""

    def __init__(self, limit: Limit, message: str) -> None:
        self.limit = limit
        self.message = message
