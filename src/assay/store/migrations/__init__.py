"""Brings the relational database, the inbox and ClickHouse to the current format.

It can be killed at any point and run again. Whatever can refuse a start does so before the first change, and
the release that wrote the stores can then still open them.
"""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from assay.store import installation
from assay.store.migrations import clickhouse_steps, inbox_file, relational, room
from assay.store.migrations.clickhouse_steps import StepStatement
from assay.store.open_stores import OpenStores

Progress = Callable[[str], None]
"""Shows one line to the operator."""

_SECONDS_BETWEEN_SIGNS_OF_LIFE = 15


def migrate(parts: OpenStores, progress: Progress) -> None:
    newest = relational.revisions()[-1]
    # Of nodes that start together one does each step, and the others find it done.
    with parts.database.write_alone() as connection:
        stored = relational.stored_revision(connection)
        statements = clickhouse_steps.pending(parts.clickhouse)
    inbox_is_behind = inbox_file.is_behind(parts)

    is_new = stored is None
    databases = [] if is_new or stored == newest else [parts.database]
    databases += [parts.inbox] if inbox_is_behind else []
    steps = _Steps(len(databases) + len(statements), None if is_new else progress)
    if steps.count and not is_new:
        room.check(parts, databases, statements)

    if stored != newest:
        with steps.next("the database"):
            _upgrade_database(parts, newest)
    _join(parts)
    parts.folder.mark_current_format()

    inbox_file.create_if_missing(parts)
    if inbox_is_behind:
        with steps.next("the inbox"):
            inbox_file.upgrade(parts)
    for statement in statements:
        with steps.next(f"ClickHouse, {statement.summary}"):
            _upgrade_clickhouse(parts, statement)
    steps.finish()


def _upgrade_database(parts: OpenStores, revision: str) -> None:
    with parts.database.write_alone() as connection:
        was_in_use = relational.identity(connection) is not None
        relational.upgrade(connection, revision)
        if was_in_use:
            # These checks read the current format. Made before the commit, a refusal undoes the upgrade.
            clickhouse_steps.create_if_missing(parts.clickhouse)
            installation.join(connection, parts.clickhouse, parts.vault, alone=parts.alone)
            parts.folder.mark_current_format()


def _join(parts: OpenStores) -> None:
    """Before ClickHouse is changed, since it may turn out to be another installation's."""
    with parts.database.write_alone() as connection:
        installation.name(connection)
    with parts.database.write_alone() as connection:
        clickhouse_steps.create_if_missing(parts.clickhouse)
        installation.join(connection, parts.clickhouse, parts.vault, alone=parts.alone)


def _upgrade_clickhouse(parts: OpenStores, statement: StepStatement) -> None:
    with parts.database.write_alone():
        if statement in clickhouse_steps.pending(parts.clickhouse):
            clickhouse_steps.run(parts.clickhouse, statement)


@dataclass
class _Steps:
    count: int
    progress: Progress | None
    """None while new stores are made, which is no upgrade."""
    begun: int = 0

    @contextmanager
    def next(self, what: str) -> Iterator[None]:
        if self.progress is None:
            yield
            return
        self.begun += 1
        step = f"Upgrading the stored data, step {self.begun} of {self.count}: {what}"
        self.progress(f"{step}.")
        ended = threading.Event()
        threading.Thread(target=_show_signs_of_life, args=(self.progress, step, ended), daemon=True).start()
        try:
            yield
        finally:
            ended.set()

    def finish(self) -> None:
        if self.progress and self.begun:
            self.progress("The stored data is upgraded.")


def _show_signs_of_life(progress: Progress, step: str, ended: threading.Event) -> None:
    began = time.monotonic()
    while not ended.wait(_SECONDS_BETWEEN_SIGNS_OF_LIFE):
        progress(f"{step}, running for {time.monotonic() - began:.0f} s.")
