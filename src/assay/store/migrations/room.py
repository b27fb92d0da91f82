"""Refuses a migration that the disk has no room for, before it changes anything."""

import math
import shutil
from collections.abc import Sequence

from assay.errors import DiskFull
from assay.store.clickhouse.driver import ClickHouse, literal
from assay.store.clickhouse.embedded import EmbeddedClickHouse
from assay.store.database import Database
from assay.store.migrations.clickhouse_steps import StepStatement
from assay.store.open_stores import OpenStores

_MEGABYTE = 1 << 20
_SPARE = 64 * _MEGABYTE


def check(parts: OpenStores, databases: Sequence[Database], statements: Sequence[StepStatement]) -> None:
    """PostgreSQL does not tell how much room it has. If that runs out, it undoes its step."""
    # A table that SQLite rebuilds is written twice more: to the log, and from there to the file.
    in_folder = sum(2 * _file_size(database) for database in databases if database.is_sqlite)
    in_clickhouse = _copied_size(parts.clickhouse, statements)
    if isinstance(parts.clickhouse, EmbeddedClickHouse):
        in_folder += in_clickhouse
    elif statements:
        _require(in_clickhouse, parts.clickhouse.free_bytes(), "the ClickHouse server's disk")
    if parts.alone:
        _require(in_folder, shutil.disk_usage(parts.folder.path).free, f"the disk of {parts.folder.path}")


def _file_size(database: Database) -> int:
    with database.read() as connection:
        size = connection.exec_driver_sql(
            "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
        )
        return int(size.scalar_one())


def _copied_size(clickhouse: ClickHouse, statements: Sequence[StepStatement]) -> int:
    tables = sorted({table for statement in statements for table in statement.copied_tables})
    if not tables:
        return 0
    sql = f"""
        SELECT sum(bytes_on_disk) FROM system.parts
        WHERE database = currentDatabase() AND active AND has({literal(tables)}, table)
    """
    return clickhouse.rows(sql, tuple[int])[0][0]


def _require(size: int, free: int, disk: str) -> None:
    needed_mb, free_mb = math.ceil((size + _SPARE) / _MEGABYTE), free // _MEGABYTE
    if free_mb < needed_mb:
        raise DiskFull(
            f"Upgrading the stored data needs {needed_mb:,} MB free on {disk}, which has {free_mb:,} MB."
            f" Free {needed_mb - free_mb:,} MB and start again. This start changed nothing."
        )
