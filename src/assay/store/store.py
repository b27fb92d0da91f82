"""Everything that Assay keeps, opened together."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import sqlalchemy as sa

from assay.errors import CannotStart, Unavailable
from assay.runtime.memory import Memory
from assay.settings import Settings
from assay.store import postgres
from assay.store.accounts.api_keys import ApiKeys, NewApiKey, add_key
from assay.store.accounts.projects import Accounts, ProjectSettings, add_project
from assay.store.clickhouse.driver import ClickHouse
from assay.store.clickhouse.embedded import EmbeddedClickHouse
from assay.store.clickhouse.remote import Address, RemoteClickHouse
from assay.store.database import Database
from assay.store.deletions import Deletions
from assay.store.folder import DataFolder
from assay.store.inbox.entries import Inbox
from assay.store.inbox.set_aside import SetAside
from assay.store.jobs import JobQueue
from assay.store.migrations import Progress, migrate, relational
from assay.store.open_stores import OpenStores
from assay.store.problems import Problems
from assay.store.tables.accounts import organization
from assay.store.tombstones import Tombstones
from assay.store.vault import Vault

log = logging.getLogger(__name__)


def _log_progress(line: str) -> None:
    log.info(line, extra={"subject": line})  # so that the log takes no step for a repeat of the last


class Store:
    def __init__(
        self, settings: Settings, *, to_restore: bool = False, progress: Progress = _log_progress
    ) -> None:
        """`to_restore` opens stores that a restore is filling. `progress` hears of a migration's steps."""
        with ExitStack() as opened:
            parts = opened.enter_context(open_parts(settings))
            if not to_restore:
                _refuse_unfinished_restore(parts.database)
            migrate(parts, progress)

            self.alone = parts.alone
            """No other node can be using these stores."""
            self.folder = parts.folder
            self.vault = parts.vault
            self.database = parts.database
            self.clickhouse = parts.clickhouse
            self.accounts = Accounts(self.database)
            self.keys = ApiKeys(self.database)
            self.jobs = JobQueue(self.database)
            self.problems = Problems(self.database)
            self.deletions = Deletions(self.database, self.jobs)
            self.tombstones = Tombstones(self.database, self.deletions)
            self.inbox = opened.enter_context(closing(Inbox(parts.inbox, settings.max_backlog_mb << 20)))
            self.set_aside = SetAside(self.inbox, self.problems)
            self.first_key = None if to_restore else self._begin(settings)
            opened.callback(self._give_jobs_back)
            self._opened = opened.pop_all()

    def close(self) -> None:
        self._opened.close()

    def end_leases(self) -> None:
        self.jobs.end_leases()
        self.inbox.leases.end_all()

    def _begin(self, settings: Settings) -> NewApiKey | None:
        if self.alone:
            self.end_leases()
            self.clickhouse.drop_copies()
        return _first_start(self.database, settings)

    def _give_jobs_back(self) -> None:
        try:
            self.jobs.give_back()
        except Unavailable as failure:
            log.warning("This node's jobs return when their leases end. %s", failure)


@contextmanager
def open_parts(settings: Settings) -> Iterator[OpenStores]:
    alone = not (settings.database_url and settings.clickhouse_url)
    if not alone and not settings.secret_key:
        raise CannotStart(
            "Nodes on PostgreSQL and a ClickHouse server must read each other's secrets. Set"
            " ASSAY_SECRET_KEY on all of them to one value, such as that of `openssl rand -hex 32`."
        )
    with ExitStack() as opened:
        folder = opened.enter_context(closing(DataFolder(settings.data)))
        vault = Vault(settings.secret_key.get_secret_value() if settings.secret_key else folder.secret_key())
        database = opened.enter_context(closing(open_database(settings, folder.path)))
        clickhouse = opened.enter_context(closing(_open_clickhouse(settings, folder.path)))
        yield OpenStores(folder, vault, database, clickhouse, alone, opened)


def open_database(settings: Settings, folder: Path) -> Database:
    if not settings.database_url:
        return Database.at(folder / "assay.db")
    database = Database(postgres.parse_url(settings.database_url.get_secret_value()))
    try:
        database.engine.connect().close()
    except sa.exc.DBAPIError as failure:
        raise CannotStart(f"Cannot use PostgreSQL. Check ASSAY_DATABASE_URL. {failure.orig}") from None
    return database


def _refuse_unfinished_restore(database: Database) -> None:
    with database.read() as connection:
        identity = relational.identity(connection)
    if identity and identity.restoring:
        raise CannotStart("A restore into these stores has not finished. Run `assay restore` again.")


def _open_clickhouse(settings: Settings, folder: Path) -> ClickHouse:
    memory = Memory.divide(settings)
    url, reader_url = settings.clickhouse_url, settings.clickhouse_reader_url
    if url is None:
        if reader_url:
            raise CannotStart("ASSAY_CLICKHOUSE_READER_URL needs ASSAY_CLICKHOUSE_URL beside it.")
        return EmbeddedClickHouse(folder / "clickhouse", memory.clickhouse, memory.results)
    return RemoteClickHouse(
        Address.parse(url.get_secret_value(), "ASSAY_CLICKHOUSE_URL"),
        Address.parse(reader_url.get_secret_value(), "ASSAY_CLICKHOUSE_READER_URL") if reader_url else None,
        memory.clickhouse,
        memory.results,
    )


def _first_start(database: Database, settings: Settings) -> NewApiKey | None:
    """Fill an empty database with the organisation, a project and a key, and return that key."""
    row = database.upsert(organization).values(id=1, name="Assay", is_ai_data_processing_approved=False)
    with database.write() as connection:
        if connection.execute(row.on_conflict_do_nothing().returning(organization.c.id)).first() is None:
            return None
        add_project(connection, ProjectSettings(name="Default project"), settings.project_token)
        value = settings.api_key.get_secret_value() if settings.api_key else None
        return add_key(connection, "admin", None, ["*"], value)
