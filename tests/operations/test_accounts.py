from concurrent.futures import ThreadPoolExecutor

from tests.support.client import Client, generation
from tests.support.servers import new_project


def test_a_request_without_a_valid_key_is_told_what_to_send(assay):
    assert "unknown" in Client(assay.url, "phx_guess").get("evaluations/", 401)["detail"]
    assert "capture token" in Client(assay.url, assay.token).get("evaluations/", 401)["detail"]
    assert "Bearer" in assay.request("GET", "evaluations/", 401, headers={"Authorization": ""})["detail"]


def test_a_missing_scope_is_named_and_writing_implies_reading(assay):
    reader, writer = assay.with_scopes("evaluation:read"), assay.with_scopes("evaluation:write")
    assert "evaluation:write" in reader.hog("return true", 403)["detail"]
    assert writer.hog("return true")["created_by"] == "evaluation:write"
    assert reader.get("evaluations/")["count"] == writer.get("evaluations/")["count"] == 1


def test_a_key_cannot_make_a_stronger_one(assay):
    limited = assay.with_scopes("api_key:write", "query:read")
    assert limited.post("api_keys/", {"name": "k", "scopes": ["query:read"]}, 201)["value"].startswith("phx_")
    limited.post("api_keys/", {"name": "k", "scopes": ["*"]}, 403)
    limited.post("api_keys/", {"name": "k", "scopes": ["query:read"], "all_projects": True}, 403)


def test_a_revoked_key_stops_at_once(assay):
    key = assay.post("api_keys/", {"name": "temporary", "scopes": ["*"]})
    holder = Client(assay.url, key["value"], "@current")
    assert holder.get("")["id"] == assay.project_id
    assay.delete(f"api_keys/{key['id']}/", 204)
    holder.get("", 401)


def test_a_projects_key_opens_no_other_project(assay):
    check = assay.hog("return true")
    assay.send(event := generation())
    neighbour = new_project(assay.url).with_scopes("*")
    own = neighbour.hog("return true")

    neighbour.get(f"/api/projects/{assay.project_id}/evaluations/", 403)
    neighbour.get(f"evaluations/{check['id']}/", 404)
    neighbour.post("evaluation_runs/", {"evaluation_id": own["id"], "target_event_id": event["uuid"]}, 404)
    neighbour.patch("/api/organizations/@current/", {"is_ai_data_processing_approved": True}, 403)
    assert [project["id"] for project in neighbour.get("/api/projects/")["results"]] == [neighbour.project_id]
    assert neighbour.sql("SELECT count() FROM events") == [[0]]


def test_project_settings_are_checked(assay):
    assert assay.patch("", {"timezone": "Asia/Tokyo"})["timezone"] == "Asia/Tokyo"
    assert assay.patch("", {"timezone": "Tokyo"}, 400)["attr"] == "timezone"
    assert assay.patch("", {"redaction_patterns": ["(?<=a)b"]}, 400)["attr"] == "redaction_patterns"
    assert assay.get("")["daily_cost_cap_usd"] == 10


def test_edits_of_different_settings_at_once_are_all_kept(assay):
    for number in range(100, 105):
        edits = {"name": str(number), "daily_call_cap": number, "retention_days": number}
        with ThreadPoolExecutor() as pool:
            list(pool.map(lambda edit: assay.patch("", dict([edit])), edits.items()))
        assert edits.items() <= assay.get("").items()


def test_refused_events_are_counted_where_the_user_can_see_them(assay):
    assay.send(
        generation(), generation() | {"event": "$ai_evaluation"}, generation() | {"event": "$ai_evaluation"}
    )
    [refusal] = assay.get("capture_status/")["refusals"]
    assert (refusal["reason"], refusal["total"]) == ("reserved_event_name", 2)
