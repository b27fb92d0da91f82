"""A backup is one zstd stream with a checksum: a JSON manifest, then pages of rows.

Each page follows a line with its table and its length. Relational rows are JSON, and ClickHouse's RowBinary.
Both have the columns of the format that the manifest names.
"""

import re
import sys
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import IO, Any, NamedTuple

import msgspec
import sqlalchemy as sa

from assay.errors import InvalidInput
from assay.store.migrations import clickhouse_steps, relational
from assay.times import to_micros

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
    columns: dict[str, list[str]] = {}
    """By relational table, in the order of a row's values. The first format has the table's own order."""
    counters: dict[str, int] = {}
    """By relational table, the last number that was given to a row. The first format has none."""


class StoreFormat(NamedTuple):
    """The format of the stores that a backup was made from."""

    revision: str
    clickhouse: int


class RowPage(NamedTuple):
    table: str
    rows: bytes


def current_format() -> str:
    return f"assay-backup/{relational.revisions()[-1]}/{clickhouse_steps.newest_version()}"


def version_of(manifest: Manifest) -> StoreFormat:
    """Refuses a format that this Assay does not know."""
    if named := re.fullmatch(r"assay-backup/(\d{4})/(\d{1,4})", manifest.format):
        version = StoreFormat(named[1], int(named[2]))
        if (
            version.revision in relational.revisions()
            and version.clickhouse <= clickhouse_steps.newest_version()
        ):
            return version
    raise InvalidInput(
        f"The backup has the format {manifest.format}, from a newer Assay. This one reads up to"
        f" {current_format()}. Upgrade Assay."
    )


def sealed_columns(table: sa.Table) -> list[sa.Column[Any]]:
    return [column for column in table.c if column.name.startswith("sealed_")]


def decode_rows(manifest: Manifest, table: sa.Table, rows: bytes) -> list[dict[str, Any]]:
    names = manifest.columns.get(table.name, table.c.keys())
    try:
        fields = [(str(name), _python_type(table.c[name])) for name in names]
        row = msgspec.defstruct("Row", fields, array_like=True, forbid_unknown_fields=True)
        decoded = msgspec.json.decode(rows, type=list[row])  # type: ignore[valid-type]
    except (KeyError, msgspec.DecodeError):
        raise damaged() from None
    return [{name: _as_stored(getattr(each, name)) for name in names} for each in decoded]


def write(manifest: Manifest, pages: Iterable[RowPage]) -> Iterator[bytes]:
    parameter = zstd.CompressionParameter
    stream = zstd.ZstdCompressor(options={parameter.compression_level: 1, parameter.checksum_flag: 1})
    yield stream.compress(msgspec.json.encode(manifest) + b"\n")
    for table, rows in pages:
        yield stream.compress(f"{table} {len(rows)}\n".encode()) + stream.compress(rows)
    yield stream.compress(f"{_END} 0\n".encode()) + stream.flush()


def read(file: IO[bytes]) -> tuple[Manifest, Iterator[RowPage]]:
    """The pages raise InvalidInput, at the latest after the last, if the file is not whole."""
    stream = zstd.ZstdFile(file)
    try:
        return msgspec.json.decode(stream.readline(_LONGEST_LINE), type=Manifest), _pages(stream)
    except (ValueError, EOFError, zstd.ZstdError):
        raise InvalidInput("This is not a whole file as `assay backup` writes it.") from None


def damaged() -> InvalidInput:
    return InvalidInput("The backup is damaged or cut short. Use another copy, or make a new one.")


def _pages(stream: zstd.ZstdFile) -> Iterator[RowPage]:
    try:
        while True:
            table, size = stream.readline(_LONGEST_LINE).decode().split()
            if table == _END:
                stream.read(1)  # reaches the checksum
                return
            yield RowPage(table, stream.read(int(size)))
    except (ValueError, EOFError, zstd.ZstdError):
        raise damaged() from None


def _python_type(column: sa.Column[Any]) -> Any:
    if isinstance(column.type, sa.JSON):
        return Any
    if isinstance(column.type, sa.BigInteger):
        return int | datetime | None  # the first format wrote instants as text
    return column.type.python_type | None


def _as_stored(value: Any) -> Any:
    return to_micros(value) if isinstance(value, datetime) else value
