"""How much room a deletion needs in the data folder."""

import shutil

from assay.errors import DiskFull
from assay.store.store import Store

ROOM_FOR_EACH_BYTE = 1.2
"""ClickHouse does not start to rewrite a file without a tenth more than its size, and does not say so."""
_SPARE = 2_000_000
"""For SQLite's logs, and for the writes that go on meanwhile."""


class TooLittleRoom(DiskFull):
    """Its detail gives the amount."""

    def __init__(self, files: str, needed: int, free: int) -> None:
        super().__init__(
            f"Deleting rewrites {files}, which needs {needed / 1e6:,.1f} MB of room, and the disk has"
            f" {free / 1e6:,.1f} MB."
        )


def require_room_for_sqlite(store: Store) -> None:
    """Without this, each try would fill the disk with half a copy, and capture would fail meanwhile."""
    needed, free = _room_for_sqlite(store), _free_bytes(store)
    if store.database.is_sqlite and needed > free:
        raise TooLittleRoom("SQLite's files", needed, free)


def with_the_amount(store: Store, failure: DiskFull) -> DiskFull:
    """For a disk that filled up in the midst of a deletion. The amount is enough for any deletion."""
    if isinstance(failure, TooLittleRoom) or not store.database.is_sqlite or store.clickhouse.shared:
        return failure
    sql = """
        SELECT sum(bytes_on_disk) AS size FROM system.parts WHERE database = currentDatabase() AND active
        GROUP BY partition_id ORDER BY size DESC LIMIT 1
    """
    largest_month = sum(size for (size,) in store.clickhouse.rows(sql, tuple[int]))
    needed = int(largest_month * ROOM_FOR_EACH_BYTE) + _room_for_sqlite(store)
    return TooLittleRoom("files of the data folder", needed, _free_bytes(store))


def _room_for_sqlite(store: Store) -> int:
    """The two files are copied one after the other."""
    return max(store.database.size_in_use(), store.inbox.database.size_in_use()) + _SPARE


def _free_bytes(store: Store) -> int:
    return shutil.disk_usage(store.folder.path).free
