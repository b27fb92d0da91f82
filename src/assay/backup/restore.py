"""Fills empty stores from a backup of any format.

The stores are made in the backup's own format, filled and counted. The ordinary migrations then take them to
the current one. Until all that is done they are marked, and no server starts on them.
"""

import uuid
from collections.abc import Iterable
from contextlib import closing
from typing import Any

import sqlalchemy as sa

from assay.backup import counters, format
from assay.backup.format import Manifest, RowPage, StoreFormat
from assay.errors import AssayError, InvalidInput
from assay.settings import Settings
from assay.store import installation
from assay.store.clickhouse.driver import ClickHouse, literal
from assay.store.migrations import Progress, clickhouse_steps, inbox_file, relational
from assay.store.open_stores import OpenStores
from assay.store.store import Store, open_parts
from assay.store.vault import Vault

_ABOUT_THE_STORES = ("installation", "alembic_version", "format_versions", "format_steps")
"""Tables that have rows even where nothing is stored."""


def restore(
    settings: Settings,
    manifest: Manifest,
    pages: Iterable[RowPage],
    old_vault: Vault | None,
    *,
    live: bool,
    progress: Progress,
) -> None:
    """Secrets that `old_vault` opens are sealed again with the new installation's key."""
    with open_parts(settings) as parts:
        load(parts, manifest, pages, old_vault)
    with closing(Store(settings, to_restore=True, progress=progress)) as store:
        store.end_leases()
        installation.mark_standby(store.database, not live)
        installation.mark_restoring(store.database, False)


def load(parts: OpenStores, manifest: Manifest, pages: Iterable[RowPage], old_vault: Vault | None) -> None:
    """Leaves the stores in the backup's format, and marked as being restored."""
    version = format.version_of(manifest)
    _make_stores(parts, version)
    with parts.database.read() as connection:
        stored = relational.stored_tables(connection, relational.table_names(version.revision))
    tables = {table.name: table for table in stored}
    in_clickhouse = clickhouse_steps.stored_tables(parts.clickhouse)
    if manifest.counts.keys() - tables.keys() - set(in_clickhouse):
        raise format.damaged()

    for name, rows in pages:
        if name not in manifest.counts:
            raise format.damaged()
        if name in tables:
            _insert(parts, tables[name], format.decode_rows(manifest, tables[name], rows), old_vault)
        else:
            parts.clickhouse.insert(name, [rows])

    for name, expected in manifest.counts.items():
        found = _count_rows(parts, name) if name in tables else parts.clickhouse.count(name)
        if found != expected:
            raise AssayError(f"The backup lists {expected:,} rows of {name}, but {found:,} arrived.")
    for name, table in tables.items():
        with parts.home_of(name).write() as connection:
            counters.continue_after(connection, table, manifest.counters.get(name, 0))


def _make_stores(parts: OpenStores, version: StoreFormat) -> None:
    """What an unfinished restore left may be in any format, so it is dropped and not merely emptied."""
    with parts.database.read() as connection:
        revision, identity = relational.stored_revision(connection), relational.identity(connection)
    old_tables = relational.table_names(revision) if revision else []
    id = identity.id if identity else str(uuid.uuid4())
    _refuse_stores_in_use(parts, old_tables, id, is_restoring=bool(identity and identity.restoring))

    parts.folder.mark_current_format()
    # One transaction, so the mark is never missing while any store holds part of a backup.
    with parts.database.write_alone() as connection:
        for table in reversed(relational.stored_tables(connection, old_tables)):
            table.drop(connection)
        relational.upgrade(connection, version.revision)
        [marks] = relational.stored_tables(connection, ["installation"])
        connection.execute(marks.insert().values(id=id, paired=False, restoring=True))

    inbox_file.drop(parts)
    inbox_file.create_if_missing(parts)

    # `installation` goes last: it shows a later attempt that the other tables are ours to drop.
    for name in sorted(
        clickhouse_steps.stored_tables(parts.clickhouse), key=lambda name: name == "installation"
    ):
        clickhouse_steps.drop(parts.clickhouse, name)
    clickhouse_steps.create(parts.clickhouse, version.clickhouse)
    parts.clickhouse.execute(f"INSERT INTO installation SELECT {literal(id)}")


def _refuse_stores_in_use(parts: OpenStores, old_tables: list[str], id: str, *, is_restoring: bool) -> None:
    in_clickhouse = clickhouse_steps.stored_tables(parts.clickhouse)
    owners = _owners(parts.clickhouse) if "installation" in in_clickhouse else set()
    is_in_use = bool(owners - {id})
    if not is_restoring:
        is_in_use |= any(_count_rows(parts, name) for name in {*old_tables, "inbox"} - {*_ABOUT_THE_STORES})
    if not (is_restoring and owners):
        is_in_use |= any(
            parts.clickhouse.rows(f"SELECT 1 FROM {name} LIMIT 1", tuple[int])
            for name in in_clickhouse
            if name not in _ABOUT_THE_STORES
        )
    if is_in_use:
        raise InvalidInput(
            "These stores are in use already, and a restore overwrites nothing. Choose a new folder with"
            " --data, or new databases, on which no server has been started."
        )


def _owners(clickhouse: ClickHouse) -> set[str]:
    return {id for (id,) in clickhouse.rows("SELECT id FROM installation", tuple[str])}


def _count_rows(parts: OpenStores, table: str) -> int:
    with parts.home_of(table).read() as connection:
        if not sa.inspect(connection).has_table(table):
            return 0
        return connection.execute(sa.select(sa.func.count()).select_from(sa.table(table))).scalar_one()


def _insert(parts: OpenStores, table: sa.Table, rows: list[dict[str, Any]], old_vault: Vault | None) -> None:
    for column in format.sealed_columns(table):
        for row in rows:
            row[column.name] = _sealed_again(row[column.name], old_vault, parts.vault)
    with parts.home_of(table.name).write() as connection:
        connection.execute(table.insert(), rows)


def _sealed_again(value: Any, old: Vault | None, new: Vault) -> Any:
    if isinstance(value, dict):
        return {name: _sealed_again(each, old, new) for name, each in value.items()}
    return new.seal(old.open(value)) if value and old and old.opens(value) else value
