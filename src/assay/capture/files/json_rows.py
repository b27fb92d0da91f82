"""The rows of JSON Lines, or of a JSON document that is an array or an object holding arrays."""

import json
from collections.abc import Iterator
from functools import partial
from itertools import chain
from typing import TextIO

from assay.capture.files.columns import is_row
from assay.capture.files.json_scanner import READ_AHEAD, JsonScanner
from assay.capture.files.rows import (
    MAX_ROW_LENGTH,
    NOT_TEXT,
    TOO_LONG,
    Options,
    Refused,
    Row,
    UnreadableFile,
    is_decoded,
    lines_of,
)
from assay.events import strict_json

Rows = Iterator[Row | Refused]

_FIRST_MEMBERS = 100
_LONG_LINE = 4 << 20
"""A first line of this length may be a whole document, so the file is read as one."""


def json_rows(text: TextIO, options: Options) -> Rows:
    head = []
    for line in iter(partial(text.readline, _LONG_LINE), ""):
        head.append(line)
        if not line.isspace():
            break
    if not (first := "".join(head).strip()):
        raise UnreadableFile("The file is empty.")
    if "\0" in first[:8]:
        raise UnreadableFile(NOT_TEXT)
    if len(head[-1]) == _LONG_LINE or _opens_document(first):
        return _document_rows(JsonScanner(chain(head, iter(partial(text.read, READ_AHEAD), ""))), options)
    return _line_rows(chain(head, lines_of(text)), options)


def _opens_document(line: str) -> bool:
    """An array, or an object that goes on in the next line. Any other first line begins JSON Lines."""
    if line.startswith("{") and line.endswith(("[", "{", ",")):
        return isinstance(_parse("", line), Refused)
    return line.startswith("[")


def _parse(place: str, text: str) -> Row | Refused:
    try:
        return Row(place, strict_json.plain_decoder().decode(text))
    except ValueError:
        if not is_decoded(text):
            return Refused(place, NOT_TEXT)
    try:
        value = strict_json.loads(text.rstrip().removesuffix(","))
        repairs = set[str]()
    except ValueError as error:
        cause = f"{error.msg} (column {error.colno})" if isinstance(error, json.JSONDecodeError) else error
        return Refused(place, f"This is not JSON: {cause}.")
    return Row(place, strict_json.repair(value, repairs), repairs=repairs)


def _line_rows(lines: Iterator[str], options: Options) -> Rows:
    for number, line in enumerate(lines, start=1):
        if len(line) == MAX_ROW_LENGTH and not line.endswith("\n"):
            next((rest for rest in lines if rest.endswith("\n")), None)
            yield Refused(f"line {number}", TOO_LONG)
        elif not line.isspace():
            row = _parse(f"line {number}", line)
            if isinstance(row, Refused) or is_row(row.fields, options) or not _holds_rows(row, options):
                yield row
            else:
                scanner = JsonScanner(iter([line.rstrip().removesuffix(",")]), number)
                yield from _document_rows(scanner, options)


def _holds_rows(row: Row, options: Options) -> bool:
    arrays = row.fields.values() if type(row.fields) is dict else [row.fields]
    return any(is_row(item, options) for array in arrays if type(array) is list for item in array)


def _document_rows(scanner: JsonScanner, options: Options) -> Rows:
    while opening := scanner.peek():
        if opening == "{":
            rows = _object_rows(scanner, options)
        elif opening == "[":
            rows = (row for _, row in _items(scanner))
        else:
            rows = iter([_parse(f"line {scanner.line}", scanner.value())])
        for row in rows:
            scanner.release()
            yield row


def _items(scanner: JsonScanner) -> Iterator[tuple[str, Row | Refused]]:
    """Each item of the array that begins here, as text and parsed."""
    for number, _ in enumerate(scanner.members("[]"), start=1):
        place = f"line {scanner.line}, item {number}"
        text = scanner.value()
        yield text, _parse(place, text)


def _object_rows(scanner: JsonScanner, options: Options) -> Rows:
    """The rows in the object's arrays or, if it holds none, the object itself."""
    place = f"line {scanner.line}"
    members: list[str] = []
    holds_rows = False
    for _ in scanner.members("{}"):
        key = scanner.value()
        scanner.take(":")
        # Once the object is a row itself, an array such as its `steps` is only a property.
        if scanner.peek() != "[" or _is_row(_parse(place, _joined("{}", members[:_FIRST_MEMBERS])), options):
            members.append(f"{key}:{scanner.value()}")
            continue
        items = _items(scanner)
        texts: list[str] = []
        before: list[Row | Refused] = []
        for text, row in items:
            if _is_row(row, options):
                holds_rows = True
                yield from chain(before, [row], (later for _, later in items))
                break
            texts.append(text)
            before.append(row)
        else:
            members.append(f"{key}:{_joined('[]', texts)}")
    if not holds_rows:
        yield _parse(place, _joined("{}", members))


def _joined(brackets: str, members: list[str]) -> str:
    return brackets[0] + ",".join(members) + brackets[1]


def _is_row(row: Row | Refused, options: Options) -> bool:
    return isinstance(row, Row) and is_row(row.fields, options)
