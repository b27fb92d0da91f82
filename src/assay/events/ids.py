"""Ids and names of a length that lists can show and queries can hold."""

import hashlib

MAX_ID_LENGTH = 1000
"""In characters. Thousands of ids must fit in one query."""

_KEPT_LENGTH = 100


def shortened_id(text: str) -> str:
    """The form in which capture stores an id or a name: the text itself, unless it is over the limit.

    The hash keeps different ids apart, and lets anyone who knows the full id find what was stored under it.
    """
    if len(text) <= MAX_ID_LENGTH:
        return text
    digest = hashlib.sha256(text.encode(errors="replace")).hexdigest()
    return f"{text[:_KEPT_LENGTH]}...{digest}"
