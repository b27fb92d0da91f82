"""The relational database: SQLite on one machine, PostgreSQL on several."""

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
import sqlalchemy as sa
from sqlalchemy.dialects import sqlite

from assay.errors import Unavailable

if TYPE_CHECKING:
    from sqlalchemy.dialects import postgresql

_SQLITE_PRAGMAS = (
    "auto_vacuum = INCREMENTAL",
    "journal_mode = WAL",
    "synchronous = FULL",
    "journal_size_limit = 33554432",
    "foreign_keys = ON",
    "busy_timeout = 30000",
)


class Database:
    def __init__(self, url: sa.URL) -> None:
        self.engine = sa.create_engine(
            url,
            hide_parameters=True,  # they hold prompts and keys, and errors reach the log
            pool_size=8,
            max_overflow=64,
            json_serializer=lambda value: msgspec.json.encode(value).decode(),
            json_deserializer=msgspec.json.decode,
        )
        self.is_sqlite = url.get_backend_name() == "sqlite"
        # SQLite has one writer, and waits for it by sleeping. A lock hands over at once.
        self._writer: AbstractContextManager[Any] = threading.Lock() if self.is_sqlite else nullcontext()
        if self.is_sqlite:
            sa.event.listen(self.engine, "connect", _configure_sqlite)

    @classmethod
    def at(cls, path: Path) -> "Database":
        return cls(sa.URL.create("sqlite", database=str(path)))

    def read(self) -> sa.Connection:
        return self.engine.connect()

    @contextmanager
    def write(self) -> Iterator[sa.Connection]:
        """One durable transaction. Do not nest them."""
        with self._writer, self.engine.begin() as connection:
            if self.is_sqlite:
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection

    def all(self, query: sa.Executable) -> list[sa.Row[Any]]:
        with self.read() as connection:
            return list(connection.execute(query))

    def first(self, query: sa.Executable) -> sa.Row[Any] | None:
        with self.read() as connection:
            return connection.execute(query).first()

    def change(self, statement: sa.Executable) -> int:
        """Run one statement in its own transaction, and count the rows that it changed."""
        with self.write() as connection:
            return connection.execute(statement).rowcount

    def upsert(self, table: sa.Table) -> "sqlite.Insert | postgresql.Insert":
        """An INSERT that takes `on_conflict_do_nothing` and `on_conflict_do_update`."""
        if self.is_sqlite:
            return sqlite.insert(table)
        from sqlalchemy.dialects import postgresql

        return postgresql.insert(table)

    def scrub(self) -> None:
        """Leave no trace of deleted rows in SQLite's free space or its log."""
        if self.is_sqlite:
            with self._writer, self.engine.connect() as connection:
                connection.exec_driver_sql("VACUUM")
                if connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar():
                    raise Unavailable("A reader kept the database's log from being emptied. Try again.")

    def close(self) -> None:
        self.engine.dispose()


def _configure_sqlite(connection: Any, _record: object) -> None:
    connection.isolation_level = None  # `write` opens transactions itself
    for pragma in _SQLITE_PRAGMAS:
        connection.execute(f"PRAGMA {pragma}")
