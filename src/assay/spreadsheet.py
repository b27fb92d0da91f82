"""Rows as CSV that is safe to open in a spreadsheet."""

import csv
import io
from collections.abc import Iterable

import msgspec

_STARTS_A_FORMULA = tuple("=+-@＝＋－＠")


def csv_text(rows: Iterable[Iterable[object]]) -> str:
    """Text that a spreadsheet would run as a formula gets an apostrophe in front. Other values are JSON."""
    sheet = io.StringIO()
    csv.writer(sheet).writerows(map(_cell, row) for row in rows)
    return sheet.getvalue()


def _cell(value: object) -> str:
    if not isinstance(value, str):
        return "" if value is None else msgspec.json.encode(value).decode()
    return f"'{value}" if value.lstrip().startswith(_STARTS_A_FORMULA) else value
