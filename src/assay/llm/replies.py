"""Finds the JSON object in a reply that may also hold thinking, prose or a code fence."""

import json
import re
from collections.abc import Collection
from typing import Any

_MAX_STARTS = 200
_OBJECT_START = re.compile(r'\{\s*"(\w*)')
_decode = json.JSONDecoder(strict=False).raw_decode


def objects_in(reply: str, fields: Collection[str]) -> list[dict[str, Any]]:
    """The outermost objects that have one of the fields. Raises ValueError where there is none."""
    text = reply.strip()
    if not text.startswith("{"):
        # Some servers leave out the opening tag. Thinking that never ends holds no answer.
        text = text.rpartition("</think>")[2].partition("<think>")[0]
    found = []
    position = 0
    for _ in range(_MAX_STARTS):
        if not (start := _OBJECT_START.search(text, position)):
            break
        try:
            value, position = _decode(text, start.start())
        except (ValueError, RecursionError):
            if start[1] in fields:  # an object inside it may be a quote from the evaluated text
                raise ValueError("The reply is not valid JSON.") from None
            position = start.end()
            continue
        if not value.keys().isdisjoint(fields):
            found.append(value)
    if not found:
        raise ValueError("The reply holds no JSON object of the form that was asked for.")
    return found
