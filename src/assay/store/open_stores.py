"""The places that a node keeps its data in: open, but in whatever format they were left."""

from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from assay.store.clickhouse.driver import ClickHouse
from assay.store.database import Database
from assay.store.folder import DataFolder
from assay.store.vault import Vault


@dataclass(frozen=True)
class OpenStores:
    folder: DataFolder
    vault: Vault
    database: Database
    clickhouse: ClickHouse
    alone: bool
    """No other node can be using these stores: one of them lies in this node's folder."""
    opened: ExitStack
    """Closes them all."""

    @property
    def inbox_file(self) -> Path | None:
        return self.folder.path / "inbox.db" if self.database.is_sqlite else None

    @cached_property
    def inbox(self) -> Database:
        """With a file or connections of its own, capture never waits behind other work.

        It is opened late, since that makes the file, and a start must first see whether it was lost.
        """
        file = self.inbox_file
        inbox = Database.at(file) if file else Database(self.database.engine.url, connections=4)
        return self.opened.enter_context(closing(inbox))

    def home_of(self, table: str) -> Database:
        return self.inbox if table == "inbox" else self.database
