"""Files of events or chat logs, read in flat memory into events as PostHog's capture takes them."""

import gzip
import io
import zlib
from collections.abc import Iterator
from contextlib import closing
from pathlib import PurePath

from assay.capture.batch import REPAIRS
from assay.capture.files.columns import is_event
from assay.capture.files.identity import Identities
from assay.capture.files.json_rows import json_rows
from assay.capture.files.rows import BadRow, Options, Refused, Row, UnreadableFile
from assay.capture.files.shapes import as_event
from assay.capture.files.tables import table_rows
from assay.errors import InvalidInput

__all__ = ["Options", "Refused", "Row", "read_file"]

_GZIP = b"\x1f\x8b"
_TABLES = {".csv", ".tsv"}
_JSON = {".json", ".jsonl", ".ndjson"}


def read_file(file: io.BufferedReader, name: str, options: Options) -> Iterator[Row | Refused]:
    """Each Row holds an event with a uuid. A fault that ends the reading comes last, as a Refused."""
    try:
        with closing(Identities()) as identities:
            for row in _rows(file, name, options):
                yield row if type(row) is Refused else _with_event(row, options, identities)
    except UnreadableFile as fault:
        yield Refused(fault.place, f"{fault} The file was read no further." if fault.place else str(fault))
    except (OSError, EOFError, zlib.error) as fault:
        yield Refused("", f"The file is damaged or cut short, and was read no further: {fault}.")


def _rows(file: io.BufferedReader, name: str, options: Options) -> Iterator[Row | Refused]:
    stream = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(_GZIP) else file
    suffix = PurePath(name.lower().removesuffix(".gz")).suffix
    opens_as_json = stream.peek(64).lstrip(b"\xef\xbb\xbf \t\r\n").startswith((b"{", b"["))
    try:
        text = io.TextIOWrapper(stream, options.encoding, "surrogateescape")
    except LookupError:
        raise InvalidInput(f"{options.encoding!r} is not an encoding. Try cp1252 or utf-16.") from None
    is_json = suffix in _JSON or (opens_as_json and suffix not in _TABLES)
    try:
        yield from json_rows(text, options) if is_json else table_rows(text, options)
    except UnicodeError:
        raise UnreadableFile(f"The text is not {options.encoding}. Name another with --encoding.") from None


def _with_event(row: Row, options: Options, identities: Identities) -> Row | Refused:
    is_log = not (type(row.fields) is dict and is_event(row.fields))
    try:
        event = as_event(row, options)
    except BadRow as fault:
        return Refused(row.place, str(fault))
    except UnreadableFile as fault:
        raise UnreadableFile(str(fault), row.place) from None
    identities.assign(event)
    if is_log:  # as a trace of its own, it shows in the list of traces
        event["properties"].setdefault("$ai_trace_id", event["uuid"])
    if row.repairs and type(event["properties"]) is dict:
        event["properties"][REPAIRS] = sorted(row.repairs)
    return Row(row.place, event)
