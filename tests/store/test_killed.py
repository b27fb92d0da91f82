"""An upgrade, a restore and a backup can each be killed at any point."""

import sqlite3
from contextlib import closing

import pytest

from assay.store import installation
from assay.store.folder import FORMAT_VERSION
from assay.store.store import Store, open_parts
from tests.store.format_sample import BACKUP_KEY, FORMATS
from tests.store.killing import add_a_later_format, kill_at_each_point
from tests.store.released import assert_whole, leave_as_released, unpack
from tests.support.servers import DefaultStores, settings_for


def test_an_upgrade_that_is_killed_at_each_step_ends_whole(tmp_path, monkeypatch):
    data = tmp_path / "data"
    settings = DefaultStores.of(data) | {"secret_key": BACKUP_KEY}
    leave_as_released(1, data, settings)
    kills = kill_at_each_point(
        "upgrade", r"uncommitted|inbox|later_events|EXISTS events SYNC", data, settings
    )
    uncommitted, *later = kills.values()
    assert (uncommitted, set(later)) == (1, {FORMAT_VERSION}), kills
    assert len(later) >= 7
    add_a_later_format(monkeypatch, tmp_path)
    assert_whole(data, FORMATS / "1.backup.json", **settings)
    if "database_url" not in settings:
        with closing(sqlite3.connect(data / "inbox.db")) as inbox:
            inbox.execute("SELECT later FROM inbox")


def test_a_restore_that_is_killed_again_and_again_ends_whole_and_on_standby(tmp_path):
    data = tmp_path / "data"
    settings = DefaultStores.of(data) | {"secret_key": BACKUP_KEY}
    points = r"uncommitted in (?!sqlite://$)|INSERT INTO installation|DROP TABLE IF EXISTS events"
    assert len(kill_at_each_point("restore", points, data, settings)) >= 4
    with open_parts(settings_for(data, **settings)) as parts:
        assert installation.is_on_standby(parts.database)
    assert_whole(data, FORMATS / "1.backup.json", **settings)


@pytest.mark.one_machine
def test_a_backup_that_is_killed_keeps_no_file_after_the_next_start(tmp_path):
    data = unpack(1, tmp_path)

    def linked_twice():
        return [file for file in data.rglob("*") if file.is_file() and file.stat().st_nlink > 1]

    kill_at_each_point("backup", "a chunk is out", data, {})
    assert linked_twice()
    with closing(Store(settings_for(data))) as store:
        assert store.clickhouse.rows("SHOW TABLES LIKE 'backup%'", list) == []
        assert linked_twice() == []
