"""The four queries of PostHog's guide, under each of its six fail predicates, on results scored live."""

from datetime import timedelta

import pytest

from tests.support.client import generation
from tests.support.servers import new_project

CATEGORIES = "JSONExtract(ifNull(properties.$ai_evaluation_categorical_result, '[]'), 'Array(String)')"
SCORE = "toFloat(properties.$ai_evaluation_numeric_result)"
APPLIES = "(isNull(properties.$ai_evaluation_applicable) OR properties.$ai_evaluation_applicable != 'false')"
GRADED = "(isNull(properties.$ai_evaluation_skipped) OR properties.$ai_evaluation_skipped != 'true')"
RUNS = "FROM events WHERE event = '$ai_evaluation' AND properties.$ai_evaluation_id = '{id}'"
DETAILS = """SELECT properties.$ai_target_event_id AS generation_id, properties.$ai_trace_id AS trace_id,
    properties.$ai_evaluation_reasoning AS reasoning, timestamp"""
LAST_WEEK = "timestamp >= now() - INTERVAL 7 DAY"
QUERIES = {
    "counts": f"""SELECT countIf(properties.$ai_evaluation_applicable = 'false') AS na_count,
        countIf({APPLIES} AND NOT ({{fails}})) AS pass_count, countIf({APPLIES} AND ({{fails}})) AS fail_count
        {RUNS} AND {GRADED} AND {LAST_WEEK}""",
    "failures": f"""{DETAILS} {RUNS} AND ({{fails}}) AND {APPLIES} AND {GRADED} AND {LAST_WEEK}
        ORDER BY timestamp DESC LIMIT 25""",
    "daily": f"""SELECT toDate(timestamp) AS day, count() AS fails {RUNS} AND ({{fails}}) AND {APPLIES}
        AND {GRADED} AND timestamp >= now() - INTERVAL 30 DAY GROUP BY day ORDER BY day""",
    "not_applicable": f"""{DETAILS} {RUNS} AND properties.$ai_evaluation_applicable = 'false' AND {LAST_WEEK}
        ORDER BY timestamp DESC LIMIT 25""",
}

# What each evaluator returns for a generation so many days old. Text is no verdict, so day 5 is skipped.
ANSWERS = {
    1: {"boolean": True, "numeric": 0.9, "categorical": ["a", "b"]},
    2: {"boolean": False, "numeric": 0.1, "categorical": ["a", "c"]},
    3: {"boolean": False, "numeric": 0.5, "categorical": []},
    4: {"boolean": None, "numeric": None, "categorical": None},
    5: {"boolean": "?", "numeric": "?", "categorical": "?"},
    10: {"boolean": False, "numeric": 0.2, "categorical": ["c"]},
}
OPTIONS = {"options": [{"key": key, "label": key} for key in "abc"], "selection_mode": "multiple"}
RULES = {
    "properties.$ai_evaluation_result = 'false'": ("boolean", {}, [2, 3, 10]),
    "properties.$ai_evaluation_result = 'true'": ("boolean", {"true_is_failure": True}, [1]),
    f"{SCORE} < 0.5": ("numeric", {"passing_rule": {"operator": "gte", "threshold": 0.5}}, [2, 10]),
    f"{SCORE} > 0.5": ("numeric", {"passing_rule": {"operator": "lte", "threshold": 0.5}}, [1]),
    f"NOT (notEmpty({CATEGORIES}) AND hasAll(['a', 'b'], {CATEGORIES}))": (
        "categorical",
        OPTIONS | {"passing_rule": {"categories": ["a", "b"]}},
        [2, 3, 10],
    ),
    f"notEmpty({CATEGORIES})": ("categorical", OPTIONS | {"passing_rule": {"categories": []}}, [1, 2, 10]),
}


@pytest.fixture(scope="module")
def scored(server):
    client = new_project(server.settings.url)
    evaluations = {
        fails: client.hog(
            f"print(properties.age); return properties.{kind}",
            output_type=kind,
            output_config=config | {"allows_na": True},
        )
        for fails, (kind, config, _) in RULES.items()
    }
    events = {
        age: generation(ago=timedelta(days=age), age=age, **answers) for age, answers in ANSWERS.items()
    }
    client.send(*events.values())
    return client, evaluations, events


@pytest.mark.parametrize("fails", RULES)
def test_the_four_queries_give_the_right_rows_and_agree_with_the_summary(scored, fails):
    client, evaluations, events = scored
    evaluation, failing = evaluations[fails], RULES[fails][2]
    counts = client.settled(evaluation)["counts"]
    rows = {
        name: client.sql(query.format(id=evaluation["id"], fails=fails)) for name, query in QUERIES.items()
    }

    def details(age):
        event = events[age]
        time = event["timestamp"].replace("+00:00", "Z")
        return [event["uuid"], event["properties"]["$ai_trace_id"], str(age), time]

    recent = [age for age in failing if age < 7]
    assert (
        rows["counts"]
        == [[1, 3 - len(recent), len(recent)]]
        == [[counts["na"], counts["pass"], counts["fail"]]]
    )
    assert rows["failures"] == list(map(details, recent))
    assert rows["daily"] == [[events[age]["timestamp"][:10], 1] for age in reversed(failing)]
    assert rows["not_applicable"] == [details(4)]
