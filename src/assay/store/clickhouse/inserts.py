"""Inserts into one table from many threads."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, wait

from assay.runtime.group_commit import GroupCommit
from assay.store.clickhouse.driver import ClickHouse

_SMALL = 1 << 20
_WORTH_A_THREAD = 4 << 20


class Inserts:
    """Each insert makes a part, so small ones share theirs. A large one must not hold them up."""

    def __init__(self, clickhouse: ClickHouse, table: str, at_once: int) -> None:
        """A large insert is divided among up to `at_once` threads, since ClickHouse gives it only one."""
        self._clickhouse, self._table, self.at_once = clickhouse, table, at_once
        self._small = GroupCommit[Sequence[bytes]](table, self._insert_together)
        self._threads = ThreadPoolExecutor(at_once, thread_name_prefix=f"insert-{table}")

    def insert(self, rows: Sequence[bytes], *, alone: bool = False) -> None:
        """Durably. Each piece holds whole rows. `alone` keeps suspect rows from failing those of others."""
        rows = [piece for piece in rows if piece]
        size = sum(map(len, rows))
        if not rows:
            return
        if size <= _SMALL and not alone:
            self._small.submit(rows).result()
            return
        parts = max(1, min(self.at_once, len(rows), size // _WORTH_A_THREAD))
        length = -(-len(rows) // parts)
        others = [
            self._threads.submit(self._clickhouse.insert, self._table, rows[start : start + length])
            for start in range(length, len(rows), length)
        ]
        try:
            self._clickhouse.insert(self._table, rows[:length])
        finally:
            wait(others)  # whoever tries again must find all that did get in
        for each in others:
            each.result()

    def close(self) -> None:
        self._small.close()
        self._threads.shutdown()

    def _insert_together(self, group: list[Sequence[bytes]]) -> None:
        self._clickhouse.insert(self._table, [b"".join(rows) for rows in group])
