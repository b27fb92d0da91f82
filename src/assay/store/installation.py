"""Keeps a node from starting on stores, or with a key, that do not belong together."""

import uuid
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from assay.errors import CannotStart
from assay.store.clickhouse import part_checks
from assay.store.clickhouse.driver import ClickHouse, literal
from assay.store.clickhouse.embedded import EmbeddedClickHouse
from assay.store.database import Database
from assay.store.file_damage import INBOX_FILE, INBOX_LOSS, clickhouse_cannot_open, sqlite_advice
from assay.store.problems import Problem, report_anew
from assay.store.tables.accounts import organization
from assay.store.tables.nodes import installation
from assay.store.tables.problems import problems
from assay.store.vault import Vault

STANDBY_ADVICE = (
    "This server was restored from a backup, so it calls no model and sends no report or alert. Once the"
    " original is stopped for good, run `assay go-live`."
)
_SQLITE_HEADER_SIZE = 100


def join(connection: sa.Connection, clickhouse: ClickHouse, vault: Vault, *, alone: bool) -> None:
    """The id was committed by `name`, so a start that is cut short here can simply be done again."""
    row = connection.execute(installation.select()).one()
    has_another_key = bool(row.key_check) and not vault.opens(row.key_check)
    if has_another_key and not alone:
        raise CannotStart(
            "ASSAY_SECRET_KEY is not the key that this database was set up with. Every node needs the same"
            " one. If it is lost, see docs/deployment.md."
        )
    file = Path(connection.engine.url.database or "") if connection.dialect.name == "sqlite" else None
    _pair(row, clickhouse, file)
    _report_secret_key(connection, has_another_key)
    if file:
        _report_lost_inbox(connection, file.with_name(INBOX_FILE))
    if not row.paired or not row.key_check:
        connection.execute(installation.update().values(paired=True, key_check=vault.seal(row.id)))


def name(connection: sa.Connection) -> None:
    if not connection.execute(installation.select()).first():
        connection.execute(installation.insert().values(id=str(uuid.uuid4()), paired=False, restoring=False))


def mark_restoring(database: Database, restoring: bool) -> None:
    database.change(installation.update().values(restoring=restoring))


def is_on_standby(database: Database) -> bool:
    return bool(database.first(installation.select().where(installation.c.standby)))


def mark_standby(database: Database, standby: bool) -> None:
    database.change(installation.update().values(standby=standby))


def _report_secret_key(connection: sa.Connection, has_another_key: bool) -> None:
    problem = Problem(
        key="secret_key",
        kind="damage",
        detail="secret.key, or ASSAY_SECRET_KEY where that is set, is not the key that this data was stored"
        " with, so provider keys, Slack tokens and report targets cannot be read. Put the earlier key back"
        " and restart, or enter them again.",
    )
    is_this_one = problems.c.key == problem.key
    if not has_another_key:
        connection.execute(problems.delete().where(is_this_one))
    elif not connection.execute(problems.select().where(is_this_one)).first():
        report_anew(connection, problem)


def _report_lost_inbox(connection: sa.Connection, inbox: Path) -> None:
    """SQLite would take it for a new file, but a first start makes it before the organisation."""
    is_gone = not inbox.exists() or inbox.stat().st_size < _SQLITE_HEADER_SIZE
    if is_gone and connection.execute(organization.select()).first():
        detail = f"{inbox.name} was missing or empty at start, and a new one was made. {INBOX_LOSS}"
        report_anew(connection, Problem(key=f"missing:{inbox.name}", kind="damage", detail=detail))


def _pair(row: sa.Row[Any], clickhouse: ClickHouse, sqlite_file: Path | None) -> None:
    ids = {id for (id,) in clickhouse.rows("SELECT id FROM installation", tuple[str])}
    # Where both stores lie in one folder, a half that knows nothing of the other has been lost.
    if sqlite_file and isinstance(clickhouse, EmbeddedClickHouse):
        if ids - {row.id} and not row.paired:
            raise CannotStart(sqlite_advice(sqlite_file, "was emptied or removed, or is from another folder"))
        if row.paired and not ids and not _has_lost_its_id(clickhouse):
            raise clickhouse_cannot_open(
                clickhouse.folder, "was emptied or removed (or ASSAY_CLICKHOUSE_URL is no longer set)"
            )
    if ids - {row.id}:
        raise CannotStart(
            "This ClickHouse holds the events of another Assay database, and the two would mix. Nodes that"
            " share a ClickHouse also need the same ASSAY_DATABASE_URL. To move data, use `assay backup` and"
            " `assay restore`."
        )
    if row.paired and not ids and not _has_lost_its_id(clickhouse):
        raise CannotStart(
            "This database's events are in another ClickHouse, and starting here would split them. Nodes"
            " that share a database also need the same ASSAY_CLICKHOUSE_URL. To move data, use `assay backup`"
            " and `assay restore`. If that ClickHouse is lost, see docs/deployment.md."
        )
    if not ids:
        clickhouse.execute(f"INSERT INTO installation SELECT {literal(row.id)}")


def _has_lost_its_id(clickhouse: ClickHouse) -> bool:
    """To damage, which is reported like that of any other part."""
    lost = [each.part for each in part_checks.detached(clickhouse)] + list(clickhouse.missing_parts)
    return any(part.table == "installation" for part in lost)
