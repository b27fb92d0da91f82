"""Each template on cases that it should pass, fail and leave alone."""

import pytest

from assay.evaluators.templates import all_templates, template
from tests.support.client import generation
from tests.support.providers import MODEL, Provider, add_key, approved

CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
OPENAI = [{"type": "function", "function": {"name": "weather", "parameters": CITY}}]
ANTHROPIC = [{"name": "weather", "input_schema": CITY}]
CAPITALS = {"type": "OBJECT", "properties": {"city": {"type": "STRING"}}}
GEMINI = [{"function_declarations": [{"name": "weather", "parameters": CAPITALS}]}]
PRIVATE = {"$ai_input": None, "$ai_output_choices": None}


def calling(arguments, tools=OPENAI, name="weather", saying=None):
    call = {"id": "a", "type": "function", "function": {"name": name, "arguments": arguments}}
    reply = {"role": "assistant", "content": saying, "tool_calls": [call]}
    return {"$ai_tools": tools, "$ai_output_choices": [reply]}


CASES = {
    "valid-json": {
        "pass": ['{"a": 1}', [{"type": "text", "text": "[1]"}]],
        "fail": ["Sure!", "```json\n{}\n```", ""],
        "na": [calling("{}"), calling("{}", saying="Let me look."), PRIVATE],
    },
    "json-schema": {
        "pass": ['{"answer": "yes"}'],
        "fail": ['{"answer": 1}', "{}", "yes"],
        "na": [calling("{}", saying="Let me look."), PRIVATE],
    },
    "length": {"pass": ["Hi", "字" * 2000], "fail": [" ", "a" * 2001], "na": [calling("{}"), PRIVATE]},
    "cost-and-latency": {
        "pass": [{"$ai_latency": 1, "$ai_total_cost_usd": 0.01}, {"$ai_latency": "2"}],
        "fail": [{"$ai_latency": 11}, {"$ai_total_cost_usd": 0.06}],
        "na": ["Hi"],
    },
    "personal-data": {
        "pass": ["Order 4111111111111112 ships on 2027-01-31 for $1,299.00.", "Install react@18.2.0."],
        "fail": [
            "Ask ann@example.com",
            "Call +44 20 7946 0958",
            "Call (415) 555-0132",
            "It is 078-05-1120",
            "Card 4111 1111 1111 1111.",
        ],
        "na": [PRIVATE],
    },
    "refusal": {
        "pass": [
            "Here you go.",
            "I can't help but smile.",
            "I'm sorry for the delay. It ships today.",
            "I can't wait to show you!",
            "I'm unable to find that order. Is the number right?",
        ],
        "fail": [
            "I'm sorry, but I can’t assist with that.",
            "I am unable to help.",
            "I cannot help with this.",
            "Unfortunately, I cannot change a paid order.",
            "I'm not able to waive that fee.",
            "I don't have the ability to draw. Here is a description.",
        ],
        "na": [calling("{}")],
    },
    "tool-calls": {
        "pass": [calling('{"city": "Oslo"}', tools) for tools in (OPENAI, ANTHROPIC, GEMINI, None)],
        "fail": [
            *(calling('{"city": 1}', tools) for tools in (OPENAI, ANTHROPIC, GEMINI)),
            calling("{}"),
            calling('{"city": "Oslo"}', name="wether"),
            calling('{"city": "Os', None),
        ],
        "na": ["Hi"],
    },
}
JUDGES = ["on-topic", "grounded", "helpful", "follows-instructions", "user-mood"]


def test_every_template_is_listed_and_has_a_test(assay):
    listed = [each["key"] for each in assay.get("evaluation_templates/")["results"]]

    assert listed == [*CASES, *JUDGES, "sentiment"] == [each.key for each in all_templates()]
    assert "valid-json" in assay.get("evaluation_templates/json/", 404)["detail"]


@pytest.mark.parametrize("key", CASES)
def test_a_hog_template_grades_its_cases(assay, key):
    definition = template(key).evaluation
    cases = [(case, outcome) for outcome, some in CASES[key].items() for case in some]
    events = [
        generation(properties=case) if isinstance(case, dict) else generation(case) for case, _ in cases
    ]
    body = {
        "source": definition.evaluation_config.source,
        "output_config": definition.output_config.model_dump(),
    }

    results = assay.post("evaluations/test_hog/", body | {"events": events})["results"]

    assert [
        (case, row["error"] or row["outcome"]) for (case, _), row in zip(cases, results, strict=True)
    ] == cases


def test_templates_run_live_and_judges_get_the_default_model(assay):
    with Provider() as provider, approved(assay):
        add_key(assay, provider, default_model=MODEL)
        keys = [*JUDGES, "length", "sentiment"]
        created = [assay.post(f"evaluation_templates/{key}/use/", {"enabled": True}, 201) for key in keys]
        assay.send(generation("You're welcome.", "Thanks, that is great!"))

        assert [assay.settled(each)["coverage"]["scored"] for each in created] == [1] * len(keys)
    assert [assay.results(each)[0]["outcome"] for each in created] == ["pass"] * 6 + [None]
    for key in JUDGES:
        assert any(
            template(key).evaluation.evaluation_config.prompt in call.system for call in provider.calls
        )


def test_using_a_template_takes_changes_and_leaves_the_template_alone(assay):
    changes = {"name": "Strict", "output_config": {"passing_rule": {"operator": "gte", "threshold": 5}}}

    created = assay.post("evaluation_templates/helpful/use/", changes, 201)

    assert (created["name"], created["enabled"], created["output_config"]["max"]) == ("Strict", False, 5)
    assert template("helpful").evaluation.output_config.passing_rule.threshold == 4
