"""Reads labels from a spreadsheet saved as CSV or TSV."""

import csv
import io
import re
from collections.abc import Iterator

from assay.errors import InvalidInput
from assay.insights.labels import NewLabel

_COLUMNS = {
    "target_id": ("targetid", "generationid", "eventuuid", "uuid", "sampleid", "{kind}id", "id"),
    "label": ("label", "humanlabel", "outcome", "verdict"),
    "note": ("note", "notes", "comment"),
}
_WORDS = {
    **dict.fromkeys(("pass", "passed", "good"), "pass"),
    **dict.fromkeys(("fail", "failed", "bad"), "fail"),
    **dict.fromkeys(("unsure", "?"), "unsure"),
}
_TRUTHS = {**dict.fromkeys(("true", "yes", "1"), "pass"), **dict.fromkeys(("false", "no", "0"), "fail")}


def read_sheet(text: str, kind: str, *, true_is_pass: bool) -> list[NewLabel]:
    """Rows with an empty label are left out. `true` and `false` are taken only if `true_is_pass`."""
    for separator in ",;\t":
        rows = csv.reader(io.StringIO(text.removeprefix("\ufeff"), newline=""), delimiter=separator)
        try:
            for row in rows:
                if {"target_id", "label"} <= (columns := _header(row, kind)).keys():
                    numbered = ((rows.line_num, cells) for cells in rows)
                    return list(_labels(numbered, columns, _WORDS | _TRUTHS if true_is_pass else _WORDS))
        except csv.Error as failure:
            raise InvalidInput(f"Line {rows.line_num} is not valid CSV: {failure}.", attr="csv") from None
    raise InvalidInput("No row names the columns `target_id` and `label`. Add such a header.", attr="csv")


def _header(row: list[str], kind: str) -> dict[str, int]:
    names = [re.sub(r"^\$ai_|[\W_]", "", cell.strip().casefold()) for cell in row]
    columns = {}
    for field, spellings in _COLUMNS.items():
        if present := [name for spelling in spellings if (name := spelling.format(kind=kind)) in names]:
            columns[field] = names.index(present[0])
    return columns


def _labels(
    rows: Iterator[tuple[int, list[str]]], columns: dict[str, int], words: dict[str, str]
) -> Iterator[NewLabel]:
    first_said: dict[str, tuple[int, str]] = {}
    for line, row in rows:
        cells = {field: row[at].strip() if at < len(row) else "" for field, at in columns.items()}
        if not cells["label"]:
            continue
        try:
            if not (label := words.get(cells["label"].casefold())):
                raise InvalidInput(
                    f"{cells['label'][:40]!r} is not a label here. Write pass, fail or unsure."
                )
            earlier_line, earlier = first_said.setdefault(cells["target_id"], (line, label))
            if earlier != label:
                raise InvalidInput(
                    f"Line {earlier_line} labels the same target {earlier}. Keep one of the two."
                )
            yield NewLabel.parse(cells | {"label": label})
        except InvalidInput as failure:
            raise InvalidInput(f"Line {line}: {failure.detail}", attr="csv") from None
