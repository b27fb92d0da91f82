"""Data stored by a release opens, whole, in every later one."""

import re
import shutil
from contextlib import closing
from types import SimpleNamespace

import pytest
import sqlalchemy as sa

from assay.backup import format, restore
from assay.backup.snapshot import back_up
from assay.errors import CannotStart, DiskFull
from assay.store.clickhouse.remote import RemoteClickHouse
from assay.store.folder import FORMAT_VERSION
from assay.store.migrations import clickhouse_steps, relational, room
from assay.store.store import Store, open_parts
from tests.store.format_sample import BACKUP_KEY, FORMATS
from tests.store.killing import add_a_later_format
from tests.store.released import assert_whole, leave_as_released, unpack
from tests.support.commands import command
from tests.support.servers import settings_for
from tests.support.stores import as_environment

pytestmark = pytest.mark.one_machine
RELEASED = sorted(int(file.stem) for file in FORMATS.glob("*.backup"))


def new_stores(stores, machines):
    return (stores.new() if machines == "several" else {}) | {"secret_key": BACKUP_KEY}


def stored_formats(data, **settings):
    with open_parts(settings_for(data, **settings)) as parts, parts.database.read() as connection:
        revision = int(relational.stored_revision(connection))
        return int((data / "format").read_text()), revision, clickhouse_steps.stored_version(parts.clickhouse)


@pytest.mark.parametrize("version", RELEASED)
def test_a_folder_of_each_format_opens_with_everything_in_it(tmp_path, version):
    assert_whole(unpack(version, tmp_path), tmp_path / "replies.json")
    newest = (FORMAT_VERSION, int(relational.revisions()[-1]), clickhouse_steps.newest_version())
    assert stored_formats(tmp_path / "data") == newest


@pytest.mark.parametrize("version", RELEASED)
def test_the_servers_of_each_format_open_with_everything_in_them(stores, tmp_path, version):
    settings = new_stores(stores, "several")
    leave_as_released(version, tmp_path, settings)
    with pytest.raises(CannotStart, match="ASSAY_SECRET_KEY is not the key"):
        Store(settings_for(tmp_path, **settings | {"secret_key": "not the key of these stores"}))
    assert stored_formats(tmp_path, **settings)[:2] == (version, version)
    assert_whole(tmp_path, FORMATS / f"{version}.backup.json", **settings)


@pytest.mark.parametrize("machines", ["one", "several"])
@pytest.mark.parametrize("version", RELEASED)
def test_a_backup_of_each_format_is_restored_with_everything_in_it(stores, tmp_path, version, machines):
    settings = new_stores(stores, machines)
    command("restore", FORMATS / f"{version}.backup", "--data", tmp_path, **as_environment(settings))
    assert_whole(tmp_path, FORMATS / f"{version}.backup.json", **settings)


def test_a_backup_of_today_is_restored_whole_by_a_format_that_rewrites_the_events(tmp_path, monkeypatch):
    key = {"secret_key": BACKUP_KEY}
    leave_as_released(1, tmp_path / "old", key)
    with closing(Store(settings_for(tmp_path / "old", **key))) as store:
        (tmp_path / "file").write_bytes(b"".join(back_up(store)))
    add_a_later_format(monkeypatch, tmp_path)
    restored = command("restore", tmp_path / "file", "--data", tmp_path / "new", **as_environment(key))
    assert "step 4 of 6: ClickHouse, insert later_events." in restored.err
    assert_whole(tmp_path / "new", FORMATS / "1.backup.json", **key)


@pytest.mark.parametrize("name", ["assay-backup/0999/1", "assay-backup/0001/999", "assay-archive/1"])
def test_a_backup_of_a_newer_format_is_refused_before_anything_is_written(tmp_path, name):
    with (FORMATS / "1.backup").open("rb") as file:
        manifest, pages = format.read(file)
        manifest.format = name
        (tmp_path / "file").write_bytes(b"".join(format.write(manifest, pages)))
    refused = command("restore", tmp_path / "file", "--data", tmp_path / "data", "--without-secrets", code=2)
    assert "from a newer Assay" in refused.err
    assert not (tmp_path / "data").exists()


def test_an_upgrade_shows_each_step_and_later_starts_show_none(tmp_path):
    data, shown = unpack(1, tmp_path), []
    Store(settings_for(data), progress=shown.append).close()
    steps = [re.search(r"step (\d+) of (\d+): (the \w+|ClickHouse)", line).groups() for line in shown[:-1]]
    assert [(int(number), int(count)) for number, count, _ in steps] == [
        (number + 1, len(steps)) for number in range(len(steps))
    ]
    assert [what for _, _, what in steps[:2]] == ["the database", "the inbox"]
    assert shown[-1] == "The stored data is upgraded."
    for folder in (data, tmp_path / "new"):
        Store(settings_for(folder), progress=pytest.fail).close()


def test_the_inbox_file_has_the_columns_of_the_current_format(tmp_path):
    """If this fails, a revision has changed the inbox outside `upgrade_inbox`."""
    with closing(Store(settings_for(unpack(1, tmp_path)))) as store:
        columns = sa.text("SELECT name, type, \"notnull\" FROM pragma_table_info('inbox') ORDER BY name")
        assert store.inbox.database.all(columns) == store.database.all(columns)


def test_an_upgrade_without_room_names_the_amount_and_changes_nothing(tmp_path, monkeypatch):
    data = unpack(1, tmp_path)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=10 << 20))
    with pytest.raises(DiskFull, match=r"needs 6\d MB free on the disk of .*, which has 10 MB. Free 5\d MB"):
        Store(settings_for(data))
    assert stored_formats(data) == (1, 1, 1)


def test_the_room_for_an_upgrade_includes_the_tables_that_it_rewrites(stores, tmp_path, monkeypatch):
    settings = new_stores(stores, "several")
    leave_as_released(1, tmp_path, settings)
    with open_parts(settings_for(tmp_path, **settings)) as parts:
        noise = "SELECT generateUUIDv4(), randomString(100000) FROM numbers(30)"
        parts.clickhouse.execute(f"INSERT INTO events (uuid, input) {noise}")
    add_a_later_format(monkeypatch, tmp_path)
    monkeypatch.setattr(room, "_SPARE", 0)
    monkeypatch.setattr(RemoteClickHouse, "free_bytes", lambda _: 2 << 20)
    with pytest.raises(DiskFull, match="needs 3 MB free on the ClickHouse server's disk"):
        Store(settings_for(tmp_path, **settings))
    assert stored_formats(tmp_path, **settings) == (1, 1, 1)


def test_the_clickhouse_of_another_installation_is_refused_in_its_old_format(stores, tmp_path, monkeypatch):
    settings = new_stores(stores, "several")
    leave_as_released(1, tmp_path, settings)
    add_a_later_format(monkeypatch, tmp_path)
    with pytest.raises(CannotStart, match="events of another Assay database"):
        Store(settings_for(tmp_path, **settings | {"database_url": None}))
    assert stored_formats(tmp_path, **settings) == (1, 1, 1)


def test_a_restore_leaves_the_tables_of_other_programs_alone(stores, tmp_path):
    settings = new_stores(stores, "several")
    with open_parts(settings_for(tmp_path, **settings)) as parts:
        parts.database.change(sa.text("CREATE TABLE orders AS SELECT 1 AS id"))
        parts.clickhouse.execute("CREATE TABLE orders ENGINE = MergeTree ORDER BY id AS SELECT 1 AS id")
        for _ in range(2):  # the second drops what the first left
            with (FORMATS / "1.backup").open("rb") as file:
                restore.load(parts, *format.read(file), None)
        assert parts.database.all(sa.text("SELECT id FROM orders")) == [(1,)]
        assert parts.clickhouse.rows("SELECT id FROM orders", list) == [[1]]


@pytest.mark.parametrize("content", [b"", b"\xff\x00", b"two\n"])
def test_a_damaged_format_file_is_named_with_the_way_out(tmp_path, content):
    (tmp_path / "format").write_bytes(content)
    with pytest.raises(CannotStart, match=r"format is damaged.* Delete it"):
        Store(settings_for(tmp_path))
