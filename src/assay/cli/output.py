"""Printing. Whatever came from a server or a file passes through `plain`, and is never read as markup."""

import json
import re
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from assay.percent import percent

if TYPE_CHECKING:
    from rich.console import Console

Row = Mapping[str, Any]
Column = str | Callable[[Any], object]
"""A key of the row, or a function of it."""

STATUS_WORDS = {"active": "on", "paused": "off", "error": "paused itself"}
"""An evaluation's `status` in the manual's words."""

# Controls, which a terminal obeys, and the marks that reorder what it shows.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_PIPE_WIDTH = 10_000


def plain(text: str) -> str:
    return _UNSAFE.sub(lambda found: f"\\u{ord(found[0]):04x}", text.replace("\r\n", "\n"))


def say(text: str = "", style: str = "") -> None:
    if style:
        _console().print(plain(text), style=style, soft_wrap=True)
    else:
        print(plain(text), flush=True)


def say_diff(lines: Iterable[str]) -> None:
    for line in lines:
        say(f"  {line}", {"+": "green", "-": "red", "@": "dim"}.get(line[:1], ""))


def warn(text: str) -> None:
    print(plain(text), file=sys.stderr, flush=True)


def print_json(value: object) -> None:
    # Inside JSON text, what `plain` writes is an escape for the same character.
    say(json.dumps(value, indent=2, ensure_ascii=False))


def table(rows: Sequence[Any], columns: Mapping[str, Column], empty: str = "None.") -> None:
    cells = [[read(row) if callable(read) else row[read] for read in columns.values()] for row in rows]
    if cells:
        grid(list(columns), cells)
    else:
        say(empty)


def grid(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    from rich.table import Table
    from rich.text import Text

    texts = [[plain(" ".join(cell(value).split())) for value in row] for row in rows]
    shown = Table(box=None, pad_edge=False, header_style="bold")
    for at, heading in enumerate(headings):
        # Ids and times are for copying, so prose gives way first.
        whole = all(" " not in row[at] and len(row[at]) <= 36 for row in texts)
        shown.add_column(Text(plain(heading)), no_wrap=whole, overflow="fold")
    for row in texts:
        shown.add_row(*map(Text, row))
    _console().print(shown)


def facts(values: Row) -> None:
    """A line for each value that is set."""
    shown = {name: cell(value) for name, value in values.items() if value not in (None, "", [], {})}
    width = max(map(len, shown), default=0)
    for name, text in shown.items():
        say(f"{name:<{width}}  " + text.replace("\n", "\n" + " " * (width + 2)))


def cell(value: object) -> str:
    if value is None:
        return "–"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def with_interval(rate: float | None, interval: Sequence[float] | None) -> str:
    return percent(rate) + (f" (95% interval {' to '.join(map(percent, interval))})" if interval else "")


def counted(counts: Row) -> str:
    return ", ".join(f"{total:,} {name.replace('_', ' ')}" for name, total in counts.items() if total)


def verdict(result: Row) -> str:
    """A result's outcome, and the raw value where that says more."""
    raw = [
        result[name] for name in ("label", "score", "categories", "skip_reason") if result[name] is not None
    ]
    return " ".join(map(cell, [result["outcome"], *raw] if result["outcome"] else raw))


def time_column(key: str) -> Column:
    """A column of times, without their fractions of a second."""
    return lambda row: row[key] and re.sub(r"\.\d+", "", row[key])


def clipped(text: str, length: int = 200) -> str:
    return text if len(text) <= length else f"{text[:length]}…"


def _console() -> "Console":
    from rich.console import Console

    width = None if sys.stdout.isatty() else _PIPE_WIDTH
    return Console(markup=False, emoji=False, highlight=False, width=width)
