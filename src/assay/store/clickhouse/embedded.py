"""ClickHouse inside this process.

chDB only counts a write to a file that fails, and goes on as if it had worked. So what it writes while the
disk runs full cannot be trusted, though the statement succeeds.
"""

import re
import sys
import tempfile
import threading
import time
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from assay.errors import AssayError
from assay.runtime.cancellation import cancellable
from assay.runtime.memory import Allowance, usable_cores
from assay.store.clickhouse import part_checks
from assay.store.clickhouse.driver import (
    SETTINGS,
    ClickHouse,
    ClickHouseError,
    literal,
    out_of_memory_as_outage,
    user_settings,
)
from assay.store.clickhouse.part import Part
from assay.store.clickhouse.part_list import PartList
from assay.store.clickhouse.priority import lower_priority_settings
from assay.store.clickhouse.user_queries import Limits
from assay.store.disk import Disk
from assay.store.file_damage import clickhouse_cannot_open

_UNLIMITED = 1 << 60
_GRANULE_SIZE = 2 << 20
_ROOM_FOR_A_BURST = 512 << 20
# On a full disk these would leave an empty file, and the engine does not start with one.
_WRITES_A_DEFINITION = re.compile(r"\s*(?:CREATE|ALTER TABLE \S+ (?!DROP (?:PART|DETACHED)|DETACH))")
_FAILED_WRITES = (
    "SELECT sum(value) FROM system.events WHERE event = 'WriteBufferFromFileDescriptorWriteFailed'"
)
_FILE_IN_A_MESSAGE = re.compile(r"\b(?:store|metadata)/[\w/-]+\.(?:sql|txt)")


class EmbeddedClickHouse(ClickHouse):
    shared = False

    def __init__(self, folder: Path, memory: int, results: Allowance) -> None:
        super().__init__(Disk.of_data_folder(folder.parent), memory, results)
        self.folder = folder
        self._chdb = _import_chdb()
        self._part_list = PartList(folder)
        self.missing_parts = self._part_list.missing
        self._require_definitions()
        self._part_list.engine_starts()
        self._engine = self._open(memory)
        self._query_memory = memory // 2
        # Settings belong to a connection, and a connection runs one statement at a time.
        self._idle: defaultdict[Limits | None, deque[Any]] = defaultdict(deque)
        self._spoiled_parts: list[Part] = []
        self._dropping_spoiled = threading.RLock()
        self._failed_writes = self._count_failed_writes()

    def run(self, sql: str, format: str, limits: Limits | None) -> bytes:
        if _WRITES_A_DEFINITION.match(sql) and self.disk.has_no_room:
            raise self.disk.error()
        self._drop_spoiled_parts()
        with self._connection(limits) as connection, cancellable(connection.interrupt):
            return bytes(connection.query(sql, format).bytes())

    def insert(self, table: str, rows: Sequence[bytes]) -> None:
        failed_before, started = self._failed_writes, int(time.time())
        with self.disk.writing(), out_of_memory_as_outage():
            self._send(table, rows)
            self._failed_writes = self._count_failed_writes()
            if self._failed_writes != failed_before:
                self._find_spoiled_parts(table, started)
                raise self.disk.error()

    def folder_of(self, table: str) -> str:
        return f"{self.folder.name}/data/default/{table}"

    def close(self) -> None:
        for idle in self._idle.values():
            while idle:
                idle.pop().close()
        self._engine.close()
        with suppress(OSError):  # on a full disk, the next start goes without the list
            self._part_list.engine_stopped()

    def _send(self, table: str, rows: Sequence[bytes]) -> None:
        with (
            self._connection(None) as connection,
            connection.send_insert(f"INSERT INTO {table}", "RowBinary") as insert,
        ):
            for piece in rows:  # joining them would copy a large batch twice more
                insert.append(piece)
            insert.finish()

    def _count_failed_writes(self) -> int:
        return int(self._run(_FAILED_WRITES))

    def _find_spoiled_parts(self, table: str, since: int) -> None:
        """Every insert that made one is refused and will be done again, so nothing is lost with them."""
        new_parts = f"""
            SELECT name FROM system.parts WHERE database = currentDatabase() AND table = {literal(table)}
            AND active AND level = 0 AND data_version = min_block_number AND modification_time >= {since - 1}
        """
        parts = [Part(table, name) for name in self._run(new_parts).split()]
        self._spoiled_parts += [part for part in parts if part_checks.is_damaged(self, part)]

    def _drop_spoiled_parts(self) -> None:
        """Nothing is read before that has worked, or a spoiled part's events would pass for stored."""
        while self._spoiled_parts:
            with self._dropping_spoiled, self.disk.writing():
                for part in self._spoiled_parts.copy():
                    if self.disk.has_no_room:  # dropping a part writes an empty one in its place
                        raise self.disk.error()
                    with suppress(ClickHouseError):  # another insert has found and dropped it too
                        self._run(f"ALTER TABLE {part.table} DROP PART {literal(part.name)}")
                    self._spoiled_parts.remove(part)

    def _run(self, sql: str) -> str:
        with self._connection(None) as connection:
            return bytes(connection.query(sql, "TabSeparated").bytes()).decode()

    def _require_definitions(self) -> None:
        """Without its definition the engine would pass over a table, and in time delete its parts."""
        for table in {part.table for part in self._part_list.kept}:
            definition = self.folder / f"metadata/default/{table}.sql"
            if not definition.exists():
                raise clickhouse_cannot_open(definition, "is missing")

    def _open(self, memory: int) -> Any:
        with tempfile.TemporaryDirectory() as scratch:
            config = Path(scratch, "config.xml")
            config.write_text(_server_config(memory))
            try:
                return self._chdb.open(f"{self.folder}?config-file={config}")
            except RuntimeError as failure:
                raise self._cannot_open(ClickHouseError(str(failure))) from None

    def _cannot_open(self, failure: ClickHouseError) -> AssayError:
        if failure.is_full_disk or self.disk.has_no_room:
            return self.disk.error()
        if file := _FILE_IN_A_MESSAGE.search(failure.message):
            return clickhouse_cannot_open(self.folder / file[0], f"is damaged ({failure.name})")
        # No query has run yet, so the message quotes no user's text.
        return clickhouse_cannot_open(self.folder, f"cannot be opened ({failure.message[:400]})")

    @contextmanager
    def _connection(self, limits: Limits | None) -> Iterator[Any]:
        try:
            connection = self._idle[limits].pop()
        except IndexError:
            connection = self._connect(limits)
        try:
            yield connection
        except RuntimeError as failure:  # an insert raises it bare, and a query as ChdbError
            raise part_checks.explain(self, ClickHouseError(str(failure))) from None
        finally:
            self._idle[limits].append(connection)

    def _connect(self, limits: Limits | None) -> Any:
        if limits is None:
            # An insert holds a block several times over, so a large one is written as several parts.
            block_size = self._query_memory // 16
            return self._engine.connect(
                **SETTINGS,
                max_memory_usage=self._query_memory,
                input_format_max_block_size_bytes=block_size,
                min_insert_block_size_bytes=block_size,
            )
        # Lowering a query's priority takes a privilege, so its threads are few once it has company.
        threads = usable_cores() if limits.is_alone else max(1, usable_cores() // 6)
        connection = self._engine.connect(
            **user_settings(limits), **lower_priority_settings(), max_threads=threads
        )
        connection.query("SET readonly = 1")
        return connection


def _server_config(memory: int) -> str:
    # Freed pages count against the cap until they are purged, and a burst fills it sooner than that happens
    # by default. Purging costs a fifth of the rate, so a large budget begins only near its cap.
    purge_from = max(0.005, 1 - _ROOM_FOR_A_BURST / memory)
    settings = {
        "max_server_memory_usage": memory,
        # By default the cap is held against the whole container's memory, other programs included.
        "memory_worker_use_cgroup": 0,
        "memory_worker_dynamic_hard_limit": 0,
        "memory_worker_purge_total_memory_threshold_ratio": purge_from,
        "memory_worker_purge_dirty_pages_threshold_ratio": min(0.2, purge_from),
        "memory_worker_rss_speculative_reserve_ratio": 0,
        "mark_cache_size": memory // 32,
        "index_mark_cache_size": memory // 64,
        "primary_index_cache_size": memory // 32,
        "columns_cache_size": 0,
        "merges_mutations_memory_usage_soft_limit": memory // 8,  # past it, no further merge starts
        "merge_tree": {
            # A merge holds a granule of each of its parts. By default that is 10 MB where events are large.
            "index_granularity_bytes": _GRANULE_SIZE,
            "merge_max_block_size_bytes": _GRANULE_SIZE,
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
