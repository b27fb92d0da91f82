"""Hides the matches of a project's patterns from models."""

from collections.abc import Callable
from functools import lru_cache

from assay.regex import Regex

REDACTED = "[redacted]"


def check_pattern(pattern: str) -> str:
    """Raises ValueError for a pattern that cannot be used."""
    if Regex(pattern).search(b"") is not None:
        raise ValueError(f"The pattern {pattern[:60]!r} also matches empty text. Use + in place of *")
    return pattern


@lru_cache(maxsize=64)
def redactor(patterns: tuple[str, ...]) -> Callable[[str], str]:
    """Raises ValueError. All patterns search the original text, so none can break up another's match."""
    compiled = [Regex(pattern) for pattern in patterns]

    def redact(text: str) -> str:
        data = text.encode()
        spans = sorted(match.span() for regex in compiled for match in regex.finditer(data))
        kept = []
        position = 0
        for start, end in spans:
            if end > start >= position:
                kept.append(data[position:start])
            position = max(position, end) if end > start else position
        return REDACTED.encode().join([*kept, data[position:]]).decode(errors="ignore")

    return redact if compiled else str
