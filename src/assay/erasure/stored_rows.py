"""Deletes events and results from ClickHouse, and from the files that held them."""

import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from assay.erasure.room import ROOM_FOR_EACH_BYTE, TooLittleRoom
from assay.erasure.scope import Scope
from assay.errors import Unavailable
from assay.results.query import ResultQuery
from assay.store.clickhouse import part_checks
from assay.store.clickhouse.driver import ClickHouse, literal
from assay.store.clickhouse.schema import DATA_TABLES

_WAIT_FOR_READERS_SECONDS = 5


@dataclass(frozen=True)
class StoredRows:
    clickhouse: ClickHouse
    project_id: int
    scope: Scope

    def count_results(self) -> int:
        results = ResultQuery.of_project(self.project_id)
        return sum(results.where(each).count(self.clickhouse) for each in self.scope.result_conditions())

    def event_uuids(self) -> set[str]:
        return {
            uuid
            for condition in self.scope.event_conditions()
            for (uuid,) in self.clickhouse.rows(
                f"SELECT uuid FROM events {self._where(condition)}", tuple[str]
            )
        }

    def exist(self) -> bool:
        return any(self._count(table, condition) for table, condition in self._conditions())

    def require_room(self) -> list[str]:
        """The months that hold rows to delete, oldest first. Raises DiskFull if one cannot be rewritten."""
        sizes = self._bytes_by_month()
        # The embedded engine gives back each month's old files before the next is begun. A server does not.
        rewritten = sizes.total() if self.clickhouse.shared else max(sizes.values(), default=0)
        needed, free = int(rewritten * ROOM_FOR_EACH_BYTE), self.clickhouse.free_bytes()
        if needed > free:
            raise TooLittleRoom("ClickHouse's files", needed, free)
        return sorted(sizes)

    def delete(self) -> None:
        """A month at a time, so that a month's events and results go within moments of each other."""
        for month in self.require_room():
            for table, condition in self._conditions():
                self._delete(table, month, condition)
            self._remove_replaced_parts()

    def clear_files(self) -> None:
        """Raises Unavailable while a query or a backup keeps files that hold deleted rows."""
        if self._remove_replaced_parts(_WAIT_FOR_READERS_SECONDS):
            raise Unavailable("The rows are deleted, but a running query keeps their files open.")
        if self.clickhouse.rows(f"SHOW TABLES LIKE '{self.clickhouse.COPY_PREFIX}%'", tuple[str]):
            raise Unavailable("The rows are deleted, but a backup that is being read keeps their files.")
        # After a crash ClickHouse may put spare copies aside. A damaged part is the operator's to discard.
        for detached in part_checks.detached(self.clickhouse):
            if not detached.may_be_a_loss:
                part_checks.delete_detached(self.clickhouse, detached.part)

    def _conditions(self) -> Iterator[tuple[str, str]]:
        """Events come first, since they hold the most text."""
        for table in DATA_TABLES:
            conditions = (
                self.scope.event_conditions() if table == "events" else self.scope.result_conditions()
            )
            yield from ((table, condition) for condition in conditions)

    def _where(self, condition: str) -> str:
        return f"WHERE project = {self.project_id} AND ({condition})"

    def _count(self, table: str, condition: str) -> int:
        return self.clickhouse.rows(f"SELECT count() FROM {table} {self._where(condition)}", tuple[int])[0][0]

    def _bytes_by_month(self) -> Counter[str]:
        parts = set()
        for table, condition in self._conditions():
            sql = f"SELECT DISTINCT _partition_id, _part FROM {table} {self._where(condition)}"
            parts |= {(table, month, part) for month, part in self.clickhouse.rows(sql, tuple[str, str])}
        sql = "SELECT table, name, bytes_on_disk FROM system.parts WHERE database = currentDatabase()"
        sizes = {(table, part): size for table, part, size in self.clickhouse.rows(sql, tuple[str, str, int])}
        by_month = Counter[str]()
        for table, month, part in parts:
            by_month[month] += sizes.get((table, part), 0)  # it may have been merged away just now
        return by_month

    def _delete(self, table: str, month: str, condition: str) -> None:
        if self._count(table, f"_partition_id = {literal(month)} AND ({condition})"):
            # DELETE FROM would only mask the rows. This rewrites the parts that hold them.
            self.clickhouse.execute(
                f"ALTER TABLE {table} DELETE IN PARTITION ID {literal(month)} {self._where(condition)}"
                " SETTINGS mutations_sync = 2"
            )

    def _remove_replaced_parts(self, patience_seconds: float = 0) -> bool:
        """The embedded engine would leave them on disk for minutes. True if a query still reads one."""
        if self.clickhouse.shared:
            return False
        sql = "SELECT table, name FROM system.parts WHERE database = currentDatabase() AND NOT active"
        replaced = {part for part in self.clickhouse.rows(sql, tuple[str, str]) if part[0] in DATA_TABLES}
        deadline = time.monotonic() + patience_seconds
        while replaced:
            for table in {table for table, _ in replaced}:
                # Dropping a partition, even one that cannot exist, is what sets off the clean-up.
                self.clickhouse.execute(f"ALTER TABLE {table} DROP PARTITION 0")
            replaced.intersection_update(self.clickhouse.rows(sql, tuple[str, str]))
            if replaced and time.monotonic() >= deadline:
                return True
            time.sleep(0.1 if replaced else 0)
        return False
