"""The server's log. It holds our own words, ids and code locations, and never prompts or keys.

Exceptions and libraries quote whatever they were working on, so of those only the kind and place is kept.
"""

import json
import logging
import os
import sys
import threading
import traceback
import warnings
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

from assay.errors import SafeToLog, Unavailable

log = logging.getLogger("assay")

_QUOTING_NOTHING = ("assay", "uvicorn")
_SECONDS_BETWEEN_REPEATS = 10


def start_logging(format: str | None) -> None:
    handler = logging.StreamHandler()
    handler.addFilter(Repeats())
    handler.setFormatter(Formatter(as_json=format == "json" if format else not sys.stderr.isatty()))
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    log.setLevel(logging.INFO)
    logging.raiseExceptions = False  # its report of a failed write prints the record as it was
    warnings.showwarning = _log_warning
    threading.excepthook = lambda ended: log.error("A thread ended", exc_info=ended.exc_value)


def _log_warning(
    message: object,
    category: type[Warning],
    filename: str,
    lineno: int,
    file: object = None,
    line: object = None,
) -> None:
    log.warning("%s at %s:%d", category.__name__, filename, lineno)


class Formatter(logging.Formatter):
    def __init__(self, *, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        entry: dict[str, Any] = {"time": time, "level": record.levelname.lower(), "logger": record.name}
        entry["message"] = _message(record)
        if repeats := getattr(record, "repeats", 0):
            entry["repeats"] = repeats
        if record.exc_info and (failure := record.exc_info[1]):
            entry["error"] = " <- ".join(map(_describe, _causes(failure)))
            if not isinstance(failure, Unavailable):
                entry["traceback"] = [
                    f"{frame.f_code.co_filename}:{line} in {frame.f_code.co_name}"
                    for frame, line in traceback.walk_tb(record.exc_info[2])
                ]
        return json.dumps(entry) if self._as_json else _as_text(entry)


class Repeats(logging.Filter):
    """During an outage every loop fails each second. The next line that passes counts those left out."""

    def __init__(self) -> None:
        super().__init__()
        self._last: dict[object, tuple[float, int]] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        subject = getattr(record, "subject", None)  # lines about different problems are not repeats
        kind = record.pathname, record.lineno, record.exc_info and record.exc_info[0], subject
        logged_at, left_out = self._last.get(kind, (0, 0))
        passes = record.created - logged_at > _SECONDS_BETWEEN_REPEATS
        self._last[kind] = (record.created, 0) if passes else (logged_at, left_out + 1)
        record.repeats = left_out
        return passes


def _message(record: logging.LogRecord) -> str:
    if record.name.partition(".")[0] not in _QUOTING_NOTHING:
        return f"A library reported a problem at {record.pathname}:{record.lineno}"
    if not (record.args and isinstance(record.args, tuple)):
        return record.getMessage().strip()
    values = tuple(_describe(each) if isinstance(each, BaseException) else each for each in record.args)
    return str(record.msg) % values


def _describe(failure: BaseException) -> str:
    name = type(failure).__name__
    if isinstance(failure, SafeToLog):
        return str(failure)
    return f"{name}: {os.strerror(failure.errno)}" if isinstance(failure, OSError) and failure.errno else name


def _causes(failure: BaseException) -> Iterator[BaseException]:
    yield failure
    for cause in failure.exceptions if isinstance(failure, BaseExceptionGroup) else [failure.__cause__]:
        if cause:
            yield from _causes(cause)


def _as_text(entry: dict[str, Any]) -> str:
    head = "{time} {level} {logger}: {message}".format_map(entry)
    head += f" (and {entry['repeats']} like it)" if "repeats" in entry else ""
    details = [*entry.get("traceback", []), entry.get("error")]
    return "\n    ".join([head, *filter(None, details)])
