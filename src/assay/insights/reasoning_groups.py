"""Sorts the reasoning of failed results into groups that say the same thing, without a model."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from math import sqrt

LONGEST_TEXT = 400
"""Characters of a reasoning that are compared."""

_SIMILAR = 0.55
# A wording that recurs this often is a message of its own, however much it resembles another.
_ESTABLISHED = 5
# Rare wordings are compared with this many of the largest groups, which keeps the work linear.
_MOST_LEADERS = 300

_MASKS = [
    (re.compile(pattern, re.ASCII), mask)
    for pattern, mask in [
        (r"https?://[!-~]+", "<url>"),
        (r"(?<![\w.+-])[\w.+-]+@[\w-]+\.[\w.-]*\w", "<email>"),
        (r"\"[^\"]*\"|(?<!\w)'[^']*'(?!\w)|`[^`]*`|“[^”]*”|‘[^’]*’|「[^」]*」|『[^』]*』|«[^»]*»", "<value>"),
        (r"(?<![\w-])(?=[\w-]*\d)(?=[\w-]*[A-Za-z])(?!\d+[a-z]{1,3}\b)[\w-]{5,}", "<id>"),
        (r"(?:(?<!\w)-)?\d+(?:[.,:/-]\d+)*", "<n>"),
        (r"(<\w+>)(?:, ?\1)+", r"\1"),
    ]
]
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"  # Thai, kana and Han have no spaces between words
_TERM = re.compile(rf"<\w+>|([{_UNSPACED}]+)|([^\W{_UNSPACED}]+)")
_ENDING = re.compile(r"(?<=\w{3})(?:ing|ed|es|e|s|ly)$")
_FILLER = re.compile(
    r"an?|the|and|or|but|of|to|in|on|at|by|for|with|from|as|about|is|are|was|were|be|been|it|its|s|t|this|that"
    r"|which|has|have|had|do|does|did|their|they|so|because|assistant|response|reply|answer|output|user|ai"
)


@dataclass
class ReasoningGroup:
    pattern: str
    """The most common wording, with numbers, ids and quoted values masked."""
    count: int = 0
    members: list[int] = field(default_factory=list)
    """Positions in the texts that were grouped. The first has the wording of `pattern`."""


def group_reasonings(texts: Sequence[str], counts: Sequence[int] | None = None) -> list[ReasoningGroup]:
    """Group texts, largest group first. `counts` says how many results each text stands for."""
    groups: list[ReasoningGroup] = []
    leaders = _Leaders()
    for wording in _by_wording(texts, counts or [1] * len(texts)):
        terms = _terms(wording.pattern)
        if wording.count < _ESTABLISHED and (group := leaders.nearest(terms)):
            group.count += wording.count
            group.members += wording.members
        else:
            groups.append(wording)
            leaders.add(wording, terms)
    return sorted(groups, key=lambda group: -group.count)


def mask(text: str) -> str:
    """Replace what differs from one failure to the next with `<n>`, `<id>`, `<value>` and the like."""
    text = " ".join(unicodedata.normalize("NFKC", text[:LONGEST_TEXT]).split())
    for pattern, replacement in _MASKS:
        text = pattern.sub(replacement, text)
    return text


def _by_wording(texts: Sequence[str], counts: Sequence[int]) -> list[ReasoningGroup]:
    patterns = {text: mask(text) for text in set(texts)}
    wordings: dict[str, ReasoningGroup] = {}
    for position, (text, count) in enumerate(zip(texts, counts, strict=True)):
        wording = wordings.setdefault(patterns[text].casefold().rstrip(".。"), ReasoningGroup(patterns[text]))
        wording.count += count
        wording.members.append(position)
    return sorted(wordings.values(), key=lambda wording: -wording.count)


def _terms(pattern: str) -> set[str]:
    terms: set[str] = set()
    for unspaced, word in _TERM.findall(pattern.casefold()):
        if unspaced:
            terms.update(unspaced[start : start + 2] for start in range(max(len(unspaced) - 1, 1)))
        elif word and not _FILLER.fullmatch(word):
            terms.add(_ENDING.sub("", word))
    return terms


class _Leaders:
    """The first wording of each group, indexed by its terms."""

    def __init__(self) -> None:
        self._groups: list[tuple[ReasoningGroup, int]] = []
        self._holding: defaultdict[str, list[int]] = defaultdict(list)

    def add(self, group: ReasoningGroup, terms: set[str]) -> None:
        if len(self._groups) < _MOST_LEADERS:
            for term in terms:
                self._holding[term].append(len(self._groups))
            self._groups.append((group, len(terms)))

    def nearest(self, terms: set[str]) -> ReasoningGroup | None:
        shared: Counter[int] = Counter()
        for term in terms:
            shared.update(self._holding.get(term, ()))
        cosine = {at: common / sqrt(len(terms) * self._groups[at][1]) for at, common in shared.items()}
        best = max(cosine, key=lambda at: (cosine[at], -at), default=None)
        return self._groups[best][0] if best is not None and cosine[best] >= _SIMILAR else None
