"""Who sees a problem, and who may acknowledge it."""

from datetime import UTC, datetime

import pytest

from assay.store.clickhouse import part_checks
from assay.store.damage import DamageWatch
from assay.store.problems import Problem
from tests.support.client import eventually, generation
from tests.support.damage import health
from tests.support.servers import new_project


@pytest.fixture
def report(server):
    problems, reported = server.services.store.problems, []

    def report(key, project_id=None):
        problems.report(Problem(key=key, kind="set_aside", detail=f"About <{key}>.", project_id=project_id))
        reported.append(key)

    yield report
    for key in reported:
        problems.clear(key)


def listed(assay, **query):
    return {each["key"] for each in assay.get("problems/", **query)["results"]}


def test_a_projects_key_sees_the_servers_problems_and_acknowledges_only_its_own(assay, report):
    report("mine", assay.project_id)
    report("theirs", new_project(assay.url).project_id)
    report("everyone's")
    own = assay.with_scopes("*")
    assert listed(own) & {"mine", "theirs", "everyone's"} == {"mine", "everyone's"}
    eventually(lambda: "set_aside" in health(assay).text)
    assert "About" not in health(assay).text

    own.post("problems/acknowledge/", {"keys": ["theirs"]}, 404)
    own.post("problems/acknowledge/", {"keys": ["mine", "everyone's"]}, 403)
    own.post("problems/discard/", {}, 403)
    assert "mine" in listed(own)
    own.post("problems/acknowledge/", {"keys": ["mine"]})
    assert "mine" not in listed(own)
    assert "mine" in listed(own, include_acknowledged=True)


def test_the_banner_has_a_button_for_whoever_may_acknowledge(assay, report):
    report("mine", assay.project_id)
    reader, owner = assay.with_scopes("query:read"), assay.with_scopes("*")
    assert "About &lt;mine&gt;." in reader.http.get("/sql").text
    assert "acknowledge-problem" not in reader.http.get("/sql").text
    assert 'name="subject" value="mine"' in owner.http.get("/sql").text
    owner.http.post("/problems", data={"form": "acknowledge-problem", "subject": "mine"})
    assert "&lt;mine&gt;" not in owner.http.get("/sql").text
    assert "&lt;mine&gt;" in owner.http.get("/problems").text


def test_a_part_that_was_detached_by_hand_is_reported_and_can_be_deleted(assay, server):
    store = server.services.store
    assay.send(generation(at=datetime(2001, 5, 1, tzinfo=UTC)))
    store.clickhouse.execute("ALTER TABLE events DETACH PARTITION 200105")
    DamageWatch(store).look()
    [problem] = [each for each in assay.get("problems/")["results"] if "May 2001" in each["detail"]]
    assay.post("problems/acknowledge/", {"keys": [problem["key"]]})
    [folder] = assay.post("problems/discard/", {})["folders"]
    assert problem["detail"].startswith(folder)
    assert part_checks.detached_folders(store.clickhouse) == []
