"""Reads a running node's stores as they were at one moment.

Work moves from the inbox to jobs, results and events, and from jobs to results. The inbox stands still
while the snapshots are taken, and events come before jobs, and jobs before results. So every result has its
event, stored or in the inbox, and every stored event has its results or their jobs.
"""

import secrets
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import ExitStack
from itertools import chain
from typing import Any, TypeVar

import msgspec
import sqlalchemy as sa

from assay.backup import counters, format
from assay.backup.format import PAGE_SIZE, Manifest, RowPage
from assay.backup.watchdog import ending_when_stalled
from assay.errors import InvalidInput
from assay.store.clickhouse.driver import ClickHouse, literal
from assay.store.clickhouse.schema import DATA_TABLES
from assay.store.migrations import relational
from assay.store.store import Store
from assay.store.tables import all_tables
from assay.store.tables.queues import inbox
from assay.times import now

Item = TypeVar("Item")

_ROWS_MEASURED_AT_ONCE = 100_000
_ROWS_FETCHED_AT_ONCE = 1000
_LEFT_BEHIND = {"installation", "sign_ins", "uuid_claims"}
"""A restored copy is an installation of its own, and a session that was ended must not come back there.
Without claims, recent uuids are looked up in ClickHouse."""


def back_up(store: Store) -> Generator[bytes, None, None]:
    """Close it if it is not read to the end."""
    return ending_when_stalled(_chunks(store))


def _chunks(store: Store) -> Generator[bytes, None, None]:
    if not store.alone or store.clickhouse.replicated:
        raise InvalidInput(
            "`assay backup` is for a single node. Back up PostgreSQL and ClickHouse with their own tools, as"
            " docs/deployment.md describes."
        )
    clickhouse = store.clickhouse
    with store.database.read() as connection:
        tables = relational.stored_tables(connection, all_tables().tables.keys() - _LEFT_BEHIND)
    with ExitStack() as copied, ExitStack() as reading:
        with store.inbox.standing_still():
            waiting = reading.enter_context(store.inbox.database.snapshot())
            copies = {"events": _copy(clickhouse, "events", copied)}
            database = reading.enter_context(store.database.snapshot())
            copies |= {table: _copy(clickhouse, table, copied) for table in DATA_TABLES if table != "events"}
        sources = {table: waiting if table.name == inbox.name else database for table in tables}

        counts = {table.name: _count(source, table, sa.true()) for table, source in sources.items()}
        counts |= {table: clickhouse.count(copy) for table, copy in copies.items()}
        sealed = sum(_count_secrets(source, table) for table, source in sources.items())
        manifest = Manifest(
            format=format.current_format(),
            made_at=now(),
            counts=counts,
            secrets=sealed,
            key_check=store.vault.seal("backup"),
            columns={table.name: [str(column.name) for column in table.c] for table in tables},
            counters={table.name: counters.last_number(source, table) for table, source in sources.items()},
        )

        def pages() -> Iterator[RowPage]:
            for table, source in sources.items():
                yield from _relational_pages(source, table)
            reading.close()  # an open snapshot makes the database's log grow
            for name, copy in copies.items():
                yield from (RowPage(name, rows) for rows in _stored_pages(clickhouse, copy))

        yield from format.write(manifest, pages())


def _copy(clickhouse: ClickHouse, table: str, copied: ExitStack) -> str:
    """The copy is made of hard links, so it takes neither time nor space."""
    copy = f"{clickhouse.COPY_PREFIX}{secrets.token_hex(4)}_{table}"
    copied.callback(clickhouse.execute, f"DROP TABLE IF EXISTS {copy} SYNC")
    clickhouse.execute(f"CREATE TABLE {copy} AS {table}")
    clickhouse.execute(f"SYSTEM STOP MERGES {copy}")
    clickhouse.execute(f"ALTER TABLE {copy} ATTACH PARTITION ALL FROM {table}")
    return copy


def _count(source: sa.Connection, table: sa.Table, condition: sa.ColumnElement[bool]) -> int:
    return source.execute(sa.select(sa.func.count()).select_from(table).where(condition)).scalar_one()


def _count_secrets(source: sa.Connection, table: sa.Table) -> int:
    return sum(
        _count(source, table, sa.cast(column, sa.Text) != "{}") for column in format.sealed_columns(table)
    )


def _relational_pages(source: sa.Connection, table: sa.Table) -> Iterator[RowPage]:
    encoded = (msgspec.json.encode(tuple(row)) for row in _rows(source, table))
    for rows in _in_pages(encoded, len):
        yield RowPage(table.name, b"[" + b",".join(rows) + b"]")


def _rows(source: sa.Connection, table: sa.Table) -> Iterator[sa.Row[Any]]:
    key = list(table.primary_key)
    has_bodies = "body" in table.c  # each is a whole request
    first = table.select().order_by(*key).limit(8 if has_bodies else _ROWS_FETCHED_AT_ONCE)
    query = first
    while rows := source.execute(query).all():
        yield from rows
        query = first.where(sa.tuple_(*key) > tuple(rows[-1]._mapping[column] for column in key))


def _stored_pages(clickhouse: ClickHouse, table: str) -> Iterator[bytes]:
    """Oldest part first, since of two equal rows the one inserted later wins."""
    parts = f"""
        SELECT name, rows FROM system.parts
        WHERE database = currentDatabase() AND table = {literal(table)} AND active ORDER BY max_block_number
    """
    for part, total in clickhouse.rows(parts, tuple[str, int]):
        between = f"FROM {table} WHERE _part = {literal(part)} AND _part_offset BETWEEN"
        sizes = chain.from_iterable(
            clickhouse.rows(
                f"SELECT _part_offset, byteSize(*) {between} {start} AND {start + _ROWS_MEASURED_AT_ONCE - 1}"
                " ORDER BY _part_offset SETTINGS max_block_size = 256",
                tuple[int, int],
            )
            for start in range(0, total, _ROWS_MEASURED_AT_ONCE)
        )
        for page in _in_pages(sizes, lambda row: row[1]):
            yield clickhouse.query(f"SELECT * {between} {page[0][0]} AND {page[-1][0]}", "RowBinary")


def _in_pages(items: Iterable[Item], size_of: Callable[[Item], int]) -> Iterator[list[Item]]:
    page: list[Item] = []
    size = 0
    for item in items:
        page.append(item)
        if (size := size + size_of(item)) >= PAGE_SIZE:
            yield page
            page, size = [], 0
    if page:
        yield page
