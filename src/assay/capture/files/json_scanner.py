"""Walks a JSON document of any size, a value at a time.

The standard library finds where each value ends. Streaming parsers in C give up on a whole file for one NaN
or half an emoji.
"""

import json
import re
from collections.abc import Iterator

from assay.capture.files.rows import MAX_ROW_LENGTH, TOO_LONG, UnreadableFile

_SPACE = re.compile(r"\s*")
READ_AHEAD = 1 << 16
_LONGEST_NUMBER = 64
_skip_value = json.JSONDecoder(strict=False, parse_int=len, parse_float=len).raw_decode


class JsonScanner:
    def __init__(self, pieces: Iterator[str], first_line: int = 1) -> None:
        self._pieces = pieces
        self._buffer = ""
        self._at = 0
        self._held = 0
        """The characters of the row so far, which may be read in many values."""
        self.line = first_line

    def peek(self) -> str:
        """The next character that is not a space, or '' at the end."""
        while True:
            self._advance(_SPACE.match(self._buffer, self._at).end())  # type: ignore[union-attr]
            if self._at < len(self._buffer) or not self._read_more():
                return self._buffer[self._at : self._at + 1]

    def take(self, character: str) -> None:
        if self.peek() != character:
            raise UnreadableFile(f"This is not JSON: Expecting {character!r}.", f"line {self.line}")
        self._advance(self._at + 1)

    def members(self, brackets: str) -> Iterator[None]:
        """Stops before each member of the array or object that begins here, for the caller to read it."""
        self.take(brackets[0])
        while self.peek() != brackets[1]:
            yield
            if self.peek() != brackets[1]:
                self.take(",")
        self.take(brackets[1])

    def value(self) -> str:
        """The text of the next value."""
        self.peek()
        end = self._end_of_value()
        text = self._buffer[self._at : end]
        self._advance(end)
        self._held += len(text)
        return text

    def release(self) -> None:
        """Says that the values so far have been passed on, and no longer count towards the limit."""
        self._held = 0

    def _end_of_value(self) -> int:
        while True:
            try:
                end = _skip_value(self._buffer, self._at)[1]
                if self._held + end - self._at > MAX_ROW_LENGTH:
                    break
                if end + _LONGEST_NUMBER < len(self._buffer) or not self._read_more():
                    return end
            except json.JSONDecodeError as error:
                is_cut = error.msg.startswith("Unterminated") or error.pos + _LONGEST_NUMBER > len(error.doc)
                if is_cut and len(self._buffer) - self._at > MAX_ROW_LENGTH:
                    break
                if not (is_cut and self._read_more()):
                    self._advance(error.pos)
                    raise UnreadableFile(f"This is not JSON: {error.msg}.", f"line {self.line}") from None
            except RecursionError:
                raise UnreadableFile("The row is nested too deeply.", f"line {self.line}") from None
        advice = "The rows must be in an array at the top, or in one that the top object holds."
        raise UnreadableFile(f"{TOO_LONG} {advice}", f"line {self.line}")

    def _advance(self, to: int) -> None:
        self.line += self._buffer.count("\n", self._at, to)
        self._at = to

    def _read_more(self) -> bool:
        """At least doubles what is unread, so that a long value is scanned only a few times."""
        pieces = []
        wanted = max(READ_AHEAD, len(self._buffer) - self._at)
        while wanted > 0 and (piece := next(self._pieces, "")):
            pieces.append(piece)
            wanted -= len(piece)
        if pieces:
            self._buffer = "".join([self._buffer[self._at :], *pieces])
            self._at = 0
        return bool(pieces)
