"""The workflows of PostHog's guide to evaluations, with the guide's own tool names, arguments and SQL."""

from datetime import UTC, datetime, timedelta

import pytest

from tests.support.client import eventually, generation
from tests.support.providers import Provider, add_key, approved

APPLICABLE = (
    "(isNull(properties.$ai_evaluation_applicable) OR properties.$ai_evaluation_applicable != 'false')"
)
NOT_SKIPPED = "(isNull(properties.$ai_evaluation_skipped) OR properties.$ai_evaluation_skipped != 'true')"
CATEGORIES = "JSONExtract(ifNull(properties.$ai_evaluation_categorical_result, '[]'), 'Array(String)')"
FALSE = "properties.$ai_evaluation_result = 'false'"
SCORE = "toFloat(properties.$ai_evaluation_numeric_result)"
RUNS = """
    SELECT properties.$ai_target_event_id AS generation_id, properties.$ai_trace_id AS trace_id,
        properties.$ai_evaluation_reasoning AS reasoning, timestamp
    FROM events WHERE event = '$ai_evaluation' AND properties.$ai_evaluation_id = '{id}' AND {test}
        AND timestamp >= now() - INTERVAL 7 DAY
    ORDER BY timestamp DESC LIMIT 25
"""
GROUNDED = """
    if (reply_text == 'crash') { throw Error('cannot grade') }
    if (reply_text == '') { print('Nothing was said'); return null }
    if (reply_text contains 'moon') { print('It invents a source'); return false }
    return true
"""


def create(agent, source, **fields):
    body = {
        "name": "Check",
        "evaluation_type": "hog",
        "evaluation_config": {"source": source},
        "enabled": True,
    }
    return agent.call("llma-evaluation-create", **body | fields)


def totals(agent, id, fails):
    [row] = agent.sql(f"""
        SELECT countIf(properties.$ai_evaluation_applicable = 'false') AS na_count,
            countIf({APPLICABLE} AND NOT ({fails})) AS pass_count,
            countIf({APPLICABLE} AND ({fails})) AS fail_count
        FROM events WHERE event = '$ai_evaluation' AND properties.$ai_evaluation_id = '{id}'
            AND {NOT_SKIPPED} AND timestamp >= now() - INTERVAL 7 DAY
    """)
    return {name: int(count) for name, count in row.items()}


def runs(agent, id, test):
    return agent.sql(RUNS.format(id=id, test=f"({test}) AND {APPLICABLE} AND {NOT_SKIPPED}"))


@pytest.fixture
def traffic(assay, agent):
    """An evaluation that has passed three, failed two yesterday, found one not applicable and skipped one."""
    saved = create(agent, GROUNDED, name="Hallucination", output_config={"allows_na": True})
    good = [generation("Refunds take 5 days.", ago=timedelta(days=2, minutes=n)) for n in range(3)]
    noon = datetime.now(UTC).replace(hour=12) - timedelta(days=1)
    bad = [generation("The moon says so.", at=noon - timedelta(seconds=n), release="v2") for n in range(2)]
    empty = generation("")
    assay.send(*good, *bad, empty, generation("crash"))
    assay.settled(saved)
    return saved["id"], good, bad, empty


def test_investigating_why_an_evaluation_fails(agent, traffic):
    id, _, bad, _ = traffic
    create(agent, "return true", name="Old hallucination check", enabled=False)

    [found] = agent.call("llma-evaluation-list", search="hallucination", enabled=True)["results"]
    assert (found["id"], found["evaluation_type"], found["evaluation_config"]["source"]) == (
        id,
        "hog",
        GROUNDED,
    )
    assert found["url"].endswith(f"/ai-evals/evaluations/{id}")
    assert totals(agent, id, FALSE) == {"na_count": 1, "pass_count": 3, "fail_count": 2}

    failed = runs(agent, id, FALSE)
    assert [(row["generation_id"], row["reasoning"]) for row in failed] == [
        (event["uuid"], "It invents a source") for event in bad
    ]
    reply = agent.call("query-llm-trace", traceId=failed[0]["trace_id"], dateRange={"date_from": "-30d"})
    [event] = reply["results"][0]["events"]
    assert event["properties"]["$ai_output_choices"][0]["content"] == "The moon says so."

    [parent] = agent.sql(
        f"SELECT properties.$ai_trace_id AS trace FROM events WHERE uuid = '{bad[0]['uuid']}'"
    )
    assert parent["trace"] == failed[0]["trace_id"]
    listed = agent.call("llma-evaluation-results", id=id, outcome="fail")["results"]
    assert [result["target_id"] for result in listed] == [row["generation_id"] for row in failed]


OPTIONS = [{"key": key, "label": key} for key in "abc"]
SEVERAL = {"options": OPTIONS, "selection_mode": "multiple"}


@pytest.mark.parametrize(
    ("output_type", "config", "answers", "predicate", "failing"),
    [
        ("boolean", {}, [True, True, False], FALSE, 1),
        (
            "boolean",
            {"true_is_failure": True},
            [True, True, False],
            "properties.$ai_evaluation_result = 'true'",
            2,
        ),
        ("numeric", {"passing_rule": {"operator": "gte", "threshold": 7}}, [6.5, 7, 9], f"{SCORE} < 7", 1),
        ("numeric", {"passing_rule": {"operator": "lte", "threshold": 7}}, [7, 8, 9], f"{SCORE} > 7", 2),
        (
            "categorical",
            SEVERAL | {"passing_rule": {"categories": ["a", "b"]}},
            [["a", "b"], ["a", "c"], []],
            f"NOT (notEmpty({CATEGORIES}) AND hasAll(['a', 'b'], {CATEGORIES}))",
            2,
        ),
        (
            "categorical",
            SEVERAL | {"passing_rule": {"categories": []}},
            [[], [], ["a"]],
            f"notEmpty({CATEGORIES})",
            1,
        ),
    ],
)
def test_each_fail_predicate_agrees_with_the_one_that_get_gives(
    assay, agent, output_type, config, answers, predicate, failing
):
    saved = create(agent, "return properties.answer", output_type=output_type, output_config=config)
    assay.send(*(generation(answer=answer) for answer in answers))
    assay.settled(saved)
    given = agent.call("llma-evaluation-get", id=saved["id"])["fail_predicate"]
    expected = {"na_count": 0, "pass_count": 3 - failing, "fail_count": failing}
    assert totals(agent, saved["id"], predicate) == totals(agent, saved["id"], given) == expected


def test_scoring_one_generation_now(assay, agent):
    event = generation("The moon says so.", at=datetime(2026, 4, 1, 19, 39, 20, tzinfo=UTC))
    assay.send(event)
    saved = create(agent, GROUNDED, enabled=False)
    arguments = {
        "evaluationId": saved["id"],
        "target_event_id": event["uuid"],
        "timestamp": "2026-04-01T19:39:20Z",
    }
    for extra in ({"event": "$ai_generation"}, {"distinct_id": "user-1"}):
        result = agent.call("llma-evaluation-run", **arguments, **extra)["result"]
        assert (result["outcome"], result["reasoning"]) == ("fail", "It invents a source")
    stored = agent.sql(
        "SELECT properties.$ai_evaluation_result AS result FROM events WHERE event = '$ai_evaluation'"
    )
    assert stored == [{"result": "false"}]


def test_building_a_hog_evaluator(assay, agent):
    assay.send(generation("I am sorry.", ago=timedelta(minutes=1)), generation("Here it is."))
    source = "return event.properties.$ai_output_choices[1].content contains 'sorry';"
    tried = agent.call("llma-evaluation-test-hog", source=source, sample_count=5, allows_na=False)
    assert [row["result"] for row in tried["results"]] == [False, True]
    numeric = {"output_type": "numeric", "output_config": {"min": 0, "max": 20}, "allows_na": True}
    tried = agent.call(
        "llma-evaluation-test-hog", source="return reply_text contains 'sorry' ? null : 3", **numeric
    )
    assert [(row["score"], row["outcome"]) for row in tried["results"]] == [(3, None), (None, "na")]
    assert agent.call("llma-evaluation-list")["count"] == 0

    saved = agent.call(
        "llma-evaluation-create",
        name="Output is valid JSON",
        description="Fails when the assistant message can't be parsed as JSON",
        evaluation_type="hog",
        evaluation_config={
            "source": "let raw := event.properties.$ai_output_choices[1].content;"
            " try { jsonParseStr(raw); return true; } catch { return false; }"
        },
        output_type="boolean",
        enabled=True,
    )
    assay.send(generation('{"a": 1}'), generation("[]"), generation("Sure!"))
    assay.settled(saved)
    assert totals(agent, saved["id"], FALSE) == {"na_count": 0, "pass_count": 2, "fail_count": 1}


def on_topic(call):
    verdict = None if "Thanks" in call.user else "weather" not in call.user
    return {"reasoning": "Strict." if "strictly" in call.system else "Lenient.", "verdict": verdict}


def test_building_a_judge(assay, agent):
    good, bad = (
        generation("In 5 days.", "When is my refund?"),
        generation("Nice weather!", "When is my refund?"),
    )
    assay.send(good, bad)
    judge = agent.call(
        "llma-evaluation-create",
        name="Response stays on-topic",
        description="LLM judge — fails if the assistant changes topic from the user's question",
        evaluation_type="llm_judge",
        evaluation_config={
            "prompt": "Return true if the reply stays on-topic. Return N/A without a question."
        },
        output_type="boolean",
        output_config={"allows_na": True},
        model_configuration={"provider": "openai", "model": "gpt-5-mini"},
        enabled=False,
    )

    def run(event):
        return {
            "evaluationId": judge["id"],
            "target_event_id": event["uuid"],
            "timestamp": event["timestamp"],
        }

    with Provider(on_topic) as provider:
        key = add_key(assay, provider, provider="openai", api_key="sk-loopback")
        assert agent.call("llma-evaluation-config-get")["active_provider_key"]["id"] == key["id"]
        assert {"id": "judge-1", "provider": "openai"} in agent.call("llma-evaluation-judge-models")["models"]
        assert "approv" in agent.error("llma-evaluation-update", id=judge["id"], enabled=True)["detail"]
        assert "approv" in agent.error("llma-evaluation-run", **run(good))["detail"]
        assert provider.calls == []

        with approved(assay):
            outcomes = [
                agent.call("llma-evaluation-run", **run(each))["result"]["outcome"] for each in (good, bad)
            ]
            assert outcomes == ["pass", "fail"]
            agent.call(
                "llma-evaluation-update", id=judge["id"], evaluation_config={"prompt": "Judge strictly."}
            )
            assert agent.call("llma-evaluation-run", **run(bad))["result"]["reasoning"] == "Strict."

            # The judge takes only what a cheap check has passed.
            gate = create(agent, "return length(reply_text) < 50")
            passed = {"type": "evaluation", "key": gate["id"], "operator": "exact", "value": "pass"}
            agent.call(
                "llma-evaluation-update", id=judge["id"], enabled=True, conditions=[{"properties": [passed]}]
            )
            assay.send(generation("Welcome.", "Thanks"), too_long := generation("weather " * 20))
            assert assay.settled(judge)["counts"] == {"pass": 0, "fail": 0, "na": 1, "skipped": 0}
            assert len(provider.calls) == 4
    fates = agent.call("llma-generation-explain", generation_id=too_long["uuid"])["evaluations"]
    assert {fate["name"]: fate["status"] for fate in fates} == {
        "Check": "scored",
        judge["name"]: "filtered_out",
    }


def test_managing_an_evaluation_through_its_life(assay, agent, traffic):
    id = traffic[0]
    flipped = agent.call("llma-evaluation-update", id=id, output_config={"true_is_failure": True})
    assert flipped["output_config"] == {"allows_na": True, "true_is_failure": True}
    assert totals(agent, id, flipped["fail_predicate"]) == {"na_count": 1, "pass_count": 2, "fail_count": 3}
    assert not agent.call("llma-evaluation-update", id=id, output_config={"allows_na": False})[
        "output_config"
    ]["allows_na"]
    assert agent.call("llma-evaluation-update", evaluationId=id, enabled=False)["status"] == "paused"

    assert agent.call("llma-evaluation-delete", id=id)["deleted"]
    assert agent.call("llma-evaluation-list")["results"] == []
    assert "deleted: false" in agent.error("llma-evaluation-get", id=id)["detail"]
    assert totals(agent, id, FALSE)["fail_count"] == 2


def test_finding_the_day_that_failures_began(agent, traffic):
    id, _, bad, _ = traffic
    days = agent.sql(f"""
        SELECT toDate(timestamp) AS day, count() AS fails FROM events
        WHERE event = '$ai_evaluation' AND properties.$ai_evaluation_id = '{id}' AND ({FALSE})
            AND {APPLICABLE} AND {NOT_SKIPPED} AND timestamp >= now() - INTERVAL 30 DAY
        GROUP BY day ORDER BY day
    """)
    assert days == [{"day": bad[0]["timestamp"][:10], "fails": "2"}]


def test_comparing_passes_with_failures_and_reading_what_is_not_applicable(agent, traffic):
    id, good, _, empty = traffic
    assert [row["generation_id"] for row in runs(agent, id, f"NOT ({FALSE})")] == [
        each["uuid"] for each in good
    ]
    [row] = agent.sql(RUNS.format(id=id, test="properties.$ai_evaluation_applicable = 'false'"))
    assert (row["generation_id"], row["reasoning"]) == (empty["uuid"], "Nothing was said")


def test_telling_an_edit_of_the_evaluator_from_a_change_in_the_traffic(agent, traffic):
    id, _, bad, _ = traffic
    their_traces = {"key": "$ai_trace_id", "type": "event", "operator": "exact"}
    their_traces["value"] = [row["trace_id"] for row in runs(agent, id, FALSE)]

    def replay():
        saved = agent.call("llma-evaluation-get", id=id)
        conditions = [{"id": "failures", "rollout_percentage": 100, "properties": [their_traces]}]
        tried = agent.call(
            "llma-evaluation-test-hog", source=saved["evaluation_config"]["source"], conditions=conditions
        )
        return saved["updated_at"], {row["event_uuid"]: row["result"] for row in tried["results"]}

    before, results = replay()
    assert results == {event["uuid"]: False for event in bad}
    agent.call("llma-evaluation-update", id=id, evaluation_config={"source": "return true"})
    after, results = replay()
    assert (after > before, set(results.values())) == (True, {True})
    [change] = agent.call("llma-evaluation-activity", id=id)["results"][0]["changes"]
    assert (change["before"], change["after"]) == ({"source": GROUNDED}, {"source": "return true"})


def test_sentiment_is_read_by_label_and_score(assay, agent):
    saved = agent.call("llma-evaluation-create", name="Mood", evaluation_type="sentiment", enabled=True)
    assay.send(generation(question="This is terrible, I hate it!"))
    assay.settled(saved)
    [row] = agent.sql("""
        SELECT properties.$ai_sentiment_label AS label, properties.$ai_sentiment_score > 0 AS scored,
            properties.$ai_evaluation_result AS result FROM events WHERE event = '$ai_evaluation'
    """)
    assert (row["label"], row["scored"] in ("1", "true"), row["result"]) == ("negative", True, "(null)")


def test_filtering_evaluations_by_author_in_sql(assay, agent):
    create(agent, "return true", name="Mine")
    assay.with_scopes("evaluation:write").hog("return true", name="Theirs")
    assert agent.sql("SELECT name FROM evaluations WHERE created_by = 'admin'") == [{"name": "Mine"}]


def test_scheduling_a_report_and_reading_its_runs(agent, traffic):
    id = traffic[0]
    weekly = {"frequency": "scheduled", "rrule": "FREQ=WEEKLY;BYDAY=MO"}
    report = agent.call("llma-evaluation-report-create", evaluation=id, delivery_targets=[], **weekly)
    assert [each["id"] for each in agent.call("llma-evaluation-report-list", evaluation=id)["results"]] == [
        report["id"]
    ]
    agent.call("llma-evaluation-report-generate", id=report["id"])
    content = eventually(
        lambda: agent.call("llma-evaluation-report-run-list", id=report["id"])["results"][0]["content"]
    )
    assert content["failure_groups"][0]["pattern"] == "It invents a source"
