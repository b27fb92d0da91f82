"""Regular expressions and LIKE. Both run on RE2, whose time is linear in the text."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import re2

from assay.hog.errors import Failure
from assay.hog.execution import Execution

MAX_PATTERN_LENGTH = 50_000

# A search cannot be interrupted, and at worst it visits every instruction of the pattern for every byte.
_VISITS_PER_SECOND = 500_000_000
_TRIVIAL_VISITS = 1_000_000


class Pattern:
    """It works on UTF-8, because the binding spends longer on converting offsets than RE2 on searching."""

    def __init__(self, source: str, ignore_case: bool) -> None:
        if len(source) > MAX_PATTERN_LENGTH:
            raise Failure(f"A pattern can have at most {MAX_PATTERN_LENGTH:,} characters")
        options = re2.Options()
        options.log_errors = False
        options.case_sensitive = not ignore_case
        options.max_mem = 2**21
        try:
            self._regex = re2.compile(source.encode(), options)
        except re2.error as error:
            reason = error.args[0].decode(errors="replace")[:100]
            advice = "Patterns use RE2's syntax, which has no look-around and no back-references."
            if reason.endswith("\\u"):
                advice = r"Write a character as `\\x{4e00}`, or a script as `\\p{Han}`."
            raise Failure(f"Invalid regular expression ({reason})", advice) from None
        self._size: int = self._regex.programsize
        self._trivial_length = _TRIVIAL_VISITS // (self._size + 1)
        self.groups: int = self._regex.groups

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
        run.afford(self._size * len(data) / _VISITS_PER_SECOND)


@lru_cache(maxsize=256)
def pattern(source: str, ignore_case: bool) -> Pattern:
    return Pattern(source, ignore_case)


def like(run: Execution, text: str, wanted: str, ignore_case: bool) -> bool:
    """Hog's LIKE is a search: it is not anchored, and its wildcards do not cross a newline."""
    wanted = wanted.strip("%")
    if "%" not in wanted and "_" not in wanted:
        if not ignore_case:
            return wanted in text
        if wanted.isascii():  # Bytes change case several times faster than text with one accent in it.
            return wanted.lower().encode() in text.encode().lower()
        # Lower case has one exception to being letter by letter: a sigma at the end of a word.
        return wanted.lower().replace("ς", "σ") in text.lower().replace("ς", "σ")
    return pattern(re2.escape(wanted).replace("\\%", ".*").replace("_", "."), ignore_case).found_in(run, text)
