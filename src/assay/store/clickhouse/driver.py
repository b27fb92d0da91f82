"""What Assay needs from ClickHouse. A driver supplies four calls."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import wait
from contextlib import ExitStack, contextmanager
from datetime import datetime
from typing import Any, TypeVar

import msgspec

from assay.errors import AssayError, Damaged, SafeToLog, Unavailable
from assay.runtime.caller import current_caller
from assay.runtime.memory import MEGABYTE, Allowance, beyond_the_budget, memory_is_busy
from assay.store.clickhouse.part import Part
from assay.store.clickhouse.schema import DATA_TABLES
from assay.store.clickhouse.user_queries import USER_QUERY_SECONDS, Limits, UserQueries
from assay.store.disk import Disk
from assay.syntax.quoting import quoted
from assay.times import to_micros

Row = TypeVar("Row")

_LARGEST_RESULT = 128 * MEGABYTE
_COPIES_OF_A_RESULT = 4
"""ClickHouse's text, its Python values, and the answer as text and as bytes."""
_BYTES_FOR_A_CELL = 60
_NEEDS_A_LARGER_LANE = ("MEMORY_LIMIT_EXCEEDED", "TOO_MANY_ROWS_OR_BYTES")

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
    "output_format_json_named_tuples_as_objects": 0,
    "transform_null_in": 1,
    "join_use_nulls": 0,
}


def user_settings(limits: Limits) -> dict[str, str | float]:
    return {
        **USER_SETTINGS,
        "max_execution_time": limits.seconds,
        "max_memory_usage": limits.memory,
        "max_result_bytes": limits.result_size,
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


@contextmanager
def out_of_memory_as_outage() -> Iterator[None]:
    """Around our own statements, which fit once other work has freed its memory."""
    try:
        yield
    except ClickHouseError as failure:
        if failure.name == "MEMORY_LIMIT_EXCEEDED":
            raise Unavailable(
                "ClickHouse ran out of memory (MEMORY_LIMIT_EXCEEDED). Try again shortly. If it lasts, raise"
                " ASSAY_MEMORY_MB.",
                code="clickhouse_unavailable",
            ) from None
        raise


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

    def __init__(self, disk: Disk, memory: int, results: Allowance) -> None:
        """Users' queries get shares of `memory` in the engine, and hold their results in `results`."""
        self.disk = disk
        self.damaged_parts: set[Part] = set()
        """Those that a check has shown to be."""
        self.parts_run_into: set[Part] = set()
        """The damaged parts that have failed a statement since this was last reported."""
        self.missing_parts: set[Part] = set()
        """Those that vanished while the engine was stopped."""
        self._results = results
        self.user_queries = UserQueries(memory, min(_LARGEST_RESULT, results.most // _COPIES_OF_A_RESULT))

    @abstractmethod
    def run(self, sql: str, format: str, limits: Limits | None) -> bytes:
        """One statement. With `limits` it is a user's, and can neither write nor change a setting."""

    @abstractmethod
    def insert(self, table: str, rows: Sequence[bytes]) -> None:
        """Durably insert RowBinary rows, given in pieces of any size."""

    @abstractmethod
    def folder_of(self, table: str) -> str:
        """For messages, which anyone may read: it is relative to the data folder."""

    @abstractmethod
    def close(self) -> None: ...

    def query(self, sql: str, format: str) -> bytes:
        """Run one statement of our own."""
        with out_of_memory_as_outage():
            return self.run(sql, format, None)

    def execute(self, sql: str) -> None:
        self.query(sql, "Null")

    def rows(self, sql: str, row: type[Row]) -> list[Row]:
        """Run our own SQL. `row` is a tuple type, a NamedTuple or an array-like struct."""
        return msgspec.json.Decoder(row).decode_lines(self.query(sql, "JSONCompactEachRow"))

    def around_damage(self, table: str, read: Callable[[str], Row]) -> Row:
        """For look-ups that new events wait for. `read` gets a condition that leaves out damaged parts."""
        while True:
            damaged = self._damaged_in(table)
            try:
                return read(f"_part NOT IN {literal(damaged)}" if damaged else "true")
            except Damaged:
                if self._damaged_in(table) == damaged:
                    raise

    def _damaged_in(self, table: str) -> set[str]:
        return {part.name for part in self.damaged_parts.copy() if part.table == table}

    def run_untrusted(self, sql: str) -> Table:
        """Run SQL printed from a user's query. The engine is no sandbox: never pass a user's own text."""
        queries = self.user_queries
        lanes = [queries.usual, queries.quick]
        while True:
            with queries.turn(lanes) as (lane, limits):
                try:
                    return self._decoded(self.run(sql, "JSONCompact", limits))
                except ClickHouseError as failure:
                    if failure.name == "TIMEOUT_EXCEEDED" and lane is queries.quick:
                        lanes = [queries.usual]
                    elif failure.name in _NEEDS_A_LARGER_LANE and lane is not queries.large:
                        lanes = [queries.large]
                    else:
                        raise

    def _decoded(self, result: bytes) -> Table:
        """It counts against the budget until its request has been answered."""
        needed = _COPIES_OF_A_RESULT * len(result) + _BYTES_FOR_A_CELL * result.count(b",")
        if needed > self._results.most:
            advice = "Select fewer rows or shorter values"
            raise beyond_the_budget("The query's result", needed, self._results.most, advice)
        caller = current_caller()
        with ExitStack() as held:
            hold = held.enter_context(self._results.request(needed, caller.project_id))
            if not wait([hold.granted], USER_QUERY_SECONDS).done:
                raise memory_is_busy()
            table = msgspec.json.decode(result, type=Table)
            if caller.until_answered is not None:
                caller.until_answered.push(held.pop_all())
            return table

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
