"""What Assay needs from ClickHouse. A driver supplies four calls."""

import re
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any, TypeVar

import msgspec

from assay.errors import AssayError, Damaged, SafeToLog, Unavailable
from assay.store.clickhouse.part import Part
from assay.store.clickhouse.schema import DATA_TABLES
from assay.store.disk import Disk
from assay.syntax.quoting import quoted
from assay.times import to_micros

Row = TypeVar("Row")

USER_QUERY_SECONDS = 60
USER_QUERIES_AT_ONCE = 4

SETTINGS: dict[str, str | int] = {
    "async_insert": 0,
    "date_time_output_format": "iso",
    "max_query_size": 16 << 20,
    "max_partitions_per_insert_block": 0,  # an import may span any number of months
    "optimize_on_insert": 0,  # a batch holds no repeats, so merging it first would only copy it
    "output_format_json_escape_forward_slashes": 0,
    "output_format_json_quote_64bit_integers": 0,
    "session_timezone": "UTC",
    # Every row of one target has the target's timestamp, so it lies in one partition.
    "do_not_merge_across_partitions_select_final": 1,
}

USER_SETTINGS: dict[str, str | int] = SETTINGS | {
    "date_time_overflow_behavior": "saturate",  # by default a date out of range wraps round
    "max_execution_time": USER_QUERY_SECONDS,
    "max_result_bytes": 128 << 20,
    "os_thread_priority": 10,  # capture and scoring come first, but only with CAP_SYS_NICE
    "output_format_json_named_tuples_as_objects": 0,
    "transform_null_in": 1,
    "join_use_nulls": 0,
}

_PASSING_FAILURES = frozenset(
    """
    ABORTED CANNOT_FSYNC CANNOT_SCHEDULE_TASK CANNOT_WRITE_TO_FILE_DESCRIPTOR KEEPER_EXCEPTION NETWORK_ERROR
    NO_ZOOKEEPER REPLICA_IS_NOT_IN_QUORUM SERVER_OVERLOADED SOCKET_TIMEOUT TABLE_IS_READ_ONLY
    TOO_FEW_LIVE_REPLICAS TOO_MANY_PARTS TOO_MANY_SIMULTANEOUS_QUERIES UNKNOWN_STATUS_OF_INSERT
    UNSATISFIED_QUORUM_FOR_PREVIOUS_WRITE AUTHENTICATION_FAILED
    """.split()  # noqa: SIM905
)
# A full disk comes under many names, or none, but with the system's own words. A mutation quotes its cause.
_FULL_DISK = re.compile(
    r"\(NOT_ENOUGH_SPACE\)|(?:strerror|filesystem error).*(?:No space left on device|Disk quota exceeded)"
)
_FAILURES_TO_WRITE = re.compile(
    r"NOT_ENOUGH_SPACE|CANNOT_(?:WRITE|OPEN|CREATE|CLOSE|FSYNC|LINK).*|.*RENAME.*|STD_EXCEPTION|UNFINISHED|UNKNOWN"
)


class ClickHouseError(AssayError, SafeToLog):
    """A query failed. The message may quote the query, so it is for neither logs nor users as it stands."""

    def __init__(self, message: str) -> None:
        names = re.findall(r"\(([A-Z][A-Z_]+)\)", message)
        self.name: str = names[-1] if names else "UNKNOWN"
        self.message = message
        super().__init__(f"ClickHouse could not run a query ({self.name}).", code="clickhouse_error")

    @property
    def is_full_disk(self) -> bool:
        return bool(_FAILURES_TO_WRITE.fullmatch(self.name) and _FULL_DISK.search(self.message))

    def or_unavailable(self) -> AssayError:
        """Unavailable, if the fault is not the query's."""
        if self.name.startswith("ASYNC_LOAD_"):
            return Damaged(
                "ClickHouse could not load one of Assay's tables, and its log names the files. If it found"
                " more broken parts than max_suspicious_broken_parts, raise that setting and restart it."
            )
        return clickhouse_unavailable(self.name) if self.name in _PASSING_FAILURES else self


def clickhouse_unavailable(cause: str) -> Unavailable:
    detail = f"ClickHouse cannot be used at the moment ({cause}). Try again shortly."
    return Unavailable(detail, code="clickhouse_unavailable")


class Column(msgspec.Struct):
    name: str
    type: str


class Table(msgspec.Struct):
    columns: list[Column] = msgspec.field(name="meta")
    rows: list[list[Any]] = msgspec.field(name="data")


class ClickHouse(ABC):
    COPY_PREFIX = "backup_"
    """Of the tables that a backup reads from."""

    shared: bool
    """Several nodes write here, so a repeated event may be stored twice until FINAL merges it."""
    replicated = False

    def __init__(self, disk: Disk) -> None:
        self.disk = disk
        self.damaged_parts: set[Part] = set()
        """Those that a check has shown to be."""
        self.parts_run_into: set[Part] = set()
        """The damaged parts that have failed a statement since this was last reported."""
        self.missing_parts: set[Part] = set()
        """Those that vanished while the engine was stopped."""
        self._user_queries = threading.BoundedSemaphore(USER_QUERIES_AT_ONCE)

    @abstractmethod
    def query(self, sql: str, format: str, *, read_only: bool = False) -> bytes:
        """Run one statement. `read_only` applies USER_SETTINGS and refuses writes and setting changes."""

    @abstractmethod
    def insert(self, table: str, rows: Sequence[bytes]) -> None:
        """Durably insert RowBinary rows, given in pieces of any size."""

    @abstractmethod
    def folder_of(self, table: str) -> str:
        """For messages, which anyone may read: it is relative to the data folder."""

    @abstractmethod
    def close(self) -> None: ...

    def execute(self, sql: str) -> None:
        self.query(sql, "Null")

    def rows(self, sql: str, row: type[Row]) -> list[Row]:
        """Run our own SQL. `row` is a tuple type, a NamedTuple or an array-like struct."""
        return msgspec.json.Decoder(row).decode_lines(self.query(sql, "JSONCompactEachRow"))

    def run_untrusted(self, sql: str) -> Table:
        """Run SQL printed from a user's query. The engine is no sandbox: never pass a user's own text."""
        if not self._user_queries.acquire(timeout=USER_QUERY_SECONDS):
            raise Unavailable(f"{USER_QUERIES_AT_ONCE} queries are running already. Try again shortly.")
        try:
            return msgspec.json.decode(self.query(sql, "JSONCompact", read_only=True), type=Table)
        finally:
            self._user_queries.release()

    @property
    def events(self) -> str:
        """The events table, as it must be read."""
        return "events FINAL" if self.shared else "events"

    def count(self, table: str) -> int:
        return self.rows(f"SELECT count() FROM {table} FINAL", tuple[int])[0][0]

    def free_bytes(self) -> int:
        """On the disk that holds the tables."""
        return self.rows("SELECT filesystemUnreserved()", tuple[int])[0][0]

    def drop_copies(self) -> None:
        """For a lone node at start: a backup that was cut short must not keep deleted rows on disk."""
        for (table,) in self.rows(f"SHOW TABLES LIKE '{self.COPY_PREFIX}%'", tuple[str]):
            if re.fullmatch(f"{self.COPY_PREFIX}[0-9a-f]{{8}}_({'|'.join(DATA_TABLES)})", table):
                self.execute(f"DROP TABLE {table} SYNC")

    def define(self, statement: str) -> None:
        self.execute(statement)


def literal(value: str | float | datetime | Iterable[str | float | datetime]) -> str:
    """A value as SQL. chDB's own parameters are not escaped, so all values go through here."""
    if isinstance(value, str):
        return quoted(value)
    if isinstance(value, datetime):
        return instant(to_micros(value))
    if isinstance(value, int | float):
        return repr(value)
    return "[" + ", ".join(map(literal, value)) + "]"


def instant(micros: int) -> str:
    return f"fromUnixTimestamp64Micro({micros}, 'UTC')"
