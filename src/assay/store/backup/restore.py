"""Fills empty stores from a backup. Until the counts agree they are marked, and no server starts on them."""

from collections.abc import Iterable
from typing import Any

import sqlalchemy as sa

from assay.errors import AssayError, InvalidInput
from assay.store import installation
from assay.store.backup import format
from assay.store.backup.format import Manifest, Page
from assay.store.clickhouse_schema import DATA_TABLES
from assay.store.database import Database
from assay.store.store import Store
from assay.store.tables.queues import inbox
from assay.store.vault import Vault


def check_format(manifest: Manifest) -> None:
    if manifest.format != format.current_format():
        raise InvalidInput(
            f"The backup has the format {manifest.format}, and this Assay reads {format.current_format()}."
            " Restore it with the version that made it, and then upgrade."
        )


def restore(store: Store, manifest: Manifest, pages: Iterable[Page], old_vault: Vault | None) -> None:
    """Secrets that `old_vault` opens are sealed again with the store's own key."""
    if installation.is_restoring(store.database):
        _empty(store)
    elif any(_counts(store).values()):
        raise InvalidInput(
            "These stores are in use already, and a restore overwrites nothing. Choose a new folder with"
            " --data, or new databases, on which no server has been started."
        )
    installation.mark_restoring(store.database, True)
    tables = {table.name: table for table in format.relational_tables()}
    for name, rows in pages:
        if name in DATA_TABLES:
            store.clickhouse.insert(name, [rows])
        elif name in tables:
            _insert(store, tables[name], format.decode_rows(tables[name], rows), old_vault)
        else:
            raise format.damaged()
    _check_counts(manifest.counts, _counts(store))
    for table in tables.values():
        _continue_numbering(store.database, table)
    store.end_leases()
    installation.mark_restoring(store.database, False)


def _home(store: Store, table: sa.Table) -> Database:
    return store.inbox.database if table is inbox else store.database


def _counts(store: Store) -> dict[str, int]:
    return {table: store.clickhouse.count(table) for table in DATA_TABLES} | {
        table.name: _home(store, table).all(sa.select(sa.func.count()).select_from(table))[0][0]
        for table in format.relational_tables()
    }


def _empty(store: Store) -> None:
    for name in DATA_TABLES:
        store.clickhouse.execute(f"TRUNCATE TABLE {name}")
    for table in reversed(format.relational_tables()):
        _home(store, table).change(table.delete())


def _insert(store: Store, table: sa.Table, rows: list[dict[str, Any]], old_vault: Vault | None) -> None:
    for column in format.sealed_columns(table):
        for row in rows:
            row[column.name] = _sealed_again(row[column.name], old_vault, store.vault)
    with _home(store, table).write() as connection:
        connection.execute(table.insert(), rows)


def _sealed_again(value: Any, old: Vault | None, new: Vault) -> Any:
    if isinstance(value, dict):
        return {name: _sealed_again(each, old, new) for name, each in value.items()}
    return new.seal(old.open(value)) if value and old and old.opens(value) else value


def _check_counts(expected: dict[str, int], found: dict[str, int]) -> None:
    for table, count in expected.items():
        if found[table] != count:
            raise AssayError(f"The backup lists {count:,} rows of {table}, but {found[table]:,} arrived.")


def _continue_numbering(database: Database, table: sa.Table) -> None:
    """PostgreSQL's counters take no notice of rows that bring their own numbers."""
    if not database.is_sqlite and (column := table.autoincrement_column) is not None:
        counter = sa.func.pg_get_serial_sequence(table.name, column.name)
        database.change(sa.select(sa.func.setval(counter, sa.func.max(column))))
