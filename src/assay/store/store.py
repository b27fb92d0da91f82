"""Everything that Assay keeps, opened together."""

from contextlib import ExitStack, closing

from assay.settings import Settings
from assay.store.accounts import Accounts
from assay.store.api_keys import ApiKeys
from assay.store.clickhouse import ClickHouse
from assay.store.database import Database
from assay.store.embedded import EmbeddedClickHouse
from assay.store.first_start import set_up
from assay.store.folder import DataFolder
from assay.store.inbox import Inbox
from assay.store.jobs import JobQueue
from assay.store.migrations import migrate
from assay.store.tables.queues import inbox
from assay.store.vault import Vault


class Store:
    def __init__(self, settings: Settings) -> None:
        with ExitStack() as opened:
            self.folder = opened.enter_context(closing(DataFolder(settings.data)))
            secret_key = settings.secret_key
            self.vault = Vault(secret_key.get_secret_value() if secret_key else self.folder.secret_key())

            self.database = opened.enter_context(closing(Database.at(self.folder.path / "assay.db")))
            migrate(self.database)
            self.accounts = Accounts(self.database)
            self.keys = ApiKeys(self.database)
            self.jobs = JobQueue(self.database)
            self.jobs.end_leases()

            # In a file of its own, capture never waits behind another writer.
            inbox_database = opened.enter_context(closing(Database.at(self.folder.path / "inbox.db")))
            inbox.create(inbox_database.engine, checkfirst=True)
            self.inbox = opened.enter_context(closing(Inbox(inbox_database, settings.max_backlog_mb << 20)))
            self.inbox.end_leases()

            engine = EmbeddedClickHouse(self.folder.path / "clickhouse", settings.clickhouse_memory_mb)
            self.clickhouse: ClickHouse = opened.enter_context(closing(engine))
            self.clickhouse.migrate()

            self.first_key = set_up(self.database, settings)
            self._opened = opened.pop_all()

    def close(self) -> None:
        self._opened.close()
