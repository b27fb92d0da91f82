"""The places that a node keeps its data in: open, but in whatever format they were left."""

from dataclasses import dataclass

from assay.store.clickhouse import ClickHouse
from assay.store.database import Database
from assay.store.folder import DataFolder
from assay.store.vault import Vault


@dataclass(frozen=True)
class Parts:
    folder: DataFolder
    vault: Vault
    database: Database
    inbox: Database
    """With a file or connections of its own, capture never waits behind other work."""
    clickhouse: ClickHouse
    alone: bool
    """No other node can be using these stores: one of them lies in this node's folder."""

    def home_of(self, table: str) -> Database:
        return self.inbox if table == "inbox" else self.database
