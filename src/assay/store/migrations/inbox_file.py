"""On SQLite the inbox has a file of its own, whose `user_version` is the number of its revision.

A revision that changes the inbox does so in a function `upgrade_inbox`, and calls that from its `upgrade`.
So the main database's table changes too: on PostgreSQL that is the inbox, and on SQLite an empty twin.
"""

import sqlalchemy as sa

from assay.errors import CannotStart
from assay.store.migrations import relational
from assay.store.open_stores import OpenStores

_SQLITE_HEADER_SIZE = 100


def is_behind(parts: OpenStores) -> bool:
    file = parts.inbox_file
    if not (file and file.exists() and file.stat().st_size >= _SQLITE_HEADER_SIZE):
        return False
    with parts.inbox.read() as connection:
        stored = _stored_number(connection)
    return stored is not None and stored < _newest_number()


def create_if_missing(parts: OpenStores) -> None:
    """In the format that the main database has now."""
    if not parts.inbox_file:
        return
    with parts.database.read() as main, parts.inbox.write() as connection:
        if _stored_number(connection) is not None:
            return
        twin = "SELECT sql FROM sqlite_master WHERE tbl_name = 'inbox' AND sql IS NOT NULL ORDER BY rowid"
        for statement in main.exec_driver_sql(twin).scalars().all():
            connection.exec_driver_sql(statement)
        _stamp(connection, int(relational.stored_revision(main) or 0))


def drop(parts: OpenStores) -> None:
    if parts.inbox_file:
        parts.inbox.change(sa.text("DROP TABLE IF EXISTS inbox"))


def upgrade(parts: OpenStores) -> None:
    """In one transaction, so a crash undoes all of it."""
    from alembic.migration import MigrationContext
    from alembic.operations import Operations
    from alembic.script import ScriptDirectory

    with parts.inbox.write() as connection, Operations.context(MigrationContext.configure(connection)):
        scripts = ScriptDirectory.from_config(relational.alembic_settings(connection))
        for revision in relational.revisions()[_stored_number(connection) :]:
            if change := getattr(scripts.get_revision(revision).module, "upgrade_inbox", None):
                change()
        _stamp(connection, _newest_number())


def _newest_number() -> int:
    return int(relational.revisions()[-1])


def _stored_number(connection: sa.Connection) -> int | None:
    if not sa.inspect(connection).has_table("inbox"):
        return None
    stored: int = connection.exec_driver_sql("PRAGMA user_version").scalar_one()
    if stored > _newest_number():
        raise CannotStart(f"inbox.db holds format {stored}, from a newer Assay. Upgrade Assay.")
    return stored or 1  # the first format left it at 0


def _stamp(connection: sa.Connection, number: int) -> None:
    connection.exec_driver_sql(f"PRAGMA user_version = {number}")
