"""`assay import`."""

import io
import shlex
import sys
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from pathlib import Path
from typing import Annotated, Any
from zoneinfo import ZoneInfo

import msgspec
from cyclopts import Parameter
from rich.console import Console
from rich.markup import escape
from rich.progress import DownloadColumn, Progress

from assay.capture import limits
from assay.capture.batch import too_big
from assay.capture.files import Options, Refused, Row, read_file
from assay.cli import CHECK_FAILED
from assay.cli.backfills import to_score
from assay.cli.client import DEFAULT, Client, NoServer
from assay.cli.output import plain, say, warn
from assay.errors import InvalidInput, PermissionDenied, Unavailable

_BATCH_SIZE = 4 << 20
_BATCH_EVENTS = 5000
_RETRY_SECONDS = 2
_PATIENCE_SECONDS = 600


def import_files(
    files: list[Path],
    /,
    *,
    input: str | None = None,
    output: str | None = None,
    timestamp: str | None = None,
    timezone: str = "UTC",
    day_first: Annotated[bool | None, Parameter(negative="--month-first")] = None,
    decimal_comma: Annotated[bool | None, Parameter(negative="--decimal-point")] = None,
    encoding: Annotated[str, Parameter(show_default=False)] = "utf-8-sig",
    client: Client = DEFAULT,
) -> int:
    """Import PostHog events or chat logs from JSON Lines, JSON, CSV or TSV, gzipped or not.

    Importing twice adds nothing. Nothing is scored until you start a backfill. Exits with 1 on a refused row.

    Parameters
    ----------
    files
        The files to import.
    input
        The column or key that holds the input, where its name is not a usual one.
    output
        The same for the output.
    timestamp
        The same for the time. Give '' if no column holds it.
    timezone
        The zone of times that name none, such as Europe/Berlin.
    day_first
        Whether 01/02/2026 is in February or in January.
    decimal_comma
        Whether 1,250 is a little over one, or over a thousand.
    encoding
        Such as cp1252 or utf-16. The default is UTF-8.
    """
    options = Options(input, output, timestamp, day_first, decimal_comma, _zone(timezone), encoding)
    for path in files:
        path.open("rb").close()  # a misspelt name stops the import before it starts
    upload = _Upload(client)
    columns = (*Progress.get_default_columns(), DownloadColumn())
    with Progress(
        *columns, console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty()
    ) as bar:
        for path in files:
            with bar.open(path, "rb", description=escape(plain(path.name))) as file:
                upload.send(path, read_file(io.BufferedReader(file, 1 << 20), path.name, options))  # type: ignore[arg-type]
        bar.add_task("Storing", total=None)
        summary = upload.finish()
    client.show(summary | {"backfills": list(_backfills(client, upload.times))}, _show)
    return CHECK_FAILED if upload.refused else 0


def _zone(name: str) -> ZoneInfo:
    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise InvalidInput(f"{name!r} is not a time zone. Use a name such as UTC or Asia/Tokyo.") from None


@dataclass
class _Batch:
    places: list[str] = field(default_factory=list)
    events: list[bytes] = field(default_factory=list)
    size: int = 0


class _Upload:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._receipts: list[int] = []
        self._accepted = self._undated = self.refused = 0
        self.times: list[datetime] = []

    def send(self, path: Path, rows: Iterable[Row | Refused]) -> None:
        """The next batch is read while the server takes the last."""
        under_way: list[tuple[_Batch, Future[Any]]] = []
        with ThreadPoolExecutor(1) as sender:
            for batch in self._batches(path, rows):
                if under_way:
                    self._record(path, *under_way.pop())
                under_way.append((batch, sender.submit(self._post, batch)))
        if under_way:
            self._record(path, *under_way.pop())

    def finish(self) -> dict[str, int]:
        """Waits until all is stored."""
        if self._client.wait_until_stored(_PATIENCE_SECONDS):
            raise Unavailable("The server has the events, and is not storing them. See its log.")
        new = self._client.post("imports/count/", receipts=self._receipts)["new"]
        return {
            "new": new,
            "repeated": self._accepted - new,
            "undated": self._undated,
            "refused": self.refused,
        }

    def _batches(self, path: Path, rows: Iterable[Row | Refused]) -> Iterator[_Batch]:
        batch = _Batch()
        encode = msgspec.json.Encoder().encode
        for row in rows:
            if isinstance(row, Refused):
                self._refuse(path, row.place, row.detail)
            elif len(event := encode(row.fields)) > limits.MAX_EVENT_BYTES:
                self._refuse(path, row.place, too_big("", "", len(event)).detail)
            else:
                batch.places.append(row.place)
                batch.events.append(event)
                batch.size += len(event)
                if batch.size >= _BATCH_SIZE or len(batch.events) >= _BATCH_EVENTS:
                    yield batch
                    batch = _Batch()
        if batch.events:
            yield batch

    def _post(self, batch: _Batch) -> Any:
        body = b'{"events":[%b]}' % b",".join(batch.events)
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while True:
            try:
                return self._client.request("POST", "imports/", content=body)
            except Unavailable as failure:
                if isinstance(failure, NoServer) or time.monotonic() > deadline:
                    raise
                time.sleep(_RETRY_SECONDS)

    def _record(self, path: Path, batch: _Batch, answer: Future[Any]) -> None:
        reply = answer.result()
        self._receipts.append(reply["receipt"])
        self._accepted += reply["accepted"]
        self._undated += reply["undated"]
        self.times += [datetime.fromisoformat(reply[end]) for end in ("earliest", "latest") if reply[end]]
        for refused in reply["refused"]:
            self._refuse(path, batch.places[refused["index"]], refused["detail"])

    def _refuse(self, path: Path, place: str, detail: str) -> None:
        self.refused += 1
        warn(f"{path}, {place}: {detail}" if place else f"{path}: {detail}")


def _backfills(client: Client, times: list[datetime]) -> Iterator[dict[str, Any]]:
    """For each enabled evaluation, what it would take to score the period of the import."""
    if not times:
        return
    start, end = (f"{at:%Y-%m-%dT%H:%M:%SZ}" for at in (min(times), max(times) + timedelta(seconds=1)))
    try:
        evaluations = [each for each in client.all("evaluations/") if each["enabled"]]
    except PermissionDenied:
        return
    for evaluation in evaluations:
        path = f"evaluations/{evaluation['id']}/backfills/estimate/"
        estimate = client.post(path, window_start=start, window_end=end)
        command = ["assay", "backfills", "start", evaluation["id"], "--since", start, "--until", end]
        for option in ("url", "project", "data"):
            if value := getattr(client, option):
                command += [f"--{option}", str(value)]
        if estimate["total_units"]:
            yield {"evaluation": evaluation["name"], "estimate": estimate, "command": shlex.join(command)}


def _show(summary: dict[str, Any]) -> None:
    say("{new:,} new, {repeated:,} stored before, {refused:,} refused.".format_map(summary))
    if summary["undated"] and summary["new"]:
        say(f"{summary['undated']:,} had no timestamp, and are dated to when they were first imported.")
    if summary["backfills"]:
        say("\nImported events are not scored until you ask:")
    for offer in summary["backfills"]:
        say(f"\n{offer['evaluation']}: {to_score(offer['estimate'])}")
        say(f"  {offer['command']}")
