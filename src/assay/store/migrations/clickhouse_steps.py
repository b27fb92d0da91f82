"""The formats of ClickHouse. Each is a list of statements in `MIGRATIONS`.

ClickHouse has no transactions, so each statement is recorded when it is done. After a crash only the one that
was under way runs again: a statement must give the same result when it follows itself, whole or cut short.
"""

import re
from typing import NamedTuple

from assay.errors import CannotStart
from assay.store.clickhouse.driver import ClickHouse
from assay.store.clickhouse.schema import FORMAT_VERSIONS, MIGRATIONS

_FORMAT_STEPS = """
CREATE TABLE IF NOT EXISTS format_steps (version UInt32, position UInt32)
ENGINE = MergeTree ORDER BY (version, position) SETTINGS fsync_after_insert = 1, fsync_part_directory = 1
"""
_MADE = re.compile(r"\bCREATE (?:OR REPLACE )?(?:TABLE|(?:MATERIALIZED )?VIEW) (?:IF NOT EXISTS )?(\w+)")
_TOUCHED = re.compile(r"\b(?:TABLE|VIEW|INTO) (?:IF (?:NOT )?EXISTS )?(\w+)")
_COPIED = re.compile(r"\bFROM (\w+)|\bALTER TABLE (\w+)\s+(?:UPDATE|DELETE|MODIFY COLUMN|MATERIALIZE)\b")


class StepStatement(NamedTuple):
    version: int
    position: int
    sql: str

    @property
    def summary(self) -> str:
        """Such as `insert events`."""
        verb, table = self.sql.split()[0].lower(), _TOUCHED.search(self.sql)
        return f"{verb} {table[1]}" if table else verb

    @property
    def copied_tables(self) -> set[str]:
        """Those whose rows it writes a second time."""
        return {read or rewritten for read, rewritten in _COPIED.findall(self.sql)}


def newest_version() -> int:
    return len(MIGRATIONS)


def stored_version(clickhouse: ClickHouse) -> int:
    """0 for a ClickHouse that Assay has not used yet."""
    if not _exists(clickhouse, "format_versions"):
        return 0
    [(stored,)] = clickhouse.rows("SELECT max(version) FROM format_versions", tuple[int])
    if stored > newest_version():
        raise CannotStart(f"ClickHouse holds format {stored}, from a newer Assay. Upgrade Assay.")
    return stored


def create_if_missing(clickhouse: ClickHouse) -> None:
    """In the first format, whose statements only create what is missing."""
    if stored_version(clickhouse) == 0:
        for sql in [FORMAT_VERSIONS, *MIGRATIONS[0]]:
            clickhouse.define(sql)
        clickhouse.execute("INSERT INTO format_versions SELECT 1")


def pending(clickhouse: ClickHouse) -> list[StepStatement]:
    """Of the formats after the first."""
    stored = max(stored_version(clickhouse), 1)
    statements = [
        StepStatement(version, position, sql)
        for version, sqls in enumerate(MIGRATIONS[stored:], start=stored + 1)
        for position, sql in enumerate(sqls, start=1)
    ]
    if not statements or not _exists(clickhouse, "format_steps"):
        return statements
    done = clickhouse.rows("SELECT version, position FROM format_steps", tuple[int, int])
    return [each for each in statements if (each.version, each.position) not in done]


def run(clickhouse: ClickHouse, statement: StepStatement) -> None:
    clickhouse.define(_FORMAT_STEPS)
    clickhouse.define(statement.sql)
    if statement.position < len(MIGRATIONS[statement.version - 1]):
        clickhouse.execute(f"INSERT INTO format_steps SELECT {statement.version}, {statement.position}")
    else:
        clickhouse.execute(f"INSERT INTO format_versions SELECT {statement.version}")


def create(clickhouse: ClickHouse, version: int) -> None:
    """Give an empty ClickHouse the tables of a format."""
    create_if_missing(clickhouse)
    for statement in pending(clickhouse):
        if statement.version <= version:
            run(clickhouse, statement)


def drop(clickhouse: ClickHouse, table: str) -> None:
    clickhouse.define(f"DROP TABLE IF EXISTS {table} SYNC")


def stored_tables(clickhouse: ClickHouse) -> list[str]:
    """Those of Assay, in any format. A database may hold other programs' tables beside them."""
    statements = [FORMAT_VERSIONS, _FORMAT_STEPS, *(sql for sqls in MIGRATIONS for sql in sqls)]
    ours = {name for sql in statements for name in _MADE.findall(sql)}
    return [name for (name,) in clickhouse.rows("SHOW TABLES", tuple[str]) if name in ours]


def _exists(clickhouse: ClickHouse, table: str) -> bool:
    return clickhouse.rows(f"EXISTS TABLE {table}", tuple[int]) == [(1,)]
