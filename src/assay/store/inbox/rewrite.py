"""Leaves no trace of removed events in SQLite's inbox file, without holding up capture.

SQLite's VACUUM would keep every writer waiting while it copies the whole backlog. So the copy is made beside
the file while capture goes on, and is then brought up to date. Capture waits only for the last few requests.
"""

import os
from contextlib import closing
from pathlib import Path

from assay.store.database import Database

_MOST_ROUNDS = 5
_FEW_REQUESTS = 20
_CATCH_UP = (
    # An entry only ever shrinks when it is edited, so its size tells whether the copy is still right.
    "DELETE FROM main.inbox WHERE (id, size) NOT IN (SELECT id, size FROM live.inbox)",
    """UPDATE main.inbox AS copied SET available_at = original.available_at FROM live.inbox AS original
        WHERE copied.id = original.id AND copied.available_at != original.available_at""",
    "DELETE FROM main.sqlite_sequence",
    "INSERT INTO main.sqlite_sequence SELECT * FROM live.sqlite_sequence",
    """INSERT INTO main.inbox SELECT * FROM live.inbox
        WHERE id IN (SELECT id FROM live.inbox EXCEPT SELECT id FROM main.inbox)""",
)


def rewrite_inbox(database: Database) -> None:
    """Raises Unavailable while a long reader, such as a backup, uses the file."""
    if (file := database.file) is None:
        return
    draft = file.with_name(f"{file.name}.new")
    _remove(draft)  # left by a crash
    try:
        with database.read() as connection:
            connection.exec_driver_sql("VACUUM INTO ?", (str(draft),))
        _sync(draft)
        with closing(Database.at(draft)) as copy:
            for _ in range(_MOST_ROUNDS):
                if _catch_up(copy, file) < _FEW_REQUESTS:
                    break
            with database.closed_for_a_moment():
                _catch_up(copy, file)
                copy.close()
                # Freeing a large file takes time. While it is open here, that is put off.
                replaced = file.open("rb")
                _remove_logs(file)
                draft.replace(file)
                _sync(file.parent)
            replaced.close()
    finally:
        _remove(draft)


def _catch_up(copy: Database, file: Path) -> int:
    """Counts the requests that were new."""
    with copy.read() as connection:
        connection.exec_driver_sql("ATTACH ? AS live", (str(file),))
        try:
            changed = [connection.exec_driver_sql(statement).rowcount for statement in _CATCH_UP]
        finally:
            connection.exec_driver_sql("DETACH live")
    return changed[-1]


def _remove(file: Path) -> None:
    _remove_logs(file)
    file.unlink(missing_ok=True)


def _remove_logs(file: Path) -> None:
    for suffix in ("-wal", "-shm", "-journal"):
        file.with_name(file.name + suffix).unlink(missing_ok=True)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
