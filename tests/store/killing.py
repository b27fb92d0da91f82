"""Does a piece of work again and again, and ends each attempt with `kill -9` at the next point.

A point is a ClickHouse statement that has just run, a change of tables that is not committed yet, or a line
of progress.
"""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from assay.backup.snapshot import back_up
from assay.cli import run
from assay.settings import Settings
from assay.store.clickhouse.driver import ClickHouse
from assay.store.clickhouse.schema import MIGRATIONS
from assay.store.migrations import clickhouse_steps, inbox_file, relational
from assay.store.store import Store
from tests.store.format_sample import FORMATS
from tests.support.stores import as_environment

_LATER_REVISION = """
import sqlalchemy as sa
from alembic import op

revision, down_revision = "{revision}", "{previous}"

def upgrade():
    upgrade_inbox()

def upgrade_inbox():
    op.add_column("inbox", sa.Column("later", sa.Text()))
"""
_REWRITE_EVENTS = [
    "CREATE TABLE IF NOT EXISTS later_events AS events",
    "INSERT INTO later_events SELECT * FROM events WHERE uuid NOT IN (SELECT uuid FROM later_events)",
    "DROP TABLE IF EXISTS events SYNC",
    "RENAME TABLE IF EXISTS later_events TO events",
]


def add_a_later_format(patch, scratch):
    """One that changes the inbox and rewrites all events, as a future release may."""
    previous = relational.revisions()[-1]
    revision = f"{int(previous) + 1:04}"
    folder = shutil.copytree(relational.FOLDER, scratch / "migrations", dirs_exist_ok=True)
    source = _LATER_REVISION.format(revision=revision, previous=previous)
    (folder / "versions" / f"{revision}_later.py").write_text(source)
    patch.setattr(relational, "FOLDER", folder)
    patch.setattr(clickhouse_steps, "MIGRATIONS", [*MIGRATIONS, _REWRITE_EVENTS])


def kill_at_each_point(work, points, data, settings):
    """Returns each point that matched `points`, with what the folder's `format` file held after the kill."""
    command = [sys.executable, "-m", __name__, work, points, data]
    environment = os.environ | as_environment(settings)
    ran = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
    assert ran.returncode == 0, ran.stderr
    return json.loads(ran.stdout.splitlines()[-1])


def _upgrade(data, reach):
    add_a_later_format(pytest.MonkeyPatch(), data.parent)
    Store(Settings(data=data), progress=lambda line: reach(line.rpartition(": ")[2])).close()


def _restore(data, reach):
    assert run(["restore", str(FORMATS / "1.backup"), "--data", str(data)]) == 0


def _back_up(data, reach):
    with closing(Store(Settings(data=data))) as store:
        for _ in back_up(store):
            reach("a chunk is out")


def _attempt(work, points, data, passed, note):
    def reach(point):
        if re.search(points, point) and point not in passed:
            note.write_text(point)
            os.kill(os.getpid(), signal.SIGKILL)

    def reach_after(owner, name, describe):
        original = getattr(owner, name)

        def watched(*arguments):
            original(*arguments)
            reach(describe(*arguments))

        setattr(owner, name, watched)

    reach_after(ClickHouse, "execute", lambda _, sql: sql)
    reach_after(relational, "upgrade", lambda connection, to: f"{to} uncommitted in {connection.engine.url}")
    reach_after(inbox_file, "_stamp", lambda _, number: f"inbox {number} uncommitted")
    work(data, reach)


def _main(work, points, data):
    import alembic.command  # noqa: F401  each attempt is a fork, and need not import it again

    passed, note = {}, data.with_name("last-point")
    while True:
        if (child := os.fork()) == 0:
            _attempt(work, points, data, passed, note)
            os._exit(0)
        code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        if code != -signal.SIGKILL:
            print(json.dumps(passed))
            sys.exit(code)
        passed[note.read_text()] = int((data / "format").read_text())
        if work is _back_up:  # what it leaves is the test's subject
            print(json.dumps(passed))
            return


if __name__ == "__main__":
    _main(
        {"upgrade": _upgrade, "restore": _restore, "backup": _back_up}[sys.argv[1]],
        sys.argv[2],
        Path(sys.argv[3]),
    )
