"""Damage to the SQLite files and the secret key."""

import os
import sqlite3
from contextlib import closing

import pytest

from assay.errors import CannotStart
from tests.support.client import generation
from tests.support.damage import cut_in_half, details, health, overwrite, started

pytestmark = pytest.mark.one_machine

COUNT = "SELECT count() FROM events WHERE event = '$ai_generation'"


def empty(file):
    os.truncate(file, 0)


def spoil_the_header(file):
    overwrite(file, 0, b"x" * 100)


def refusal(data):
    with pytest.raises(CannotStart) as refused, started(data):
        pass
    return refused.value.detail


@pytest.mark.parametrize("harm", [cut_in_half, spoil_the_header, empty, os.remove])
def test_a_damaged_database_is_named_and_a_copy_mends_it(data, harm):
    file = data / "assay.db"
    copy = file.read_bytes()
    harm(file)
    assert refusal(data).startswith(f"{file} ")
    assert "It holds the projects" in refusal(data)
    file.write_bytes(copy)
    with started(data) as assay:
        assert assay.sql(COUNT) == [[300]]
        assert details(assay) == []


def test_a_damaged_inbox_can_be_moved_aside(data):
    cut_in_half(data / "inbox.db")
    assert refusal(data).startswith(f"{data / 'inbox.db'} is damaged. With Assay stopped, move inbox.db")
    (data / "inbox.db").rename(data / "aside")
    with started(data) as assay:
        assay.send(generation())
        assert assay.sql(COUNT) == [[301]]
        [detail] = details(assay)
        assert detail.startswith("inbox.db was missing or empty")
        assay.post("problems/acknowledge/", {"keys": ["missing:inbox.db"]})
    empty(data / "inbox.db")
    with started(data) as assay:
        assert details(assay) == [detail]


def test_a_damaged_page_that_is_found_while_running_is_reported(data):
    with closing(sqlite3.connect(data / "assay.db")) as database:
        [(page,)] = database.execute("SELECT rootpage FROM sqlite_master WHERE name = 'evaluation_versions'")
        [(size,)] = database.execute("PRAGMA page_size")
    overwrite(data / "assay.db", (page - 1) * size, b"x" * 100)
    with started(data) as assay:
        [evaluation] = assay.get("evaluations/")["results"]
        refusal = assay.get(f"evaluations/{evaluation['id']}/versions/", 503)
        assert refusal["detail"].startswith("assay.db is damaged")
        assert "assay.db is damaged" in health(assay).json()["detail"]
        assert 'assay_problems{kind="damage"} 1.0' in assay.http.get("/metrics").text


def test_another_secret_key_is_reported_until_the_right_one_is_back(data):
    key = (data / "secret.key").read_text()
    cut_in_half(data / "secret.key")
    with started(data) as assay:
        [detail] = details(assay)
        assert detail.startswith("secret.key")
    (data / "secret.key").write_text(key)
    with started(data) as assay:
        assert details(assay) == []
