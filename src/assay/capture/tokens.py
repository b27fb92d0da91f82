"""Looks for a project's token in a body without parsing it, so that a stranger's request costs little.

What it finds says only who pays for the parsing. The parser then says whose events they are.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress

import msgspec

LONGEST_MATCH = 2000
# One pattern for each key, since a pattern with a fixed start is found ten times as fast.
_WRITTEN_TOKENS = [
    re.compile(key + rb'"\s{0,300}:\s{0,300}("(?:[^"\\]|\\.){1,600}+")') for key in (b"api_key", b"token")
]


def find_project(pieces: Iterable[bytes], projects: Mapping[str, int], most_bytes: int) -> int | None:
    """The first of `projects`, which are by token, that is named in about the first `most_bytes`."""
    overlap = b""
    for piece in pieces:
        text = overlap + piece
        for token in _tokens_in(text):
            if token in projects:
                return projects[token]
        most_bytes -= len(piece)
        if most_bytes <= 0:
            break
        overlap = text[-LONGEST_MATCH:]
    return None


def _tokens_in(text: bytes) -> Iterator[str]:
    for pattern in _WRITTEN_TOKENS:
        for quoted in dict.fromkeys(pattern.findall(text)):
            with suppress(ValueError):
                yield msgspec.json.decode(quoted)
