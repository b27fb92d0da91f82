import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from assay.cli.as_code.yaml_text import read_yaml, write_yaml
from assay.errors import InvalidInput
from assay.evaluations.definition import READ_ONLY_FIELDS
from tests.support.client import generation
from tests.support.commands import commands_of
from tests.support.providers import Provider, add_key, create_judge
from tests.support.servers import new_project

FROM_POSTHOG = Path(__file__).with_name("posthog_evaluations.json")
HOG = "name: {name}\nevaluation_type: hog\nevaluation_config:\n  source: return true\n"
GATED = "conditions:\n  - properties:\n      - {{type: evaluation, key: {gate}, value: pass}}\n"


def write(name, more=""):
    Path("evaluations").mkdir(exist_ok=True)
    Path(f"evaluations/{name}.yaml").write_text(HOG.format(name=name) + more)


def saved(assay):
    return {each["name"]: each for each in assay.get("evaluations/")["results"]}


def without_ids(assay):
    """The evaluations as the API gives them, with every id replaced by its name."""
    evaluations = saved(assay)
    text = json.dumps(
        {
            name: {k: v for k, v in each.items() if k not in READ_ONLY_FIELDS}
            for name, each in evaluations.items()
        }
    )
    for each in (
        *evaluations.values(),
        *assay.get("evaluation_directories/"),
        *assay.get("llm_analytics/provider_keys/")["results"],
    ):
        text = text.replace(each["id"], json.dumps(each["name"])[1:-1])
    return json.loads(text)


def test_export_then_apply_to_an_empty_project_gives_equal_evaluations(assay, cli):
    empty = new_project(assay.url)
    with Provider() as provider:
        key, _ = add_key(assay, provider), add_key(empty, provider)
    directory = assay.post("evaluation_directories/", {"name": "Safety"})
    gate = assay.hog("// a note\nreturn  true ", name="z: 1e3 / ../no", directory_id=directory["id"])
    filters = [
        {"key": "version", "value": ["1.10", "no", "1e3", 1e-7, 7, False]},
        {"key": "a", "operator": "is_set"},
    ]
    filters.append({"type": "evaluation", "key": gate["id"], "value": "pass"})
    create_judge(
        assay,
        key,
        enabled=False,
        options={"provider_key_id": key["id"], "temperature": 0},
        evaluation_config={"prompt": "Is it kind?\n\n  # Rules: 是 \nSay so."},
        conditions=[
            {"id": "some", "rollout_percentage": 12.5, "properties": filters},
            {"rollout_percentage": 0},
        ],
        daily_call_cap=0,
    )
    rule = {"min": 0, "max": 1, "passing_rule": {"operator": "lte", "threshold": 0.5}}
    assay.hog("return 1", name="长度", output_type="numeric", output_config=rule, target="session")
    options = {
        "options": [{"key": "no", "label": "No"}, {"key": "1", "label": "null"}],
        "selection_mode": "multiple",
    }
    assay.hog(
        "return []",
        name="长度!",
        output_type="categorical",
        output_config=options | {"passing_rule": {"categories": []}},
    )
    assay.post("evaluations/", {"name": "Mood", "evaluation_type": "sentiment"})

    cli("export")
    assert Path("evaluations/z-1e3-no.hog").read_text() == "// a note\nreturn  true "
    assert gate["id"] not in Path("evaluations/a-judge.yaml").read_text()
    assert cli("apply").out == "Applied: 5 unchanged.\n"
    commands_of(empty)("apply")
    assert without_ids(empty) == without_ids(assay)
    assert commands_of(empty)("apply").out == "Applied: 5 unchanged.\n"


def test_a_change_is_shown_first_and_made_once(assay, cli):
    assay.hog(
        "let limit := 5\nreturn 1", name="Score", output_type="numeric", output_config={"min": 0, "max": 9}
    )
    cli("export")
    Path("evaluations/score.hog").write_bytes(b"let limit := 5\r\nreturn 1\r\n")
    assert "1 unchanged" in cli("apply").out

    Path("evaluations/score.hog").write_text("let limit := 6\nreturn 1")
    file = Path("evaluations/score.yaml")
    file.write_text(file.read_text().replace("  max: 9.0\n", ""))
    shown = cli("apply", "--dry-run").out
    assert all(line in shown for line in ("-  let limit := 5", "+  let limit := 6", "-  max: 9.0"))
    assert saved(assay)["Score"]["version"] == 1
    assert "--force" in cli("export", code=2).err

    assert [cli("apply", "--json").json["results"][0]["action"] for _ in range(2)] == ["update", "unchanged"]
    assert (saved(assay)["Score"]["version"], saved(assay)["Score"]["output_config"]) == (
        2,
        {"allows_na": False, "min": 0},
    )


def test_nothing_is_deleted_unasked_and_a_rename_keeps_the_id(assay, cli):
    old, _ = assay.hog("return true", name="Old"), assay.hog("return true", name="Other")
    write("New", "previous_name: Old\n")
    assert "Other: no file names it" in cli("apply").err
    assert (saved(assay)["New"]["id"], "Other" in saved(assay)) == (old["id"], True)
    assert "Delete: Other" in cli("apply", "--prune", "--dry-run").out
    assert "Other" in saved(assay)
    cli("apply", "--prune")
    assert list(saved(assay)) == ["New"]
    Path("evaluations/New.yaml").write_text("# nothing\n")
    assert "no evaluation in" in cli("apply", "--prune", code=2).err


def test_export_names_the_file_that_a_rename_left_behind(assay, cli):
    old = assay.hog("return true", name="Old")
    assert cli("export").err == ""
    assay.edit(old, name="New")
    assert cli("export").err.startswith("evaluations/old.yaml is not from this export")


def test_a_name_that_only_looks_the_same_is_the_same_evaluation(assay, cli):
    old = assay.hog("return true", name="Caf\xe9 au lait")
    write("Cafe\u0301\xa0au lait")
    cli("apply")
    assert [each["id"] for each in saved(assay).values()] == [old["id"]]


def test_two_gates_can_swap_in_one_apply(assay, cli):
    for waiting, gate in ("AB", "BA"):
        write(waiting, GATED.format(gate=gate))
        write(gate)
        cli("apply")
        assert saved(assay)[waiting]["conditions"][0]["properties"][0]["key"] == saved(assay)[gate]["id"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HOG.format(name="B") + "enabeld: true", "`enabeld` is not a known field"),
        (HOG.format(name="B").replace("true", "tru"), "line 1, column 8"),
        (HOG.format(name="B").replace("source: return true", "source_file: gone.hog"), "gone.hog is none"),
        (HOG.format(name="B") + GATED.format(gate="Nobody"), "waits for 'Nobody'"),
        (HOG.format(name="B") + GATED.format(gate="B"), "wait for each other"),
        (HOG.format(name="B") + "directory_id: abc", "Files hold no ids"),
        (HOG.format(name="Saved") + "output_type: numeric", "cannot change"),
        (HOG.format(name="A"), "of this name too"),
        ("- just\n- words", "Expected an evaluation"),
    ],
)
def test_one_bad_file_stops_everything(assay, cli, text, message):
    assay.hog("return true", name="Saved")
    write("A")
    Path("evaluations/bad.yml").write_text(text)
    error = cli("apply", code=2).err
    assert message in error
    assert "bad.yml" in error
    assert list(saved(assay)) == ["Saved"]


def test_evaluations_of_one_name_are_not_exported_as_one(assay, cli):
    assay.hog("return true"), assay.hog("return false")
    assert "2 evaluations are called 'A check'" in cli("export", code=2).err


def test_a_judge_that_cannot_run_yet_is_saved_off_and_fails_the_command(assay, cli):
    model = "model_configuration: {provider: openai, model: gpt-4o-mini}"
    Path("judge.yaml").write_text(
        f"name: J\nenabled: yes\nevaluation_type: llm_judge\nevaluation_config: {{prompt: Kind}}\n{model}"
    )
    assert "saved, but switched off" in cli("apply", "judge.yaml", code=1).err
    assert saved(assay)["J"]["enabled"] is False


def test_posthogs_json_applies_in_one_command(assay, cli):
    notes = cli("apply", FROM_POSTHOG).err
    moved = saved(assay)
    assert {name: each["enabled"] for name, each in moved.items()} == {
        "Not empty": True,
        "Not empty (2)": False,
        "On topic": False,
        "Paying users": False,
    }
    assert all(
        word in notes
        for word in ("judge_method", "decision_threshold", "directory", "provider keys", "person", "approv")
    )
    assert moved["On topic"]["conditions"][0]["rollout_percentage"] == 10
    assay.send(generation())
    assert assay.settled(moved["Not empty"])["counts"]["pass"] == 1
    cli("apply", FROM_POSTHOG)
    assert saved(assay) == moved


def test_what_cannot_move_is_named_and_the_rest_moves(assay, cli):
    *_, broken, good = json.loads(FROM_POSTHOG.read_text())["results"]
    broken["evaluation_config"]["source"] = "return person.properties.plan"
    Path("list.json").write_text(json.dumps([broken, good]))
    assert "--prune would delete" in cli("apply", "list.json", "--prune", code=2).err
    assert "Not empty (2) is left out" in cli("apply", "list.json", code=1).err
    assert list(saved(assay)) == ["Not empty"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "value: [no, on, NO, 12:30, 007, 0x1F, 1_000, 2027-01-02, .inf]",
            ["no", "on", "NO", "12:30", "007", "0x1F", "1_000", "2027-01-02", ".inf"],
        ),
        ("value: [1.5, -3, True, null, '1e3']", [1.5, -3, True, None, "1e3"]),
        ("threshold: 1e3", 1000),
        ("threshold: 0.50  # a comment", 0.5),
        ("name: 1.10", "1.10"),
        ("a: {<<: {min: 1, max: 2}, max: 3}", {"min": 1, "max": 3}),
    ],
)
def test_yaml_is_read_as_it_was_typed(text, expected):
    for encoding in ("utf-8", "utf-8-sig", "utf-16"):
        [document] = read_yaml(text.encode(encoding))
        assert list(document.values()) == [expected]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"value: 1e3", "text or a number"),
        (b"value: [1.10]", 'Write "1.10" or 1.1'),
        (b"enabled: true\nname: a\nenabled: false", "line 3: `enabled` is given twice"),
        (b"config:\n\tsource: x", "line 2: Indent with spaces"),
        (b"prompt: Check rule #3 first", "cut off"),
        (b"source: !isValid(output)", "YAML tag"),
        (b"prompt: Rate it: good or bad", "needs quotes"),
        ("name:\xa0a\nenabled: true".encode(), "no-break space"),
        (b"a: &a [*a]", "refers to itself"),
        ("name: café".encode("cp1252"), "UTF-8"),
    ],
)
def test_yaml_that_could_be_misread_is_refused(content, message):
    with pytest.raises(InvalidInput, match=message):
        read_yaml(content)


TEXTS = st.text() | st.text("01.e-+_x:#!&*~ \n\t'\"") | st.sampled_from(["no", "Null", "TRUE", "<<", "="])


@given(
    st.lists(
        TEXTS | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.booleans() | st.none()
    ),
    TEXTS,
)
def test_what_is_written_is_read_back_the_same(values, text):
    fields = {"value": values, "prompt": text, "other": text}
    assert repr(read_yaml(write_yaml(fields).encode())) == repr([fields])
