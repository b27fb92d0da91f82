"""Built-ins for text."""

import re
from typing import Any

from assay.hog.errors import Failure
from assay.hog.execution import Execution
from assay.hog.library.registry import builtin
from assay.hog.printing import character_width, joined, to_string
from assay.hog.values import NUMBERS, describe

STRING_OVERHEAD = 60

_EDIT_CELLS_PER_SECOND = 10**10
_EDIT_BYTES_PER_CHARACTER = 32
# Chinese and Japanese are written without spaces, so each of their characters counts as a word.
_UNSPACED = "[\u3041-\u30fa\u3400-\u9fff]"
_THEIR_PUNCTUATION = "[\u3001-\u303f\u30fb\u30fc\uff01-\uff0f\uff1a-\uff20]"


@builtin("concat")
def concat(run: Execution, value: Any, *more: Any) -> str:
    """The values joined as text. Null is `''`."""
    return joined(run, (value, *more))


@builtin("length")
def length(value: Any) -> int | None:
    """Characters of a string, elements of an array or keys of an object. Null for null."""
    try:
        return None if value is None else len(value)
    except TypeError:
        raise Failure(f"`length` needs a string, an array or an object, not {describe(value)}") from None


@builtin("empty")
def empty(value: Any) -> bool:
    """Whether it is null, `''`, `[]` or `{}`. A number or a boolean is never empty."""
    return not value and type(value) not in NUMBERS


@builtin("notEmpty")
def not_empty(value: Any) -> bool:
    """The opposite of `empty`."""
    return not empty(value)


@builtin("lower", on_null=None)
def lower(text: str) -> str:
    """In lower case. Null for null."""
    return text.lower()


@builtin("upper", on_null=None)
def upper(text: str) -> str:
    """In upper case. Null for null."""
    return text.upper()


@builtin("reverse")
def reverse(value: Any) -> Any:
    """A string or an array backwards."""
    if not isinstance(value, (str, list, tuple)):
        raise Failure(f"`reverse` needs a string or an array, not {describe(value)}")
    return value[::-1]


@builtin("trim", on_null=None)
def trim(text: str, character: str | None = None) -> str:
    """Without white space, or the given character, at either end. A longer `character` gives `''`."""
    if character and len(character) > 1:
        return ""
    return text.strip(character or None)


@builtin("trimLeft", on_null=None)
def trim_left(text: str, character: str | None = None) -> str:
    """As `trim`, at the start only."""
    if character and len(character) > 1:
        return ""
    return text.lstrip(character or None)


@builtin("trimRight", on_null=None)
def trim_right(text: str, character: str | None = None) -> str:
    """As `trim`, at the end only."""
    if character and len(character) > 1:
        return ""
    return text.rstrip(character or None)


@builtin("replaceOne")
def replace_one(text: str, old: str, new: str) -> str:
    """With the first `old` replaced."""
    return text.replace(old, new, 1)


@builtin("replaceAll")
def replace_all(run: Execution, text: str, old: str, new: str) -> str:
    """With every `old` replaced."""
    if len(new) > len(old):
        run.reserve(text.count(old) * len(new) * character_width(text, new))
    return text.replace(old, new)


@builtin("splitByString")
def split_by_string(run: Execution, separator: str, text: str, most: int | None = None) -> list[str]:
    """The pieces between separators; with `most`, only that many. An empty separator gives the characters."""
    run.reserve(len(text) + text.count(separator) * STRING_OVERHEAD)
    pieces = text.split(separator) if separator else list(text)
    return pieces if most is None or most < 0 else pieces[:most]


@builtin("substring", on_wrong_type="")
def substring(text: str, start: float, length: float | None = None) -> str:
    """From `start`, which counts from 1. `''` if `start` is below 1, or for null."""
    if start < 1:
        return ""
    first = int(start) - 1
    return text[first:] if length is None else text[first : first + max(int(length), 0)]


@builtin("startsWith", on_wrong_type=False)
def starts_with(text: str, prefix: str) -> bool:
    """Whether it begins with `prefix`. False for null."""
    return text.startswith(prefix)


@builtin("endsWith", on_wrong_type=False)
def ends_with(text: str, suffix: str) -> bool:
    """Whether it ends with `suffix`. False for null."""
    return text.endswith(suffix)


@builtin("position", on_wrong_type=0)
def position(run: Execution, text: str, wanted: Any, _start: Any = None) -> int:
    """Where `wanted` first stands, counting from 1, or 0."""
    return text.find(wanted if type(wanted) is str else to_string(run, wanted)) + 1


@builtin("positionCaseInsensitive", on_wrong_type=0)
def position_case_insensitive(run: Execution, text: str, wanted: Any, _start: Any = None) -> int:
    """As `position`, ignoring case."""
    return text.lower().find(to_string(run, wanted).lower()) + 1


@builtin("multiSearchAnyCaseInsensitive", on_wrong_type=0)
def multi_search(run: Execution, text: str, needles: list[Any]) -> int:
    """1 if the text holds any of the needles, ignoring case; otherwise 0."""
    text = text.lower()
    return int(any(run.timed(to_string(run, needle).lower() in text) for needle in needles))


@builtin("wordCount", on_null=0)
def word_count(run: Execution, text: str) -> int:
    """Words between white space. Each Chinese or Japanese character counts as one. 0 for null."""
    run.reserve(len(text) * 10)
    characters = 0
    if not text.isascii():
        text, characters = re.subn(_UNSPACED, " ", re.sub(_THEIR_PUNCTUATION, " ", text))
    return characters + len(text.split())


@builtin("editDistance")
def edit_distance(run: Execution, first: str, second: str) -> int:
    """The fewest insertions, deletions and substitutions of a character that turn one into the other."""
    from rapidfuzz.distance import Levenshtein

    run.afford(len(first) * len(second) / _EDIT_CELLS_PER_SECOND)
    run.reserve(max(len(first), len(second)) * _EDIT_BYTES_PER_CHARACTER)
    return Levenshtein.distance(first, second)
