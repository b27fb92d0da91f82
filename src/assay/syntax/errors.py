"""Errors that point at a place in a program or a query."""

import difflib
from collections.abc import Iterable

from assay.errors import InvalidInput

_EXCERPT_REACH = 60


class SourceError(InvalidInput):
    """Something is wrong at offset `at` of `source`. Lines and columns count from 1."""

    def __init__(self, message: str, source: str = "", at: int = 0, suggestion: str | None = None) -> None:
        self.message = message
        self.source = source
        self.at = at
        self.suggestion = suggestion
        self.line = source.count("\n", 0, at) + 1
        self.column = at - source.rfind("\n", 0, at)
        text = f"{message.rstrip('.')}. {suggestion}" if suggestion else message
        super().__init__(f"line {self.line}, column {self.column}: {' '.join(text.splitlines())}")

    @property
    def excerpt(self) -> str:
        """The source line, or the part of a long one that matters, over a caret."""
        before = self.source[self.at - min(self.column - 1, _EXCERPT_REACH) : self.at]
        after = self.source[self.at : self.at + _EXCERPT_REACH].partition("\n")[0]
        return f"{before}{after.rstrip()}\n{' ' * len(before)}^".replace("\t", " ")


class ParseError(SourceError):
    """The text does not follow the grammar, or is past a limit of size or nesting."""

    default_code = "syntax_error"


def did_you_mean(name: str, known: Iterable[str]) -> str | None:
    """Suggest the known name that is closest to a mistyped one, if any is close."""
    spellings = {candidate.lower(): candidate for candidate in known}
    closest = difflib.get_close_matches(name[:100].lower(), spellings, n=1, cutoff=0.7)
    return f"Did you mean `{spellings[closest[0]]}`?" if closest else None
