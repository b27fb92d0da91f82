"""The editor, without scripts."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from assay.evaluations.evaluator_types import EVALUATOR_TYPES, EvaluatorType
from assay.model import Model
from assay.server.web.forms import typed_value, value_text
from tests.server.web.reader import EVALUATIONS, home_of
from tests.support.client import generation
from tests.support.providers import Provider, add_key, approved

SOURCE = "evaluation_config__source"
CONDITIONS = [
    {
        "id": "mine",
        "rollout_percentage": 12.5,
        "properties": [
            {"key": "$ai_model", "operator": "not_in", "value": ["a,b", "c"]},
            {"key": "version", "value": "5"},
            {"key": "note", "operator": "icontains", "value": " two\nlines "},
            {"key": "$ai_latency", "operator": "between", "value": [1, 2.5]},
            {"key": "beta", "value": True},
            {"key": "plan", "operator": "is_set"},
            {"type": "event_metadata", "key": "distinct_id", "value": "用户"},
            {"type": "hogql", "key": "properties.x > 1"},
        ],
    },
    {"rollout_percentage": 0},
]
OPTIONS = [{"key": "a", "label": "甲"}, {"key": "b", "label": "B"}]


def saved(assay, evaluation=None):
    return (
        assay.get(f"evaluations/{evaluation['id']}/")
        if evaluation
        else assay.get("evaluations/")["results"][0]
    )


def assert_saving_changes_nothing(assay, reader, evaluation):
    reader.open(f"{home_of(evaluation)}/edit").press("Save")
    assert saved(assay, evaluation) | {"updated_at": None} == evaluation | {"updated_at": None}


@pytest.mark.parametrize(
    "fields",
    [
        {"conditions": CONDITIONS, "description": "\nTwo\nlines", "output_config": {"true_is_failure": True}},
        {
            "output_type": "numeric",
            "output_config": {"min": 0, "step": 1e-7, "passing_rule": {"operator": "lte", "threshold": 0}},
        },
        {"output_type": "categorical", "output_config": {"options": OPTIONS, "allows_na": True}},
        {
            "output_type": "categorical",
            "output_config": {
                "options": OPTIONS,
                "selection_mode": "multiple",
                "passing_rule": {"categories": []},
            },
        },
        {"target": "trace", "target_config": {"window_seconds": 77}},
        {"target": "session", "enabled": False},
    ],
)
def test_saving_an_untouched_form_changes_nothing(assay, reader, fields):
    assert_saving_changes_nothing(
        assay, reader, assay.hog("\nlet a := '</textarea>'\nreturn true\n", **fields)
    )


def test_a_gate_survives_the_form(assay, reader):
    gate = {"type": "evaluation", "key": assay.hog("return true")["id"], "value": ["fail", "na"]}
    assert_saving_changes_nothing(
        assay, reader, assay.hog("return true", conditions=[{"properties": [gate]}])
    )


@given(
    st.recursive(
        st.text(min_size=1)
        | st.booleans()
        | st.integers(-(2**53), 2**53)
        | st.floats(allow_nan=False, allow_infinity=False),
        st.lists,
        max_leaves=4,
    )
)
def test_any_filter_value_is_read_back_as_it_was_shown(value):
    assert repr(typed_value(value_text(value))) == repr(value)


def test_a_version_number_is_typed_as_text():
    assert typed_value("1.10") == "1.10"


def test_every_template_creates_what_the_api_would(assay, reader):
    for template in assay.get("evaluation_templates/")["results"]:
        reader.open(f"{EVALUATIONS}/new?template={template['key']}").press("Create", enabled=None)
        created = saved(assay)
        assert {name: created[name] for name in template["evaluation"]} == template["evaluation"]


def test_an_error_stands_beside_its_field_and_the_input_stays(assay, reader):
    reader.open(f"{EVALUATIONS}/new?type=hog").press(
        "Create", 400, name="名前", **{SOURCE: "return\n  lenght(1)"}
    )
    assert "line 2, column 3" in reader.error(SOURCE) and "Did you mean length?" in reader.error(SOURCE)
    assert (reader.value("name"), reader.value(SOURCE)) == ("名前", "return\r\n  lenght(1)")
    reader.press("Create", 400, output_type="numeric", output_config__max="ten", **{SOURCE: "return 1"})
    assert reader.error("output_config__max") == "Input should be a valid number."
    assert reader.value("output_config__max") == "ten"
    assert reader.press("Create", 400, name=" ", output_config__max="10").error("name") == "Fill in the name."
    assert assay.get("evaluations/")["count"] == 0


def test_a_type_without_a_template_gets_a_form_from_its_config(reader, monkeypatch):
    class Words(Model):
        word: str
        at_most: int = 3

    row = EvaluatorType("words", Words, "nowhere:Words", "inline", label="Word count", about="Counts a word.")
    monkeypatch.setitem(EVALUATOR_TYPES, row.name, row)
    reader.open(f"{EVALUATIONS}/new?type=words")
    assert reader.value("evaluation_config__at_most") == "3"
    reader.press("Add a condition", evaluation_config__word="sorry", evaluation_config__at_most="5")
    assert reader.value("evaluation_config__word") == "sorry"
    assert reader.value("evaluation_config__at_most") == "5"


def test_conditions_and_categories_are_built_row_by_row(assay, reader):
    row, option = "conditions__0__properties__", "output_config__options__"
    reader.open(f"{EVALUATIONS}/new?type=hog").press(
        "Add a condition", name="Rows", output_type="categorical"
    )
    reader.press("Add a filter", **{f"{row}0__key": "dropped", "conditions__0__rollout_percentage": "50"})
    reader.press("Remove this filter", **{f"{row}1__key": "plan", f"{row}1__value": '["a", "b"]'})
    reader.press("Create", **{f"{option}0__key": "ok", f"{option}0__passes": "on", f"{option}1__key": "bad"})
    created = saved(assay)
    [condition] = created["conditions"]
    assert condition["rollout_percentage"] == 50
    assert [(each["key"], each["value"]) for each in condition["properties"]] == [("plan", ["a", "b"])]
    assert created["output_config"]["passing_rule"] == {"categories": ["ok"]}


def test_a_try_shows_what_differs_from_the_saved_version_and_saves_nothing(assay, reader):
    evaluation = assay.hog("return true")
    assay.send(generation("Fine"), generation("Sorry"), generation("Good"))
    edit = {SOURCE: "return reply_text != 'Sorry'"}
    reader.open(f"{home_of(evaluation)}/edit").press("On recent traffic", **edit)
    assert "3 tried, 1 fail, 2 pass. 1 differs from the saved version" in reader.text
    assert "1 of 3 verdicts would change" in reader.press("Compare 7 days").text
    assert "no labels yet" in reader.press("On labels", 400).text
    assert saved(assay)["version"] == 1


def test_a_judge_is_tried_and_saved_with_its_model(assay, reader):
    assay.send(generation())
    assert (
        "A judge needs a provider key and approval" in reader.open(f"{EVALUATIONS}/new?type=llm_judge").text
    )
    with Provider() as provider, approved(assay):
        add_key(assay, provider, default_model="judge-1")
        typed = {"name": "Polite", "evaluation_config__prompt": "Polite?", "model_configuration__seed": "7"}
        assert (
            "1 tried, 1 pass"
            in reader.open(f"{EVALUATIONS}/new?type=llm_judge").press("On recent", **typed).text
        )
        assert "It would grade about" in reader.press("Create", daily_call_cap="9").text
        judge = saved(assay)
        assert (judge["model_configuration"]["model"], judge["model_configuration"]["seed"]) == ("judge-1", 7)
        assert "None differs" in reader.follow("Edit").press("On recent").text
    assert_saving_changes_nothing(assay, reader, judge)
