"""Data stored by a release opens, whole, in every later one."""

import json
import tarfile

import pytest

from assay.store.folder import FORMAT_VERSION
from assay.store.tables.queues import jobs
from tests.store.format_sample import FORMATS, SECRET, WAITING
from tests.support.client import Client
from tests.support.servers import API_KEY, serving


def holds(now, then):
    """A later version may add keys to a reply."""
    if isinstance(then, dict):
        return all(key in now and holds(now[key], value) for key, value in then.items())
    if isinstance(then, list):
        return len(now) == len(then) and all(map(holds, now, then))
    return now == then


@pytest.mark.one_machine
@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_folder_of_each_format_opens_with_everything_in_it(tmp_path, monkeypatch, version):
    with tarfile.open(FORMATS / f"{version}.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    # The sample's queued session came due long ago, and scoring it would change the replies.
    monkeypatch.setattr("assay.store.jobs.JobQueue.claim", lambda *_, **__: [])
    with serving(tmp_path / "data", sentiment_model="vader", public_url="http://sample") as server:
        assay, second = (Client(server.settings.local_url, API_KEY, project) for project in (1, 2))
        for asked, then in json.loads((tmp_path / "replies.json").read_text()).items():
            now = assay.sql(asked) if asked.startswith("SELECT") else assay.get(asked)
            assert holds(now, then), (asked, now, then)

        second.wait_until_stored()
        assert second.sql("SELECT output_choices[1].content FROM ai_events") == [[WAITING]]
        assert "visit" in [job.key for job in server.services.store.database.all(jobs.select())]
        keys = server.services.evaluators.models.keys
        assert SECRET in map(keys.secret, keys.of_project(1).keys)
