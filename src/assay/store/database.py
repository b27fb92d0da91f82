"""The relational database: SQLite on one machine, PostgreSQL on several."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
import sqlalchemy as sa
from sqlalchemy.dialects import sqlite

from assay.errors import AssayError, CannotStart, Damaged, Unavailable
from assay.runtime.shared_lock import SharedLock
from assay.store import postgres
from assay.store.disk import Disk
from assay.store.file_damage import sqlite_advice
from assay.store.postgres import database_unavailable

if TYPE_CHECKING:
    from sqlalchemy.dialects import postgresql

_SQLITE_PRAGMAS = (
    "journal_mode = WAL",
    "synchronous = FULL",
    "journal_size_limit = 33554432",
    "secure_delete = OFF",  # some builds would write every event twice more; erasure calls `scrub`
    "foreign_keys = ON",
    "busy_timeout = 30000",
)
_SPARE_PAGES = 16
_WAIT_FOR_READERS_SECONDS = 0.2
_SQLITE_OUTAGES = ("SQLITE_BUSY", "SQLITE_CANTOPEN", "SQLITE_IOERR", "SQLITE_READONLY")
_SQLITE_DAMAGE = ("SQLITE_CORRUPT", "SQLITE_NOTADB")


class Database:
    """A failure that is the database's and not the statement's is raised as Unavailable."""

    def __init__(self, url: sa.URL, connections: int = 20) -> None:
        """`connections` limits only PostgreSQL's, where they are dear."""
        self.is_sqlite = url.get_backend_name() == "sqlite"
        self.file = Path(url.database) if self.is_sqlite and url.database else None
        self.disk = Disk.of_data_folder(self.file.parent) if self.file else Disk("PostgreSQL's database")
        self.damage: str | None = None
        """What to tell the operator, once a statement has run into damage in the file."""
        create = _sqlite_engine if self.is_sqlite else postgres.create_engine
        self.engine = create(
            url,
            hide_parameters=True,  # they hold prompts and keys, and errors reach the log
            pool_size=8 if self.is_sqlite else connections,
            json_serializer=lambda value: msgspec.json.encode(value).decode(),
            json_deserializer=msgspec.json.decode,
        )
        # SQLite has one writer, and waits for it by sleeping. A lock hands over at once.
        self._writer: AbstractContextManager[Any] = threading.Lock() if self.is_sqlite else nullcontext()
        self._in_use = SharedLock()

    @classmethod
    def at(cls, path: Path) -> "Database":
        database = cls(sa.URL.create("sqlite", database=str(path)))
        try:
            # SQLite compares the file's size with its header, and parses the schema.
            database.first(sa.text("SELECT count(*) FROM sqlite_master"))
        except Damaged:
            database.close()
            raise CannotStart(sqlite_advice(path)) from None
        return database

    @contextmanager
    def read(self) -> Iterator[sa.Connection]:
        """Each statement sees what was committed before it."""
        try:
            with self._in_use.shared(), self.engine.connect() as connection:
                yield connection
        except (sa.exc.SQLAlchemyError, sqlite3.Error) as failure:
            if explained := self._explain(failure):
                raise explained from failure
            raise

    @contextmanager
    def write(self) -> Iterator[sa.Connection]:
        """One durable transaction. Do not nest them."""
        with self._writer, self.disk.writing(), self.read() as connection, connection.begin():
            connection.exec_driver_sql("BEGIN IMMEDIATE" if self.is_sqlite else postgres.BEGIN)
            yield connection

    @contextmanager
    def write_alone(self) -> Iterator[sa.Connection]:
        """A transaction that one node at a time is in, for as long as it takes."""
        with self.write() as connection:
            if not self.is_sqlite:
                connection.exec_driver_sql(postgres.WAIT_FOR_OTHER_NODES)
            yield connection

    @contextmanager
    def under_way(self, work: str) -> Iterator[sa.Connection]:
        """Around work outside the database that other nodes can `wait_for`. The connection is for reading."""
        with self.read() if self.is_sqlite else self.write() as connection:
            if not self.is_sqlite:
                connection.execute(sa.select(sa.func.pg_advisory_xact_lock_shared(sa.func.hashtext(work))))
            yield connection

    def wait_for(self, work: str) -> None:
        """Until what other nodes have under way is done."""
        if not self.is_sqlite:
            self.change(sa.select(sa.func.pg_advisory_xact_lock(sa.func.hashtext(work))))

    @contextmanager
    def snapshot(self) -> Iterator[sa.Connection]:
        """Every statement sees the database as it is now."""
        with self.read() as connection:
            connection.exec_driver_sql("BEGIN" if self.is_sqlite else "BEGIN ISOLATION LEVEL REPEATABLE READ")
            # Both databases take the snapshot at the first read.
            connection.exec_driver_sql("PRAGMA schema_version" if self.is_sqlite else "SELECT 1").all()
            yield connection

    def all(self, query: sa.Executable) -> list[sa.Row[*tuple[Any, ...]]]:
        with self.read() as connection:
            return list(connection.execute(query))

    def first(self, query: sa.Executable) -> sa.Row[*tuple[Any, ...]] | None:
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

    def size_in_use(self) -> int:
        """The bytes that a copy of SQLite's file takes. 0 for PostgreSQL."""
        if not self.is_sqlite:
            return 0
        pragmas = "pragma_page_count, pragma_freelist_count, pragma_page_size"
        [(size,)] = self.all(sa.text(f"SELECT (page_count - freelist_count) * page_size FROM {pragmas}"))
        return int(size)

    def scrub(self) -> None:
        """Leave no trace of deleted rows in SQLite's free space or its log."""
        if self.is_sqlite:
            with self._writer, self.read() as connection:
                connection.exec_driver_sql("VACUUM")
                if connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar():
                    raise Unavailable("A reader kept the database's log from being emptied. Try again.")

    @contextmanager
    def closed_for_a_moment(self) -> Iterator[None]:
        """SQLite's file is whole without its log, and may be replaced. Every other user waits meanwhile."""
        self.first(sa.text("PRAGMA wal_checkpoint(PASSIVE)"))  # most of the work, while nobody waits
        with self._writer, self._in_use.exclusive(_WAIT_FOR_READERS_SECONDS) as nobody_reads:
            if not nobody_reads:
                raise Unavailable("A long read keeps the database's file from being replaced.")
            self.engine.dispose()  # the last connection to close empties the log into the file
            yield

    def shrink(self) -> None:
        """Give back the disk space that a backlog took, if it is worth a write."""
        if self.is_sqlite:
            with self._writer, self.read() as connection:
                if connection.exec_driver_sql("PRAGMA freelist_count").scalar_one() > _SPARE_PAGES:
                    # As a script, because Python's driver would stop the pragma after its first page.
                    connection.connection.executescript(
                        "PRAGMA incremental_vacuum; PRAGMA wal_checkpoint(PASSIVE)"
                    )

    def close(self) -> None:
        self.engine.dispose()

    def _explain(self, failure: Exception) -> AssayError | None:
        if isinstance(failure, sa.exc.TimeoutError):
            return database_unavailable("every connection is busy")
        if self.file:
            return self._explain_sqlite(self.file, getattr(failure, "orig", failure))
        if not isinstance(failure, sa.exc.DBAPIError):
            return None
        return self.disk.error() if postgres.is_full_disk(failure) else postgres.explain(failure)

    def _explain_sqlite(self, file: Path, failure: Exception) -> AssayError | None:
        name: str = getattr(failure, "sqlite_errorname", "")
        if name.startswith(_SQLITE_DAMAGE):
            self.damage = sqlite_advice(Path(file.name))  # anyone may read it, so it gives no whole path
            return Damaged(self.damage)
        is_outage = name.startswith(_SQLITE_OUTAGES)
        # With no room for the files beside the database, SQLite reports only that it could not make them.
        if name == "SQLITE_FULL" or (is_outage and self.disk.has_no_room):
            return self.disk.error()
        return database_unavailable(str(failure)) if is_outage else None


def _sqlite_engine(url: sa.URL, **options: Any) -> sa.Engine:
    engine = sa.create_engine(url, max_overflow=64, **options)
    sa.event.listen(engine, "connect", _configure_sqlite)
    return engine


def _configure_sqlite(connection: Any, _record: object) -> None:
    connection.isolation_level = None  # `write` opens transactions itself
    # Only for a new file: this takes the write lock, and a reader must not wait for that.
    if connection.execute("PRAGMA page_count").fetchone() == (0,):
        connection.execute("PRAGMA page_size = 16384")
        connection.execute("PRAGMA auto_vacuum = INCREMENTAL")
    for pragma in _SQLITE_PRAGMAS:
        connection.execute(f"PRAGMA {pragma}")
