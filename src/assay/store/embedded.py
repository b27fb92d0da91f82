"""ClickHouse inside this process."""

import sys
import tempfile
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from assay.store.cancellation import cancellable
from assay.store.clickhouse import SETTINGS, USER_SETTINGS, ClickHouse, ClickHouseError

_MEGABYTE = 1 << 20


class EmbeddedClickHouse(ClickHouse):
    shared = False

    def __init__(self, folder: Path, memory_mb: int) -> None:
        super().__init__()
        self._chdb = _import_chdb()
        with tempfile.TemporaryDirectory() as scratch:
            config = Path(scratch, "config.xml")
            config.write_text(_server_config(memory_mb * _MEGABYTE))
            self._engine = self._chdb.open(f"{folder}?config-file={config}")
        self._query_memory = memory_mb * _MEGABYTE // 2
        # Settings belong to a connection, and a connection runs one statement at a time.
        self._idle: dict[bool, deque[Any]] = {False: deque(), True: deque()}

    def query(self, sql: str, format: str, *, read_only: bool = False) -> bytes:
        with self._connection(read_only) as connection, cancellable(connection.interrupt):
            return bytes(connection.query(sql, format).bytes())

    def insert(self, table: str, rows: Sequence[bytes]) -> None:
        with (
            self._connection(read_only=False) as connection,
            connection.send_insert(f"INSERT INTO {table}", "RowBinary") as insert,
        ):
            for piece in rows:  # joining them would copy a large batch twice more
                insert.append(piece)
            insert.finish()

    def close(self) -> None:
        for idle in self._idle.values():
            while idle:
                idle.pop().close()
        self._engine.close()

    @contextmanager
    def _connection(self, read_only: bool) -> Iterator[Any]:
        try:
            connection = self._idle[read_only].pop()
        except IndexError:
            connection = self._connect(read_only)
        try:
            yield connection
        except self._chdb.ChdbError as failure:
            raise ClickHouseError(str(failure)).or_unavailable() from None
        finally:
            self._idle[read_only].append(connection)

    def _connect(self, read_only: bool) -> Any:
        settings = (USER_SETTINGS if read_only else SETTINGS) | {"max_memory_usage": self._query_memory}
        connection = self._engine.connect(**settings)
        if read_only:
            connection.query("SET readonly = 1")
        return connection


def _server_config(memory: int) -> str:
    settings = {
        "max_server_memory_usage": memory,
        # By default the cap is held against the whole container's memory, other programs included.
        "memory_worker_use_cgroup": 0,
        "memory_worker_dynamic_hard_limit": 0,
        "mark_cache_size": memory // 32,
        "index_mark_cache_size": memory // 64,
        "primary_index_cache_size": memory // 32,
        "columns_cache_size": 0,
        # Under steady inserts the defaults spend more on merges and statistics than queries gain.
        "merge_tree": {"merge_selector_base": 12, "auto_statistics_types": ""},
    }
    return _elements({"clickhouse": settings})


def _elements(values: dict[str, Any]) -> str:
    return "".join(
        f"<{name}>{_elements(value) if isinstance(value, dict) else value}</{name}>"
        for name, value in values.items()
    )


def _import_chdb() -> Any:
    # chDB loads pyarrow if it can, for formats that Assay never asks for. That takes 0.4 s.
    hide = "pyarrow" not in sys.modules
    if hide:
        sys.modules["pyarrow"] = None  # type: ignore[assignment]
    try:
        import chdb
    finally:
        if hide:
            del sys.modules["pyarrow"]
    return chdb
