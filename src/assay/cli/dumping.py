"""`assay dump`."""

import gzip
import sys
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from cyclopts import Parameter

from assay.cli.client import DEFAULT, Client
from assay.cli.files import replacing
from assay.cli.options import Since, Until, period
from assay.cli.output import warn
from assay.errors import InvalidInput


class _Page(msgspec.Struct):
    results: list[msgspec.Raw]
    next_cursor: str | None


def dump(
    what: Literal["events", "results"] = "events",
    /,
    *,
    output: Annotated[Path | None, Parameter(alias="-o")] = None,
    since: Since = "all",
    until: Until = None,
    evaluation: str | None = None,
    client: Client = DEFAULT,
) -> None:
    """Write events or results as JSON Lines. `assay import` reads a dump of events back.

    Parameters
    ----------
    what
        Captured events, or current results as $ai_evaluation events.
    output
        The file, gzipped if its name ends in .gz. The default is standard output.
    evaluation
        Only the results of the evaluation with this name or id.
    """
    query = period(since, until)
    if evaluation and what == "events":
        raise InvalidInput("--evaluation chooses results. Write `assay dump results --evaluation NAME`.")
    if evaluation:
        query["evaluation_id"] = client.evaluation(evaluation)["id"]
    lines = _lines(client, f"dump/{what}/", query)
    if output is None:
        sys.stdout.buffer.writelines(lines)
        sys.stdout.buffer.flush()
    else:
        warn(f"Wrote {_save(lines, output):,} {what} to {output}.")


def _lines(client: Client, path: str, query: dict[str, Any]) -> Iterator[bytes]:
    while True:
        given = {name: value for name, value in query.items() if value}
        page = msgspec.json.decode(client.send("GET", path, params=given).content, type=_Page)
        yield from (bytes(result) + b"\n" for result in page.results)
        if page.next_cursor is None:
            return
        query["cursor"] = page.next_cursor


def _save(lines: Iterator[bytes], path: Path) -> int:
    is_pipe = path.exists() and not path.is_file()
    with (
        nullcontext(path) if is_pipe else replacing(path) as draft,
        gzip.open(draft, "wb", compresslevel=3) if path.suffix == ".gz" else draft.open("wb") as file,
    ):
        return sum(1 for _ in map(file.write, lines))
