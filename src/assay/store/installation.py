"""Keeps a node from starting on stores, or with a key, that do not belong together."""

import uuid
from typing import Any

import sqlalchemy as sa

from assay.errors import CannotStart
from assay.store.clickhouse import ClickHouse, literal
from assay.store.database import Database
from assay.store.tables.nodes import installation
from assay.store.vault import Vault

STANDBY_ADVICE = (
    "This server was restored from a backup, so it calls no model and sends no report or alert. Once the"
    " original is stopped for good, run `assay go-live`."
)


def join(connection: sa.Connection, clickhouse: ClickHouse, vault: Vault, *, alone: bool) -> None:
    """The id was committed by `name`, so a start that is cut short here can simply be done again."""
    row = connection.execute(installation.select()).one()
    if not alone and row.key_check and not vault.opens(row.key_check):
        raise CannotStart(
            "ASSAY_SECRET_KEY is not the key that this database was set up with. Every node needs the same"
            " one. If it is lost, see docs/deployment.md."
        )
    _pair(row, clickhouse)
    if not row.paired or not row.key_check:
        connection.execute(installation.update().values(paired=True, key_check=vault.seal(row.id)))


def name(connection: sa.Connection) -> None:
    if not connection.execute(installation.select()).first():
        connection.execute(installation.insert().values(id=str(uuid.uuid4()), paired=False, restoring=False))


def is_restoring(database: Database) -> bool:
    return bool(database.first(installation.select().where(installation.c.restoring)))


def mark_restoring(database: Database, restoring: bool) -> None:
    database.change(installation.update().values(restoring=restoring))


def is_on_standby(database: Database) -> bool:
    return bool(database.first(installation.select().where(installation.c.standby)))


def mark_standby(database: Database, standby: bool) -> None:
    database.change(installation.update().values(standby=standby))


def _pair(row: sa.Row[Any], clickhouse: ClickHouse) -> None:
    ids = {id for (id,) in clickhouse.rows("SELECT id FROM installation", tuple[str])}
    if ids - {row.id}:
        raise CannotStart(
            "This ClickHouse holds the events of another Assay database, and the two would mix. Nodes that"
            " share a ClickHouse also need the same ASSAY_DATABASE_URL. To move data, use `assay backup` and"
            " `assay restore`."
        )
    if row.paired and not ids:
        raise CannotStart(
            "This database's events are in another ClickHouse, and starting here would split them. Nodes"
            " that share a database also need the same ASSAY_CLICKHOUSE_URL. To move data, use `assay backup`"
            " and `assay restore`. If that ClickHouse is lost, see docs/deployment.md."
        )
    if not ids:
        clickhouse.execute(f"INSERT INTO installation SELECT {literal(row.id)}")
