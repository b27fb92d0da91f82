"""A full disk, as a small tmpfs."""

import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import pytest

from assay.errors import DiskFull
from assay.runtime.memory import Allowance
from assay.store.clickhouse.driver import ClickHouseError
from assay.store.clickhouse.embedded import EmbeddedClickHouse
from tests.support.client import eventually, generation
from tests.support.damage import details, health, started

pytestmark = pytest.mark.one_machine


@pytest.fixture
def small_disk(tmp_path):
    if subprocess.run(
        ["mount", "-t", "tmpfs", "-o", "size=64m", "tmpfs", tmp_path], capture_output=True
    ).returncode:
        pytest.skip("It needs the right to mount a tmpfs.")
    yield tmp_path
    subprocess.run(["umount", "--lazy", tmp_path], check=True)


def fill(file):
    with suppress(OSError), file.open("ab") as stream:  # most of it at a stroke
        os.posix_fallocate(stream.fileno(), stream.tell(), shutil.disk_usage(file.parent).free - (4 << 20))
    with suppress(OSError), file.open("ab", buffering=0) as stream:
        while True:
            stream.write(bytes(4096))


def test_a_full_disk_says_so_and_clears_by_itself(small_disk, caplog):
    with started(small_disk / "data") as assay:
        assay.send(generation())
        clickhouse = assay.store.clickhouse
        fill(small_disk / "ballast")
        batch = {"api_key": assay.token, "batch": [generation("long " * 400_000)]}
        assert assay.post("/batch/", batch, 503)["code"] == "disk_full"
        fill(small_disk / "ballast")  # again each time, since the stores give back what they no longer need
        with pytest.raises(DiskFull):
            clickhouse.insert("installation", [b"\x01a"])
        for statement in ("INSERT INTO installation SELECT 'a'", "CREATE TABLE copy AS events"):
            fill(small_disk / "ballast")
            with pytest.raises(DiskFull):
                clickhouse.execute(statement)
        assert assay.get("/readyz", 503)["code"] == "disk_full"
        assert assay.get("/healthz", 503)["code"] == "disk_full"
        [detail] = details(assay)
        assert detail.startswith("The disk that holds the data folder is full")
        assert detail in caplog.messages
        assert detail in assay.http.get("/sql").text

        (small_disk / "ballast").unlink()
        assay.post("/batch/", batch, 200)
        eventually(lambda: health(assay).is_success and assay.http.get("/readyz").is_success)


def is_refused_as_the_disk_fills(clickhouse, disk):
    """False also if the insert was quicker than the filling."""
    rows = b"".join(b"\x7f" + os.urandom(127) for _ in range(200_000))
    clickhouse.execute("DROP TABLE IF EXISTS texts SYNC")
    # A slow codec keeps the part open. Small blocks, since a bad one is searched bit by bit for its fault.
    clickhouse.execute("""
        CREATE TABLE texts (text String CODEC(ZSTD(12))) ENGINE = MergeTree ORDER BY ()
        SETTINGS min_compress_block_size = 4096, max_compress_block_size = 4096
    """)
    with ThreadPoolExecutor(1) as pool:
        inserting = pool.submit(clickhouse.insert, "texts", [rows])
        while not inserting.done() and not list(disk.glob("clickhouse/data/default/texts/tmp_insert*")):
            pass
        fill(disk / "ballast")
    (disk / "ballast").unlink()
    return isinstance(inserting.exception(), DiskFull)


def test_an_insert_during_which_the_disk_runs_full_is_refused_and_leaves_nothing(small_disk):
    with closing(EmbeddedClickHouse(small_disk / "clickhouse", 1 << 30, Allowance(1 << 28))) as clickhouse:
        assert any(is_refused_as_the_disk_fills(clickhouse, small_disk) for _ in range(10))
        assert clickhouse.rows("SELECT count() FROM texts", tuple[int]) == [(0,)]


def test_a_start_on_a_full_disk_blames_no_file(small_disk):
    fill(small_disk / "ballast")
    with pytest.raises(DiskFull):
        EmbeddedClickHouse(small_disk / "clickhouse", 1 << 30, Allowance(1 << 28))


def test_text_that_a_failed_query_quotes_is_no_full_disk():
    message = "Cannot parse 'strerror: No space left on device (NOT_ENOUGH_SPACE)'. (CANNOT_PARSE_TEXT)"
    assert not ClickHouseError(message).is_full_disk
