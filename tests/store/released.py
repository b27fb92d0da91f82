"""Stores as a release left them, and the check that they open whole."""

import json
import tarfile
from unittest.mock import patch

import sqlalchemy as sa

from assay.backup import format, restore
from assay.store.store import open_parts
from assay.store.tables.problems import problems
from assay.store.tables.queues import jobs
from assay.store.tables.reports import alerts
from tests.store.format_sample import FORMATS, SECRET, SETTINGS, WAITING
from tests.support.client import Client
from tests.support.servers import API_KEY, serving, settings_for


def holds(now, then):
    """A later version may add keys to a reply."""
    if isinstance(then, dict):
        return all(key in now and holds(now[key], value) for key, value in then.items())
    if isinstance(then, list):
        return len(now) == len(then) and all(map(holds, now, then))
    return now == then


def assert_whole(data, replies, **settings):
    # The samples' queued sessions came due long ago, and scoring them would change the replies.
    with (
        patch("assay.store.jobs.JobQueue.claim", return_value=[]),
        serving(data, **SETTINGS, **settings) as server,
    ):
        assay, second = (Client(server.settings.local_url, API_KEY, project) for project in (1, 2))
        for asked, then in json.loads(replies.read_text()).items():
            now = assay.sql(asked) if asked.startswith("SELECT") else assay.get(asked)
            assert holds(now, then), (asked, now, then)

        second.wait_until_stored()
        assert second.sql("SELECT output_choices[1].content FROM ai_events") == [[WAITING]]
        database = server.services.store.database
        waiting = {job.key for job in database.all(jobs.select())}
        assert waiting >= ({"visit"} if replies.name == "replies.json" else {"visit", "nul \0 in an id"})
        assert database.first(alerts.select().where(alerts.c.memory.is_(None)))
        assert database.all(problems.select()) == []
        keys = server.services.evaluators.models.keys
        assert SECRET in map(keys.secret, keys.of_project(1).keys)


def unpack(version, into):
    with tarfile.open(FORMATS / f"{version}.tar.xz") as archive:
        archive.extractall(into, filter="data")
    return into / "data"


def leave_as_released(version, data, settings):
    """Stores as a server of that format left them."""
    with (
        open_parts(settings_for(data, **settings)) as parts,
        (FORMATS / f"{version}.backup").open("rb") as file,
    ):
        restore.load(parts, *format.read(file), None)
        marks = sa.table("installation", *map(sa.column, ("paired", "restoring", "key_check")))
        parts.database.change(
            marks.update().values(paired=True, restoring=False, key_check=parts.vault.seal(""))
        )
    (data / "format").write_text(f"{version}\n")
