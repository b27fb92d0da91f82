"""A full disk, as a small tmpfs."""

import subprocess
from contextlib import suppress

import pytest

from assay.errors import DiskFull
from assay.store.clickhouse import ClickHouseError
from tests.support.client import eventually, generation
from tests.support.damage import details, health, started

pytestmark = pytest.mark.one_machine


@pytest.fixture
def small_disk(tmp_path):
    if subprocess.run(
        ["mount", "-t", "tmpfs", "-o", "size=24m", "tmpfs", tmp_path], capture_output=True
    ).returncode:
        pytest.skip("It needs the right to mount a tmpfs.")
    yield tmp_path
    subprocess.run(["umount", "--lazy", tmp_path], check=True)


def fill(file):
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


def test_text_that_a_failed_query_quotes_is_no_full_disk():
    message = "Cannot parse 'strerror: No space left on device (NOT_ENOUGH_SPACE)'. (CANNOT_PARSE_TEXT)"
    assert not ClickHouseError(message).is_full_disk
