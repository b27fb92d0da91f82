"""Estimates the memory that reading a body takes, before it is spent."""

from functools import cache

from assay.capture import limits
from assay.capture.value_count import JSON_MARKERS

BYTES_FOR_A_VALUE = 100
"""As a Python object with its place in a list or a dict. Numbers take less, and dicts of one key as much."""
_MOST_GROWTH = 48
"""No document grows more than this by parsing. Nested empty lists come closest."""
_WIDEST_CHARACTER = 4
"""One emoji makes Python keep four bytes for every character of its text."""


class NeedsRoom(Exception):
    def __init__(self, size: int) -> None:
        super().__init__(size)
        self.size = size


class Room:
    """The bytes that reading one body may take. Each method raises NeedsRoom where they do not suffice."""

    def __init__(self, size: int = 2**63) -> None:
        self._size = size
        self._taken = 0

    @property
    def left(self) -> int:
        return self._size - self._taken

    def take(self, size: int) -> None:
        """For what stays until the body has been read."""
        self.check(size)
        self._taken += size

    def check(self, size: int) -> None:
        """For what is freed before the next step."""
        if size > self.left:
            raise NeedsRoom(self._taken + size)

    def check_parsing(self, document: bytes, *, copies: int = 1, markers: bytes = JSON_MARKERS) -> None:
        if copies * len(document) * _MOST_GROWTH > self.left:  # most bodies need no closer look
            self.check(copies * parsed_size(document, markers))


def parsed_size(document: bytes, markers: bytes = JSON_MARKERS) -> int:
    is_narrow = document.isascii() and b"\\u" not in document
    text_size = len(document) * (1 if is_narrow else _WIDEST_CHARACTER)
    return text_size + most_values(document, markers) * BYTES_FOR_A_VALUE


def most_values(document: bytes, markers: bytes = JSON_MARKERS) -> int:
    """Markers inside texts count too, since a text that spells JSON may be parsed in its turn."""
    return min(len(document.translate(None, _all_but(markers))), limits.MAX_VALUES)


@cache
def _all_but(markers: bytes) -> bytes:
    """Deleting these takes one pass, where counting takes one for each marker."""
    return bytes(set(range(256)) - set(markers))
