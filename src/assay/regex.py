"""Users' regular expressions. They run on RE2, whose time is linear in the text."""

from collections.abc import Callable, Iterator
from typing import Any

import re2

escape: Callable[[str], str] = re2.escape


class InvalidRegex(ValueError):
    def __init__(self, reason: str) -> None:
        self.message = f"Invalid regular expression ({reason})"
        self.advice = "Patterns use RE2's syntax, which has no look-around and no back-references."
        if reason.endswith("\\u"):
            self.advice = r"Write a character as `\x{4e00}`, or a script as `\p{Han}`."
        super().__init__(f"{self.message}. {self.advice}")


class Regex:
    """It searches UTF-8, because the binding spends longer on a string's offsets than RE2 on the search."""

    def __init__(
        self, source: str, *, ignore_case: bool = False, dot_all: bool = False, max_memory: int = 2**23
    ) -> None:
        options = re2.Options()
        options.log_errors = False
        options.case_sensitive = not ignore_case
        options.dot_nl = dot_all
        options.max_mem = max_memory
        try:
            compiled = re2.compile(source.encode(), options)
        except re2.error as error:
            raise InvalidRegex(error.args[0].decode(errors="replace")[:100]) from None
        self.source = source
        self.groups: int = compiled.groups
        self.instructions: int = compiled.programsize
        self.search: Callable[[bytes], Any] = compiled.search
        self.finditer: Callable[[bytes], Iterator[Any]] = compiled.finditer
