"""Reads labels from a spreadsheet saved as CSV or TSV."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from itertools import islice

from assay.calibration.labels import NewLabel
from assay.errors import InvalidInput

_MOST_TITLE_LINES = 50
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
    lines = io.StringIO(text.removeprefix("\ufeff"), newline="")
    for number, line in enumerate(islice(lines, _MOST_TITLE_LINES), start=1):
        for separator in ",;\t":
            _, cells = next(_rows([line], separator, number, strict=False))
            if {"target_id", "label"} <= (columns := _header(cells, kind)).keys():
                rows = _rows(lines, separator, number + 1, strict=True)
                return list(_labels(rows, columns, _WORDS | _TRUTHS if true_is_pass else _WORDS))
    raise InvalidInput("No row names the columns `target_id` and `label`. Add such a header.", attr="csv")


def _rows(
    lines: Iterable[str], separator: str, first: int, *, strict: bool
) -> Iterator[tuple[int, list[str]]]:
    """Each with the number of its first line. Unless `strict`, a quote left open swallows all later rows."""
    reader, line = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict), first
    try:
        for cells in reader:
            yield line, cells
            line = first + reader.line_num
    except csv.Error as failure:
        advice = 'Close each quote, and write a quote inside a quoted cell as "".'
        raise InvalidInput(f"Line {line} is not valid CSV: {failure}. {advice}", attr="csv") from None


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
