"""The files that commands read and write. `-` is standard input."""

import io
import json
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from assay.errors import InvalidInput

File = Annotated[Path, Parameter(allow_leading_hyphen=True)]
_NOT_SPACE = re.compile(r"\S")


def read_text(path: Path) -> str:
    content = sys.stdin.buffer.read() if str(path) == "-" else path.read_bytes()
    try:
        # It goes by the byte order mark, which Windows and spreadsheets write, and otherwise says UTF-8.
        return io.TextIOWrapper(io.BytesIO(content), json.detect_encoding(content)).read()
    except UnicodeDecodeError:
        raise InvalidInput(f"{path} is not text in UTF-8. Save it as UTF-8.") from None


def read_objects(path: Path) -> list[dict[str, Any]]:
    return objects_in(read_text(path), path)


def objects_in(text: str, path: Path) -> list[dict[str, Any]]:
    """One JSON object, a list of them, or JSON Lines."""
    decoder = json.JSONDecoder()
    values = []
    at = 0
    try:
        while start := _NOT_SPACE.search(text, at):
            value, at = decoder.raw_decode(text, start.start())
            values += value if isinstance(value, list) else [value]
    except (ValueError, RecursionError) as failure:
        raise InvalidInput(f"{path} is not valid JSON: {failure}.") from None
    if not values or not all(isinstance(value, dict) for value in values):
        raise InvalidInput(f"{path} must hold a JSON object, a list of them, or one on each line.")
    return values


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A draft to write to. A failure leaves no file that looks whole, and spares an earlier one."""
    target = path.resolve()
    draft = target.with_name(f"{target.name}.part")
    try:
        yield draft
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def text_or_file(given: str, *suffixes: str) -> str:
    """An argument that is the text itself, unless it is `-`, a file, or one word that ends like a file."""
    is_file = os.path.isfile(given)  # noqa: PTH113, as Path.is_file raises on a long text
    names_file = is_file or (given.lower().endswith(suffixes) and " " not in given)
    return read_text(Path(given)) if given == "-" or names_file else given
