"""The rows of JSON Lines, or of a JSON document that is an array or an object holding arrays."""

from collections.abc import Iterator
from decimal import Decimal
from itertools import chain
from typing import Any, TextIO

import ijson
import msgspec

from assay.capture.files.columns import is_row
from assay.capture.files.rows import (
    MAX_ROW_LENGTH,
    NOT_TEXT,
    TOO_LONG,
    BadRow,
    Options,
    Refused,
    Row,
    UnreadableFile,
    is_decoded,
    lines_of,
)
from assay.events import strict_json

_PIECE = 1 << 16
_STEPS = {"start_map": 1, "start_array": 1, "end_map": -1, "end_array": -1}


def json_rows(text: TextIO, options: Options) -> Iterator[Row | Refused]:
    lines, head = lines_of(text), []
    for line in lines:
        head.append(line)
        if not line.isspace():
            break
    if not (first := "".join(head).strip()):
        raise UnreadableFile("The file is empty.")
    spans_lines = first.endswith(("[", "{", ",")) or len(first) > MAX_ROW_LENGTH // 2
    if first.startswith("[") or (first.startswith("{") and spans_lines and not _is_whole(first)):
        return _Document(options).rows(chain(head, lines))
    return _line_rows(chain(head, lines), options)


def _is_whole(line: str) -> bool:
    try:
        return bool(_parse(line, set()))
    except BadRow:
        return False


def _line_rows(lines: Iterator[str], options: Options) -> Iterator[Row | Refused]:
    plain = msgspec.json.Decoder(strict_json.plain_type()).decode
    for number, line in enumerate(lines, start=1):
        place = f"line {number}"
        if len(line) == MAX_ROW_LENGTH and not line.endswith("\n"):
            next((rest for rest in lines if rest.endswith("\n")), None)
            yield Refused(place, TOO_LONG)
        elif not line.isspace():
            repairs: set[str] = set()
            try:
                value = plain(line)
            except ValueError:
                try:
                    value = _parse(line, repairs)
                except BadRow as fault:
                    yield Refused(place, str(fault))
                    continue
            if is_row(value, options) or not (held := _held_rows(value, options)):
                yield Row(place, value, repairs=repairs)
            else:
                yield from (Row(f"{place}, item {n}", item) for n, item in enumerate(held, start=1))


def _parse(line: str, repairs: set[str]) -> Any:
    if not is_decoded(line):
        raise BadRow(NOT_TEXT)
    try:
        return strict_json.repair(strict_json.loads(line.rstrip().removesuffix(",")), repairs)
    except ValueError as error:
        where = f"{error.msg} at column {error.colno}" if hasattr(error, "colno") else error  # type: ignore[attr-defined]
        raise BadRow(f"This is not JSON: {where}.") from None


def _held_rows(value: Any, options: Options) -> list[Any]:
    arrays = value.values() if type(value) is dict else [value]
    return [
        item
        for array in arrays
        if type(array) is list and any(is_row(item, options) for item in array)
        for item in array
    ]


class _Document:
    """Builds each top-level value, and takes rows out of its arrays as soon as they are whole."""

    def __init__(self, options: Options) -> None:
        self._options = options
        self._builder = ijson.ObjectBuilder()
        self._depth = self._items = self._unyielded = 0
        self._key = ""
        self._holders: set[str | None] = set()

    def rows(self, lines: Iterator[str]) -> Iterator[Row | Refused]:
        tokens, number, ended = ijson.sendable_list(), 0, True
        parser = ijson.basic_parse_coro(tokens, multiple_values=True)
        try:
            for line in lines:
                number, ended = number + ended, line.endswith("\n")
                for start in range(0, len(line), _PIECE):
                    try:
                        parser.send(line[start : start + _PIECE].encode())
                    finally:
                        yield from self._take(tokens, number)
                    self._count(min(_PIECE, len(line) - start), number)
            parser.close()
        except UnicodeEncodeError:
            raise UnreadableFile(NOT_TEXT, f"line {number}") from None
        except (ijson.JSONError, ValueError) as error:
            cause = str(error).splitlines()[0].rstrip(".")
            raise UnreadableFile(f"This is not JSON: {cause}.", f"line {number}") from None

    def _count(self, length: int, line: int) -> None:
        self._unyielded += length
        if self._unyielded > MAX_ROW_LENGTH:
            advice = "The rows must be in an array at the top, or in one that the top object holds."
            raise UnreadableFile(f"{TOO_LONG} {advice}", f"line {line}")

    def _take(self, tokens: list[tuple[str, Any]], line: int) -> Iterator[Row]:
        for token, value in tokens:
            self._builder.event(token, float(value) if type(value) is Decimal else value)
            self._depth += (step := _STEPS.get(token, 0))
            if self._depth > 2 or step > 0:
                continue
            if token == "map_key":
                self._key = value if self._depth == 1 else self._key
                continue
            for fields in self._finished():
                self._items, self._unyielded = self._items + 1, 0
                place, repairs = f"item {self._items}, ending on line {line}", set[str]()
                yield Row(place, strict_json.repair(fields, repairs), repairs=repairs)
        tokens.clear()

    def _finished(self) -> list[Any]:
        """The rows that the value which has just ended makes whole."""
        top = self._builder.value
        if self._depth == 0:
            held_rows = self._holders or type(top) is list
            self._builder, self._holders = ijson.ObjectBuilder(), set()
            return [] if held_rows else [top]
        if type(top) is list:
            return [top.pop()] if self._depth == 1 else []
        array = top[self._key]
        if self._depth == 1 or type(array) is not list:
            return []
        if self._key not in self._holders:
            if is_row(top, self._options) or not is_row(array[-1], self._options):
                return []
            self._holders.add(self._key)
        finished, array[:] = array[:], []
        return finished
