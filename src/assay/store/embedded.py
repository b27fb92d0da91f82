"""ClickHouse inside this process."""

import re
import sys
import tempfile
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from assay.errors import AssayError
from assay.store import part_checks
from assay.store.cancellation import cancellable
from assay.store.clickhouse import SETTINGS, USER_SETTINGS, ClickHouse, ClickHouseError
from assay.store.disk import Disk
from assay.store.file_damage import clickhouse_cannot_open
from assay.store.part_list import PartList

_MEGABYTE = 1 << 20
_UNLIMITED = 1 << 60
_FILE_IN_A_MESSAGE = re.compile(r"\b(?:store|metadata)/[\w/-]+\.(?:sql|txt)")


class EmbeddedClickHouse(ClickHouse):
    shared = False

    def __init__(self, folder: Path, memory_mb: int) -> None:
        super().__init__(Disk.of_data_folder(folder.parent))
        self.folder = folder
        self._chdb = _import_chdb()
        self._part_list = PartList(folder)
        self.missing_parts = self._part_list.missing
        self._require_definitions()
        self._part_list.engine_starts()
        self._engine = self._open(memory_mb)
        self._query_memory = memory_mb * _MEGABYTE // 2
        # Settings belong to a connection, and a connection runs one statement at a time.
        self._idle: dict[bool, deque[Any]] = {False: deque(), True: deque()}

    def query(self, sql: str, format: str, *, read_only: bool = False) -> bytes:
        with self._connection(read_only) as connection, cancellable(connection.interrupt):
            return bytes(connection.query(sql, format).bytes())

    def insert(self, table: str, rows: Sequence[bytes]) -> None:
        with (
            self.disk.writing(),
            self._connection(read_only=False) as connection,
            connection.send_insert(f"INSERT INTO {table}", "RowBinary") as insert,
        ):
            for piece in rows:  # joining them would copy a large batch twice more
                insert.append(piece)
            insert.finish()

    def folder_of(self, table: str) -> str:
        return f"{self.folder.name}/data/default/{table}"

    def close(self) -> None:
        for idle in self._idle.values():
            while idle:
                idle.pop().close()
        self._engine.close()
        with suppress(OSError):  # on a full disk, the next start goes without the list
            self._part_list.engine_stopped()

    def _require_definitions(self) -> None:
        """Without its definition the engine would pass over a table, and in time delete its parts."""
        for table in {part.table for part in self._part_list.kept}:
            definition = self.folder / f"metadata/default/{table}.sql"
            if not definition.exists():
                raise clickhouse_cannot_open(definition, "is missing")

    def _open(self, memory_mb: int) -> Any:
        with tempfile.TemporaryDirectory() as scratch:
            config = Path(scratch, "config.xml")
            config.write_text(_server_config(memory_mb * _MEGABYTE))
            try:
                return self._chdb.open(f"{self.folder}?config-file={config}")
            except RuntimeError as failure:
                raise self._cannot_open(ClickHouseError(str(failure))) from None

    def _cannot_open(self, failure: ClickHouseError) -> AssayError:
        if failure.is_full_disk:
            return self.disk.error()
        if file := _FILE_IN_A_MESSAGE.search(failure.message):
            return clickhouse_cannot_open(self.folder / file[0], f"is damaged ({failure.name})")
        # No query has run yet, so the message quotes no user's text.
        return clickhouse_cannot_open(self.folder, f"cannot be opened ({failure.message[:400]})")

    @contextmanager
    def _connection(self, read_only: bool) -> Iterator[Any]:
        try:
            connection = self._idle[read_only].pop()
        except IndexError:
            connection = self._connect(read_only)
        try:
            yield connection
        except RuntimeError as failure:  # an insert raises it bare, and a query as ChdbError
            raise part_checks.explain(self, ClickHouseError(str(failure))) from None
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
        "merge_tree": {
            # Under steady inserts the defaults spend more on merges and statistics than queries gain.
            "merge_selector_base": 12,
            "auto_statistics_types": "",
            # By default it refuses to start past these, so that somebody looks. Assay reports each part.
            "max_suspicious_broken_parts": _UNLIMITED,
            "max_suspicious_broken_parts_bytes": _UNLIMITED,
        },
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
