"""Built-ins for LIKE patterns and regular expressions. The compiler checks a constant `regex`."""

import re
from itertools import islice
from typing import Any

from assay.hog import operators
from assay.hog.errors import Failure
from assay.hog.execution import Execution
from assay.hog.library.registry import builtin
from assay.hog.library.text import STRING_OVERHEAD
from assay.hog.patterns import pattern

_GROUP_REFERENCE = re.compile(rb"\\([0-9\\])")


@builtin("like")
def like(run: Execution, text: Any, wanted: Any) -> bool:
    """`text like wanted`."""
    return operators.like(run, text, wanted)


@builtin("ilike")
def ilike(run: Execution, text: Any, wanted: Any) -> bool:
    """`text ilike wanted`."""
    return operators.like(run, text, wanted, True)


@builtin("notLike")
def not_like(run: Execution, text: Any, wanted: Any) -> bool:
    """`text not like wanted`."""
    return not like(run, text, wanted)


@builtin("notILike")
def not_ilike(run: Execution, text: Any, wanted: Any) -> bool:
    """`text not ilike wanted`."""
    return not ilike(run, text, wanted)


@builtin("match")
def match(run: Execution, text: Any, regex: str | None) -> bool:
    """Whether the regex matches anywhere. False for null."""
    if text is None or regex is None:
        return False
    return pattern(regex, False).found_in(run, text if type(text) is str else operators.matchable(text))


@builtin("extractRegex")
def extract_regex(run: Execution, text: Any, regex: str | None) -> str:
    """The first match: its first group if the regex has one, else all of it. `''` if there is none."""
    if text is None or regex is None:
        return ""
    return "".join(_extracted(run, operators.matchable(text), regex, 1))


@builtin("extractAll")
def extract_all(run: Execution, text: str | None, regex: str) -> list[str]:
    """Every match, each as `extractRegex` gives it."""
    return [] if text is None else _extracted(run, text, regex, None)


def _extracted(run: Execution, text: str, regex: str, most: int | None) -> list[str]:
    compiled = pattern(regex, False)
    group = min(compiled.groups, 1)
    found = []
    for each in islice(compiled.matches(run, text.encode()), most):
        data = each[group] or b""
        run.reserve(len(data) + STRING_OVERHEAD)
        found.append(data.decode())
    return found


@builtin("replaceRegexpOne")
def replace_regexp_one(run: Execution, text: str, regex: str, replacement: str) -> str:
    r"""With the first match replaced. In `replacement`, `'\\1'` is the first group, `'\\0'` the match."""
    return _replaced(run, text, regex, replacement, 1)


@builtin("replaceRegexpAll")
def replace_regexp_all(run: Execution, text: str, regex: str, replacement: str) -> str:
    """As `replaceRegexpOne`, for every match."""
    return _replaced(run, text, regex, replacement, None)


def _replaced(run: Execution, text: str, regex: str, replacement: str, most: int | None) -> str:
    compiled = pattern(regex, False)
    data = text.encode()
    run.reserve(replacement.count("\\") * STRING_OVERHEAD)
    template = _GROUP_REFERENCE.split(replacement.encode())  # Text and references take turns.
    if any(reference.isdigit() and int(reference) > compiled.groups for reference in template[1::2]):
        raise Failure(f"The replacement refers to a group, but the regex has only {compiled.groups}")
    result = bytearray()
    done = 0
    for each in islice(compiled.matches(run, data), most):
        result += data[done : each.start()]
        for place, piece in enumerate(template):
            is_group_number = place % 2 == 1 and piece.isdigit()
            expanded = (each[int(piece)] or b"") if is_group_number else piece
            run.reserve(len(expanded))
            result += expanded
        done = each.end()
    return (result + data[done:]).decode()
