"""Deleting a project."""

import httpx2

from assay.store.tables import all_tables
from tests.server.web.reader import Reader
from tests.support.client import Client, generation
from tests.support.commands import commands_of
from tests.support.erasing import said_by, users
from tests.support.files import files_holding
from tests.support.furnishing import PRIVATE, furnish
from tests.support.providers import Provider
from tests.support.servers import API_KEY, PROJECT_TOKEN, new_project, serving


def test_nothing_of_a_deleted_project_is_left_and_the_others_go_on(tmp_path):
    with serving(tmp_path) as server, Provider() as provider:
        furnished, store = furnish(server, provider), server.services.store
        first = furnished.assay
        assert "only project" in first.delete(f"?confirm={PRIVATE}", 400)["detail"]
        other, own_key = new_project(first.url), first.with_scopes("*")
        evaluation = other.hog("return true")
        other.send(said_by("bob"))
        own_key.delete(f"?confirm={PRIVATE}", 403)
        assert first.delete("?confirm=Test", 400)["attr"] == "confirm"

        first.delete(f"?confirm={PRIVATE}", 204)

        first.get("", 404)
        own_key.get("", 401)
        late = httpx2.post(f"{first.url}/batch/", json={"api_key": PROJECT_TOKEN, "batch": [generation()]})
        assert late.status_code == 401
        assert files_holding(server, PRIVATE) == set()
        rows = str([store.database.all(table.select()) for table in all_tables().sorted_tables])
        assert [id for id in furnished.ids["evaluations"] if id in rows] == []
        for table in ("events", "results", "result_history"):
            assert (1,) not in store.clickhouse.rows(f"SELECT project FROM {table}", tuple[int])
        assert Client(first.url, API_KEY, "@current").get("")["id"] == other.project_id
        other.send(said_by("cy"))
        assert (users(other), other.summary(evaluation)["total"]) == ({"bob", "cy"}, 2)


def test_the_command_asks_and_a_deleted_projects_number_is_not_given_out_again(assay):
    commands_of(assay)("projects", "delete", assay.project_id, stdin="n\n", code=1)
    assay.get("")
    commands_of(assay)("projects", "delete", assay.project_id, stdin="y\n")
    assert new_project(assay.url).project_id > assay.project_id
    assay.get("", 404)


def test_the_page_takes_the_projects_name_as_confirmation(assay):
    reader = Reader(assay)
    assert "confirm with its name" in reader.open("/settings").press("Delete for good", 400, confirm="x").text
    assert "Test is deleted" in reader.press("Delete for good", confirm="Test").text
    assay.get("", 404)
