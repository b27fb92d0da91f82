import pytest

from tests.support.agent import agent_of
from tests.support.client import generation

CATEGORIES = {"options": [{"key": "a", "label": "A"}, {"key": "b", "label": "B"}]}


def test_a_new_evaluation_is_off_and_names_its_author(assay):
    body = {"name": "Polite", "evaluation_type": "hog", "evaluation_config": {"source": "return true"}}
    created = assay.post("evaluations/", body, 201)
    assert (created["enabled"], created["status"], created["version"]) == (False, "paused", 1)
    assert created["created_by"] == "admin"
    assert created["output_config"] == {"allows_na": False, "true_is_failure": False}
    assert created["fail_predicate"] == "properties.$ai_evaluation_result = 'false'"
    assert assay.get(f"evaluations/{created['id']}/") == created


def test_the_list_searches_filters_orders_and_pages(assay):
    assay.hog("return true", name="beta", description="Finds HALLUCINATIONS")
    assay.hog("return true", name="Alpha", enabled=False)
    assay.hog("return true", name="gamma")

    def names(**params):
        return [each["name"] for each in assay.get("evaluations/", **params)["results"]]

    assert names() == ["gamma", "Alpha", "beta"]
    assert names(search="hallucination", enabled=True) == ["beta"]
    assert names(enabled=False) == ["Alpha"]
    assert names(order_by="name") == ["Alpha", "beta", "gamma"]
    first = assay.get("evaluations/", limit=2)
    assert (first["count"], first["previous"]) == (3, None)
    assert [each["name"] for each in assay.http.get(first["next"]).json()["results"]] == ["beta"]


def test_only_edits_that_can_change_a_verdict_make_a_version(assay):
    check = assay.hog("return true")
    assert assay.edit(check, name="Renamed", description="Why")["version"] == 1
    assert assay.edit(check, enabled=False)["version"] == 1
    assert assay.edit(check, evaluation_config={"source": "return false"})["version"] == 2
    assert assay.edit(check, evaluation_config={"source": "return false"})["version"] == 2
    assert assay.edit(check, output_config={"allows_na": True})["version"] == 3

    log = assay.get(f"evaluations/{check['id']}/activity/")["results"]
    assert [entry["activity"] for entry in log] == ["updated", "updated", "disabled", "updated", "created"]
    assert log[1]["actor"] == "admin"
    assert log[1]["changes"] == [
        {
            "field": "evaluation_config",
            "before": {"source": "return true"},
            "after": {"source": "return false"},
        }
    ]


def test_rolling_back_makes_a_new_version_of_the_old_evaluator(assay):
    check = assay.hog("return 1", output_type="numeric")
    assay.edit(check, evaluation_config={"source": "return 2"}, output_config={"max": 5})
    back = assay.post(f"evaluations/{check['id']}/roll_back/", {"version": 1})
    assert back["version"] == 3
    assert (back["evaluation_config"], back["output_config"]) == (
        check["evaluation_config"],
        check["output_config"],
    )


def test_output_config_is_merged_and_null_removes_the_rule(assay):
    rule = {"operator": "gte", "threshold": 3}
    check = assay.hog("return 1", output_type="numeric", output_config={"min": 0, "passing_rule": rule})
    merged = assay.edit(check, output_config={"max": 5})["output_config"]
    assert merged == {"allows_na": False, "min": 0, "max": 5, "passing_rule": rule}
    without = assay.edit(check, output_config={"passing_rule": None})
    assert "passing_rule" not in without["output_config"]
    assert without["fail_predicate"] is None


def test_what_was_read_can_be_sent_back(assay):
    check = assay.hog("return true", conditions=[{"properties": [{"key": "a", "value": 1}]}])
    assert assay.request("PUT", f"evaluations/{check['id']}/", json=check) == check
    assert assay.post("evaluations/", check, 201)["id"] != check["id"]


def test_deleting_hides_it_and_keeps_its_results_for_a_restore(assay):
    check = assay.hog("return true")
    assay.send(generation())
    assert assay.edit(check, deleted=True)["enabled"] is False
    assert "deleted: false" in assay.get(f"evaluations/{check['id']}/", 404)["detail"]
    assert assay.get("evaluations/")["count"] == 0
    assay.delete(f"evaluations/{check['id']}/", 405)
    assay.edit(check, deleted=False)
    assert assay.summary(check)["counts"]["pass"] == 1


@pytest.mark.parametrize(
    ("fields", "attr", "advice"),
    [
        ({"enabeld": True}, "enabeld", "not a known field"),
        ({"name": " "}, "name", "at least 1"),
        ({"evaluation_config": {"prompt": "x"}}, "evaluation_config__prompt", "source` is required"),
        ({"evaluation_config": {"source": "return lenght(output)"}}, "evaluation_config", "length"),
        ({"evaluation_config": {"source": "return reply_txt"}}, "evaluation_config", "reply_text"),
        ({"output_type": "sentiment"}, "output_type", "has the output type"),
        ({"output_config": {"min": 0}}, "output_config__min", "not a known field"),
        ({"output_type": "numeric", "output_config": {"min": "0"}}, "output_config__min", "number"),
        ({"output_type": "numeric", "output_config": {"min": 2, "max": 1}}, "output_config", "above"),
        ({"output_type": "categorical"}, "output_config__options", "required"),
        (
            {
                "output_type": "categorical",
                "output_config": CATEGORIES | {"passing_rule": {"categories": []}},
            },
            "output_config",
            "multiple",
        ),
        (
            {
                "output_type": "categorical",
                "output_config": CATEGORIES | {"passing_rule": {"categories": ["c"]}},
            },
            "output_config",
            "not among the options",
        ),
        ({"model_configuration": {"provider": "openai", "model": "m"}}, "model_configuration", "llm_judge"),
        (
            {"conditions": [{"properties": [{"type": "person", "key": "plan", "value": "pro"}]}]},
            "conditions__0__properties__0__type",
            "no person store",
        ),
        (
            {"conditions": [{"properties": [{"key": "a", "operator": "regex", "value": "("}]}]},
            "conditions__0__properties__0",
            "RE2",
        ),
        (
            {"conditions": [{"properties": [{"type": "hogql", "key": "properties.a >"}]}]},
            "conditions__0__properties",
            "line 1",
        ),
        (
            {"target": "trace", "target_config": {"quiet_period_seconds": 5}},
            "target_config__quiet_period_seconds",
            "not a known field",
        ),
        ({"target": "trace", "target_config": {"strategy": "quiet"}}, "target_config", "inactivity"),
        ({"evaluation_config": {"source": " "}}, "evaluation_config__source", "Write Hog code"),
        ({"evaluation_type": "oracle"}, "evaluation_type", "llm_judge"),
        ({"target": "paragraph"}, "target", "session"),
    ],
)
def test_a_bad_definition_is_refused_with_its_field_and_the_way_out(assay, fields, attr, advice):
    error = assay.hog("return true", 400, **fields)
    assert set(error) == {"type", "code", "detail", "attr"}
    assert error["type"] == "validation_error"
    assert error["attr"] == attr
    assert advice in error["detail"]


def test_the_output_type_cannot_change(assay):
    assert assay.edit(assay.hog("return true"), 400, output_type="numeric")["attr"] == "output_type"


def test_deleting_a_directory_moves_its_evaluations_to_the_top(assay):
    directory = assay.post("evaluation_directories/", {"name": "Safety"})
    assert assay.post("evaluation_directories/", {"name": "SAFETY"}, 400)["attr"] == "name"
    assert assay.hog("return true", 400, directory_id="other")["attr"] == "directory_id"
    assay.hog("return true", directory_id=directory["id"])
    assert [each["evaluation_count"] for each in assay.get("evaluation_directories/")] == [1]

    assay.delete(f"evaluation_directories/{directory['id']}/", 204)
    assert assay.get("evaluations/", directory_id__isnull=True)["count"] == 1


def test_an_agent_manages_directories_with_posthogs_tools(assay):
    with agent_of(assay) as agent:
        id = agent.call("llma-evaluation-directory-create", name="Safety")["id"]
        agent.call("llma-evaluation-directory-update", id=id, name="Tone")
        directory = agent.call("llma-evaluation-directory-get", id=id)
        assert (directory["name"], agent.call("llma-evaluation-directory-list")["results"]) == (
            "Tone",
            [directory],
        )
        agent.call("llma-evaluation-directory-delete", id=id)
    assert assay.get("evaluation_directories/") == []


def test_the_target_can_change_only_until_one_is_taken(assay):
    check = assay.hog("return true")
    assert assay.edit(check, target="trace")["target_config"]["window_seconds"] == 1800
    assay.send(generation())
    assert assay.edit(check, 400, target="generation")["attr"] == "target"

    draft = assay.hog("return true", enabled=False)
    assay.send(event := generation())
    assay.run(draft, event)
    assert "Create a new evaluation" in assay.edit(draft, 400, target="session")["detail"]


def test_the_overview_takes_posthogs_refresh(assay):
    check = assay.hog("return true")
    [row] = assay.get("evaluations/overview/", refresh="true")["results"]
    assert row["evaluation_id"] == check["id"]
