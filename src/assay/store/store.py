"""Everything that Assay keeps, opened together."""

import logging
from contextlib import ExitStack, closing
from pathlib import Path

import sqlalchemy as sa

from assay.errors import CannotStart, Unavailable
from assay.settings import Settings
from assay.store import installation, postgres
from assay.store.accounts import Accounts
from assay.store.api_keys import ApiKeys, NewApiKey
from assay.store.clickhouse import ClickHouse
from assay.store.database import Database
from assay.store.embedded import EmbeddedClickHouse
from assay.store.first_start import set_up
from assay.store.folder import DataFolder
from assay.store.inbox import Inbox
from assay.store.jobs import JobQueue
from assay.store.migrations import migrate
from assay.store.problems import Problems
from assay.store.remote import Address, RemoteClickHouse
from assay.store.tables.queues import inbox
from assay.store.vault import Vault

log = logging.getLogger(__name__)


class Store:
    def __init__(self, settings: Settings, *, to_restore: bool = False) -> None:
        """`to_restore` opens the stores without filling empty ones."""
        self.alone = not (settings.database_url and settings.clickhouse_url)
        """No other node can be using these stores: one of them lies in this node's folder."""
        if not self.alone and not settings.secret_key:
            raise CannotStart(
                "Nodes on PostgreSQL and a ClickHouse server must read each other's secrets. Set"
                " ASSAY_SECRET_KEY on all of them to one value, such as that of `openssl rand -hex 32`."
            )
        with ExitStack() as opened:
            self.folder = opened.enter_context(closing(DataFolder(settings.data)))
            secret_key = settings.secret_key
            self.vault = Vault(secret_key.get_secret_value() if secret_key else self.folder.secret_key())

            self.database = opened.enter_context(closing(open_database(settings, self.folder.path)))
            self.clickhouse = opened.enter_context(closing(_open_clickhouse(settings, self.folder.path)))
            self._migrate()
            self.accounts = Accounts(self.database)
            self.keys = ApiKeys(self.database)
            self.jobs = JobQueue(self.database)
            self.problems = Problems(self.database)
            self.inbox = self._open_inbox(settings, opened)
            self.first_key = None if to_restore else self._begin(settings)
            opened.callback(self._give_jobs_back)
            self._opened = opened.pop_all()

    def close(self) -> None:
        self._opened.close()

    def end_leases(self) -> None:
        self.jobs.end_leases()
        self.inbox.end_leases()

    def _migrate(self) -> None:
        migrate(self.database)
        with self.database.write_alone() as connection:
            installation.name(connection)
        with self.database.write_alone() as connection:
            self.clickhouse.migrate()
            installation.join(connection, self.clickhouse, self.vault, alone=self.alone)

    def _open_inbox(self, settings: Settings, opened: ExitStack) -> Inbox:
        # With a file or connections of its own, capture never waits behind other work.
        if self.database.is_sqlite:
            database = opened.enter_context(closing(Database.at(self.folder.path / "inbox.db")))
            inbox.create(database.engine, checkfirst=True)
        else:
            database = opened.enter_context(closing(Database(self.database.engine.url, connections=4)))
        size = settings.max_backlog_mb << 20
        return opened.enter_context(closing(Inbox(database, size, shared=not self.alone)))

    def _begin(self, settings: Settings) -> NewApiKey | None:
        if installation.is_restoring(self.database):
            raise CannotStart("A restore into these stores has not finished. Run `assay restore` again.")
        if self.alone:
            self.end_leases()
            self.clickhouse.drop_copies()
        return set_up(self.database, settings)

    def _give_jobs_back(self) -> None:
        try:
            self.jobs.give_back()
        except Unavailable as failure:
            log.warning("This node's jobs return when their leases end. %s", failure)


def open_database(settings: Settings, folder: Path) -> Database:
    if not settings.database_url:
        return Database.at(folder / "assay.db")
    database = Database(postgres.parse_url(settings.database_url.get_secret_value()))
    try:
        database.engine.connect().close()
    except sa.exc.DBAPIError as failure:
        raise CannotStart(f"Cannot use PostgreSQL. Check ASSAY_DATABASE_URL. {failure.orig}") from None
    return database


def _open_clickhouse(settings: Settings, folder: Path) -> ClickHouse:
    url, reader_url = settings.clickhouse_url, settings.clickhouse_reader_url
    if url is None:
        if reader_url:
            raise CannotStart("ASSAY_CLICKHOUSE_READER_URL needs ASSAY_CLICKHOUSE_URL beside it.")
        return EmbeddedClickHouse(folder / "clickhouse", settings.clickhouse_memory_mb)
    return RemoteClickHouse(
        Address.parse(url.get_secret_value(), "ASSAY_CLICKHOUSE_URL"),
        Address.parse(reader_url.get_secret_value(), "ASSAY_CLICKHOUSE_READER_URL") if reader_url else None,
        settings.clickhouse_memory_mb // 2,
    )
