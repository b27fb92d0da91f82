"""The rows of CSV, TSV and their kin."""

import csv
from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice
from typing import NamedTuple, TextIO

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


class _Header(NamedTuple):
    cells: list[str]
    """As the file has them."""
    names: list[str]
    separator: str
    line: int


def table_rows(text: TextIO, options: Options) -> Iterator[Row | Refused]:
    csv.field_size_limit(MAX_ROW_LENGTH)
    lines = lines_of(text)
    header = _find_header(lines, options)
    columns = columns_of(tuple(header.names), options)
    # Some programs leave out empty cells at the end of a row.
    needed = [header.names.index(columns[purpose]) for purpose in columns.keys() & {"input", "output"}]
    least = 1 + max(needed, default=0)
    reader = csv.reader(lines, delimiter=header.separator, skipinitialspace=True, strict=True)
    while True:
        first = header.line + reader.line_num + 1
        try:
            cells = [cell.strip() for cell in next(reader)]
        except StopIteration:
            return
        except csv.Error as error:
            last = header.line + reader.line_num
            place = f"line {first}" if first == last else f"lines {first} to {last}"
            yield Refused(place, f"The row cannot be read: {error}. {_QUOTING}")
            continue
        if any(cells) and cells != header.cells:  # files that were joined repeat the header
            yield _row(f"line {first}", header, least, cells)


def _row(place: str, header: _Header, least: int, cells: list[str]) -> Row | Refused:
    width = len(header.names)
    if any(cells[width:]) or len(cells) < least:
        return Refused(place, f"The row has {len(cells)} cells, and the header {width}. {_QUOTING}")
    if not all(map(is_decoded, cells)):
        return Refused(place, NOT_TEXT)
    return Row(place, dict(zip(header.names, cells, strict=False)), header.separator)


def _find_header(lines: Iterator[str], options: Options) -> _Header:
    """Titles above it are passed over."""
    first = next(lines, "")
    for number, line in enumerate(islice(chain([first], lines), _MAX_TITLE_LINES), start=1):
        for separator in _SEPARATORS:
            [cells] = csv.reader([line], delimiter=separator, skipinitialspace=True)
            cells = [cell.strip() for cell in cells]
            if has_row_columns(tuple(cells), options):
                return _Header(cells, _names(cells, f"line {number}"), separator, number)
    if not is_decoded(first):
        raise UnreadableFile(f"{NOT_TEXT} Save a spreadsheet as CSV first.")
    found = f"The first line is {shown(first.strip())}." if first else "The file is empty."
    raise UnreadableFile(f"There is no header with {NEEDED} {found}")


def _names(cells: list[str], place: str) -> list[str]:
    if not all(map(is_decoded, cells)):
        raise UnreadableFile(NOT_TEXT, place)
    width = max(number for number, cell in enumerate(cells, start=1) if cell)
    names = [_property_name(cell) or f"column_{number}" for number, cell in enumerate(cells[:width], start=1)]
    [(name, times)] = Counter(names).most_common(1)
    if times > 1:
        raise UnreadableFile(f"{times} columns are named {shown(name)}. Rename all but one.", place)
    return names


def _property_name(name: str) -> str:
    """`Order ID` becomes `order_id`, which SQL and Hog can read without quotes."""
    return "_".join(name.lower().split()).removeprefix("*.").removeprefix("properties.")
