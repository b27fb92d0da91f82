"""The rows of CSV, TSV and their kin."""

import csv
from collections import Counter
from collections.abc import Iterator
from itertools import chain
from typing import TextIO

from assay.capture.files.columns import NEEDED, columns_of, has_row_columns
from assay.capture.files.rows import (
    MAX_ROW_LENGTH,
    NOT_TEXT,
    Options,
    Refused,
    Row,
    UnreadableFile,
    is_decoded,
    lines_of,
    shown,
)

_SEPARATORS = ",;\t|"
_MAX_TITLE_LINES = 50
_QUOTING = 'Put a cell in quotes if it holds a separator, and write a quote inside it as "".'


def table_rows(text: TextIO, options: Options) -> Iterator[Row | Refused]:
    csv.field_size_limit(MAX_ROW_LENGTH)
    lines = lines_of(text)
    header, separator, above = _find_header(lines, options)
    # Some programs leave out empty cells at the end of a row.
    needed = [
        key for purpose, key in columns_of(tuple(header), options).items() if purpose in ("input", "output")
    ]
    least = 1 + max(map(header.index, needed), default=0)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    while True:
        first = above + reader.line_num + 1
        try:
            cells = [cell.strip() for cell in next(reader)]
        except StopIteration:
            return
        except csv.Error as error:
            last = above + reader.line_num
            place = f"line {first}" if first == last else f"lines {first} to {last}"
            yield Refused(place, f"The row cannot be read: {error}. {_QUOTING}")
            continue
        if any(cells):
            yield _row(f"line {first}", header, least, cells)


def _row(place: str, header: list[str], least: int, cells: list[str]) -> Row | Refused:
    if any(cells[len(header) :]) or len(cells) < least:
        return Refused(place, f"The row has {len(cells)} cells, and the header {len(header)}. {_QUOTING}")
    if not all(map(is_decoded, cells)):
        return Refused(place, NOT_TEXT)
    return Row(place, dict(zip(header, cells, strict=False)), from_table=True)


def _find_header(lines: Iterator[str], options: Options) -> tuple[list[str], str, int]:
    """The column names, the separator, and the header's line. Titles above it are passed over."""
    first = next(lines, "")
    for number, line in zip(range(1, _MAX_TITLE_LINES + 1), chain([first], lines), strict=False):
        for separator in _SEPARATORS:
            names = [
                name.strip() for name in next(csv.reader([line], delimiter=separator, skipinitialspace=True))
            ]
            if has_row_columns(tuple(names), options):
                return _checked(names, f"line {number}"), separator, number
    if not is_decoded(first):
        raise UnreadableFile(f"{NOT_TEXT} Save a spreadsheet as CSV first.")
    found = f"The first line is {shown(first.strip())}." if first else "The file is empty."
    raise UnreadableFile(f"There is no header with {NEEDED} {found}")


def _checked(names: list[str], place: str) -> list[str]:
    while not names[-1]:
        names.pop()
    if not all(map(is_decoded, names)):
        raise UnreadableFile(NOT_TEXT, place)
    header = [_property_name(name) or f"column_{number}" for number, name in enumerate(names, start=1)]
    [(name, times)] = Counter(header).most_common(1)
    if times > 1:
        raise UnreadableFile(f"{times} columns are named {shown(name)}. Rename all but one.", place)
    return header


def _property_name(name: str) -> str:
    """`Order ID` becomes `order_id`, which SQL and Hog can read without quotes."""
    return "_".join(name.lower().split()).removeprefix("*.").removeprefix("properties.")
