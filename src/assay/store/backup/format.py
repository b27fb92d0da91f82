"""A backup is one zstd stream with a checksum: a JSON manifest, then pages of rows.

Each page follows a line with its table and its length. Relational rows are JSON, and ClickHouse's RowBinary.
"""

import sys
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import IO, Any, NamedTuple

import msgspec
import sqlalchemy as sa

from assay.errors import InvalidInput
from assay.store.clickhouse_schema import MIGRATIONS
from assay.store.migrations import revisions
from assay.store.tables import Instant, all_tables
from assay.store.tables.nodes import installation

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

PAGE_SIZE = 8 << 20
_LONGEST_LINE = 1 << 16
_END = "end"


class Manifest(msgspec.Struct):
    format: str
    made_at: datetime
    counts: dict[str, int]
    """By table."""
    secrets: int
    """How many rows hold a sealed secret."""
    key_check: str
    """Opens with the secret key that sealed them. The key itself is not in a backup."""


class Page(NamedTuple):
    table: str
    rows: bytes


def current_format() -> str:
    return f"assay-backup/{revisions()[-1]}/{len(MIGRATIONS)}"


def relational_tables() -> list[sa.Table]:
    """Each after those that it refers to. A restored copy is an installation of its own."""
    return [table for table in all_tables().sorted_tables if table is not installation]


def sealed_columns(table: sa.Table) -> list[sa.Column[Any]]:
    return [column for column in table.c if column.name.startswith("sealed_")]


def decode_rows(table: sa.Table, rows: bytes) -> list[dict[str, Any]]:
    fields = [(str(column.name), _python_type(column)) for column in table.c]
    row = msgspec.defstruct("Row", fields, array_like=True, forbid_unknown_fields=True)
    return [msgspec.structs.asdict(each) for each in msgspec.json.decode(rows, type=list[row])]  # type: ignore[valid-type]


def write(manifest: Manifest, pages: Iterable[Page]) -> Iterator[bytes]:
    parameter = zstd.CompressionParameter
    stream = zstd.ZstdCompressor(options={parameter.compression_level: 1, parameter.checksum_flag: 1})
    yield stream.compress(msgspec.json.encode(manifest) + b"\n")
    for table, rows in pages:
        yield stream.compress(f"{table} {len(rows)}\n".encode()) + stream.compress(rows)
    yield stream.compress(f"{_END} 0\n".encode()) + stream.flush()


def read(file: IO[bytes]) -> tuple[Manifest, Iterator[Page]]:
    """The pages raise InvalidInput, at the latest after the last, if the file is not whole."""
    stream = zstd.ZstdFile(file)
    try:
        return msgspec.json.decode(stream.readline(_LONGEST_LINE), type=Manifest), _pages(stream)
    except (ValueError, EOFError, zstd.ZstdError):
        raise InvalidInput("This is not a whole file as `assay backup` writes it.") from None


def damaged() -> InvalidInput:
    return InvalidInput("The backup is damaged or cut short. Use another copy, or make a new one.")


def _pages(stream: zstd.ZstdFile) -> Iterator[Page]:
    try:
        while True:
            table, size = stream.readline(_LONGEST_LINE).decode().split()
            if table == _END:
                stream.read(1)  # reaches the checksum
                return
            yield Page(table, stream.read(int(size)))
    except (ValueError, EOFError, zstd.ZstdError):
        raise damaged() from None


def _python_type(column: sa.Column[Any]) -> Any:
    if isinstance(column.type, sa.JSON):
        return Any
    return (datetime if isinstance(column.type, Instant) else column.type.python_type) | None
