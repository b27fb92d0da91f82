"""Tells when a message is clearly in a language that a model does not read."""

from functools import cache
from typing import Any

# Text without any clue scores 0.007 for each language, so "ok" and emoji are never called foreign.
_UNLIKELY = 0.0015
_LIKELY = 0.4
_NO_LANGUAGE = "zxx"


def foreign_language(text: str, covered: frozenset[str]) -> str | None:
    """The language's ISO 639 code, or None where it may be a covered one."""
    # Each word counts once, or "no no no no" would pile up evidence for some other language.
    ranking = _identifier().rank(" ".join(dict.fromkeys(text.lower().split())))
    language, chance = ranking[0]
    if language in covered or language == _NO_LANGUAGE:
        return None
    chance_of_covered = sum(each for code, each in ranking if code in covered)
    return str(language) if chance >= _LIKELY and chance_of_covered < _UNLIKELY else None


@cache
def _identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
