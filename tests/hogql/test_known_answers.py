"""Each query of queries.jsonl, with its answer on the data of known.py."""

import json
from datetime import timedelta
from pathlib import Path
from unittest.mock import ANY

import pytest

from tests.hogql.known import DAY, NEXT_DAY, TIMES, UUIDS, iso

LINES = Path(__file__).with_name("queries.jsonl").read_text().splitlines()
QUERIES = {case["name"]: case["query"] for case in map(json.loads, LINES)}
FIRST, SECOND = str(DAY), str(NEXT_DAY)


def bucket(moment, count):
    sunday = moment.date() - timedelta(days=moment.isoweekday() % 7)
    return [
        str(sunday),
        iso(moment.replace(hour=0)),
        iso(moment.replace(hour=moment.hour // 6 * 6)),
        iso(moment),
        count,
    ]


ANSWERS = {
    "verdicts_per_evaluation": [
        *(["mood", None, 1], ["polite", False, 1], ["polite", True, 1], ["polite", None, 2]),
        *(["quality", None, 2], ["topic", None, 2]),
    ],
    "not_equal_keeps_missing": [[8]],
    "negated_equality_keeps_missing": [[8]],
    "equals_null_is_a_null_test": [[7, 7, 7]],
    "two_missing_properties_are_equal": [[14, 0, 14]],
    "ordering_against_missing_is_false": [[0, 0, 4]],
    "in_and_not_in_cover_every_row": [[2, 2, 4]],
    "like_family_with_missing": [[0, 1, 3]],
    "regex_operators": [[2, 2, 4]],
    "between_on_scores": [[1]],
    "comparisons_written_as_calls": [[4]],
    "boolean_property_against_text": [[1, 1]],
    "typed_boolean_against_literal": [[1, 1]],
    "typed_number_without_a_cast": [[25, 3]],
    "casts_give_null_on_bad_text": [[None, None, 42, None, None, None]],
    "nested_object_path": [[None, 2], ["eu", 1], ["us", 1]],
    "bracket_and_quoted_keys": [["v1", "v1", "v1", "eu"], [None, None, None, "us"], [None] * 4],
    "json_array_indexes": [
        *(["system", "Hello", 'Say "hi"\n'], ["user", "Find", "Found"]),
        *(["user", "Export", ""], ["user", "é", "C"]),
    ],
    "nullish_operators": [["eu", 1], ["unknown", 2], ["us", 1]],
    "json_functions_on_the_whole_object": [
        [1, "gpt-4o", ANY, ANY],
        [1, "gpt-4o", "Double", ANY],
        [1, "claude-3", ANY, ANY],
    ],
    "category_frequencies": [["resolved", 2], ["spam", 1]],
    "category_passing_rule": [[1, 2]],
    "array_join_clause": [["assistant", 1], ["system", 1], ["user", 5]],
    "lambdas": [[uuid, turns, [3, 8]] for uuid, turns in zip(UUIDS, (1, 1, 1, 2), strict=False)],
    "score_distribution": [[0.2, 1], [0.4, 1]],
    "latency_quantiles": [["claude-3", 2.95, 2.5], ["gpt-4o", 0.96, 0.625]],
    "spend_and_tokens_per_provider": [["anthropic", 1.125, 40, 10], ["openai", 0.75, 30, 10]],
    "distinct_counts": [[4, 3, 3, 2, 1]],
    "latest_verdict_per_generation": [
        *([UUIDS[0], True, "kind"], [UUIDS[1], False, "curt"]),
        *([UUIDS[2], None, "broke"], [UUIDS[3], None, "no question"]),
    ],
    "sentiment_mix": [["negative", 1, 0.75]],
    "daily_pass_share": [[FIRST, 0.5], [SECOND, None]],
    "time_buckets": [
        bucket(TIMES[index], count) for index, count in ((0, 4), (1, 2), (4, 1), (2, 4), (3, 3))
    ],
    "project_time_zone": [["UTC", "UTC", 1772355600, 1772355600, "18"]],
    "trace_durations": [
        ["t1", 7200, ["$ai_evaluation", "$ai_generation", "$ai_span"]],
        ["t2", 0, ["$ai_evaluation", "$ai_generation"]],
        ["t3", 0, ["$ai_evaluation", "$ai_generation"]],
    ],
    "case_and_ternary": [
        *(["graded", 0, "few"], ["graded", 1, "few"], ["graded", 2, "few"]),
        *(["n/a", 1, "few"], ["skipped", 1, "few"]),
    ],
    "concat_treats_null_as_empty": [["openai/7", "gpt-4o", "$ai_generation by user1"]] * 2,
    "string_functions": [[family, "USER", "user#", "it's"] for family in ("gpt", "gpt", "claude")],
    "keyword_and_function_case": [[14, 70, "search"]],
    "unaliased_column_names": [
        ["$ai_generation", "claude-3", None, 2, 3],
        ["$ai_generation", "gpt-4o", "eu", 1, 2],
        ["$ai_generation", "gpt-4o", "us", 1, 2],
    ],
    "alias_used_in_where_and_select": [[3, 3000], [2, 2000], [1, 1000]],
    "star_and_default_limit": [
        [ANY, ANY, ANY, iso(TIMES[index]), ANY, ANY] for index in (3, 3, 3, 2, 2, 2, 2, 4, 1, 1, 0, 0, 0, 0)
    ],
    "limit_above_the_cap": [[ANY]] * 6 + [[UUIDS[4]]] + [[ANY]] * 7,
    "limit_by_and_offset": [
        [name, iso(TIMES[index])]
        for name, index in (("polite", 3), ("polite", 2), ("quality", 2), ("quality", 0), ("topic", 2))
    ],
    "generations_nobody_scored": [[0]],
    "failures_joined_to_their_model": [["gpt-4o", 1]],
    "cte_and_left_join": [["t3", 1, 0], ["t1", 0.75, 1], ["t2", 0.125, 0]],
    "named_constant_and_scalar_subquery": [[0.25]],
    "property_read_through_a_subquery": [["chat"], ["export"], ["search"], [None]],
    "union_all": [["generations", 4], ["evaluations", 9]],
    "window_functions": [[FIRST, 4, 4, None, 2], [SECOND, 5, 9, 4, 1]],
    "tuples_and_comments": [["user1", "gpt-4o"], ["user2", "claude-3"], ["user3", "claude-3"]],
    "value_placeholders": [[4]],
}


@pytest.mark.parametrize("name", QUERIES)
def test_query_gives_its_answer(known, name):
    assert known.sql(QUERIES[name], name="polite", days=7) == ANSWERS[name]


def test_columns_are_named_by_alias_field_path_or_call(ask):
    reply = ask(QUERIES["unaliased_column_names"])
    assert reply["columns"] == ["event", "$ai_model", "app__tenant__region", "count()", "plus(count(), 1)"]
    assert reply["types"][3] == ["count()", "UInt64"]
    assert ask(QUERIES["cte_and_left_join"])["columns"] == ["trace_id", "usd", "failed"]


def test_times_follow_the_projects_zone(in_tokyo):
    assert in_tokyo.sql(QUERIES["project_time_zone"]) == [
        ["Asia/Tokyo", "Asia/Tokyo", 1772323200, 1772355600, "18"]
    ]
    query = f"SELECT timestamp, [timestamp] FROM ai_events WHERE timestamp = '{DAY} 18:00:00'"
    assert in_tokyo.sql(query) == [[f"{DAY}T18:00:00+09:00", [f"{DAY}T18:00:00+09:00"]]]
    assert in_tokyo.sql("SELECT toHour(today() + INTERVAL 1 HOUR), toHour(toStartOfDay(today()))") == [[1, 0]]
    query = f"SELECT count() FROM ai_events WHERE timestamp >= toDate('{NEXT_DAY}') + INTERVAL 20 HOUR"
    assert in_tokyo.sql(query) == [[1]]
