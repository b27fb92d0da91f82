"""Regular expressions and LIKE, held to a run's budgets."""

from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any

from assay.hog.errors import Failure
from assay.hog.execution import Execution
from assay.regex import InvalidRegex, Regex, escape

MAX_PATTERN_LENGTH = 50_000

_MEMORY_PER_PATTERN = 2**21
# A search cannot be interrupted, and at worst it visits every instruction of the pattern for every byte.
_VISITS_PER_SECOND = 500_000_000
_TRIVIAL_VISITS = 1_000_000


class Pattern:
    def __init__(self, source: str, ignore_case: bool) -> None:
        if len(source) > MAX_PATTERN_LENGTH:
            raise Failure(f"A pattern can have at most {MAX_PATTERN_LENGTH:,} characters")
        try:
            self._regex = Regex(source, ignore_case=ignore_case, max_memory=_MEMORY_PER_PATTERN)
        except InvalidRegex as error:  # In a Hog string, a backslash is written twice.
            raise Failure(error.message, error.advice.replace("\\", "\\\\")) from None
        self._trivial_length = _TRIVIAL_VISITS // (self._regex.instructions + 1)
        self.groups = self._regex.groups

    def found_in(self, run: Execution, text: str) -> bool:
        data = text.encode()
        if len(data) > self._trivial_length:
            self._afford(run, data)
        return self._regex.search(data) is not None

    def matches(self, run: Execution, data: bytes) -> Iterator[Any]:
        """Each match in turn. An empty one is given once, and never from the middle of a character."""
        if len(data) > self._trivial_length:
            self._afford(run, data)
        previous = None
        for match in self._regex.finditer(data):
            run.tick()
            start, _ = span = match.span()
            if span != previous and not (start < len(data) and 0x80 <= data[start] < 0xC0):
                yield match
            previous = span

    def _afford(self, run: Execution, data: bytes) -> None:
        run.afford(self._regex.instructions * len(data) / _VISITS_PER_SECOND)


@lru_cache(maxsize=256)
def pattern(source: str, ignore_case: bool) -> Pattern:
    return Pattern(source, ignore_case)


def like_test(wanted: str, ignore_case: bool) -> Callable[[Execution, str], bool]:
    """Hog's LIKE is a search: it is not anchored, and its wildcards do not cross a newline."""
    wanted = wanted.strip("%")
    if "%" in wanted or "_" in wanted:
        source = escape(wanted).replace("\\%", ".*").replace("_", ".")
        return lambda run, text: pattern(source, ignore_case).found_in(run, text)
    if not ignore_case:
        return lambda _, text: wanted in text
    if wanted.isascii():  # Bytes change case several times faster than text with one accent in it.
        data = wanted.lower().encode()
        return lambda _, text: text.encode().lower().find(data) >= 0
    folded = _folded(wanted)
    return lambda _, text: folded in _folded(text)


def _folded(text: str) -> str:
    """Lower case has one exception to being letter by letter: a sigma at the end of a word."""
    return text.lower().replace("ς", "σ")
