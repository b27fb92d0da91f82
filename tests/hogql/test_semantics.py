import json

import pytest

from tests.hogql.known import DAY, EVENTS, NEXT_DAY, TIMES, UUIDS, iso

GENERATIONS = "FROM events WHERE event = '$ai_generation'"
RESULTS = "FROM events WHERE event = '$ai_evaluation'"
UNTYPED = """(SELECT arrayJoin(JSONExtractArrayRaw(
    '[{"n": 10, "m": true}, {"n": "b"}, {}, {"n": 9, "m": true, "k": 11}, {"n": "a"}]'
)) AS j)"""


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("NULL = NULL", 1),
        ("NULL != 1", 1),
        ("NULL < 1", 0),
        ("toInt('x') NOT BETWEEN 1 AND 2", 0),
        ("toInt('x') IN (1, NULL)", 1),
        ("toInt('x') NOT IN (1, 2)", 1),
        ("toInt('x') IN (SELECT 1)", 0),
        ("nullIf('a', 'a') LIKE nullIf('b', 'b')", 1),
        ("1 IN []", 0),
        ("2 IN range(3)", 1),
        ("(1, 'a') IN ((1, 'a'), (2, 'b'))", 1),
        ("(1, 'a') IN ((1, 'a'))", 1),
        ("1 IS DISTINCT FROM NULL", 1),
        ("(1 = 2) IS NOT TRUE", 1),
        ("CAST('12' AS Int) + '3'::float", 15),
        ("EXTRACT(YEAR FROM DATE '2026-03-04')", 2026),
        ("dateDiff(day, DATE '2026-03-01', TIMESTAMP '2026-03-04 10:00:00')", 3),
        ("dateAdd('day', 2, toDate('2026-03-01'))", "2026-03-03"),
        ("date_sub(toDateTime('2026-03-01'), INTERVAL 1 HOUR)", "2026-02-28T23:00:00Z"),
        ("TRIM(BOTH 'x' FROM 'xaxx') || substring('abcd' FROM 2 FOR 2)", "abc"),
        ("position('b' IN 'abc')", 2),
        ("if(1, lower('A'), 0)", "a"),
        ("upper(true)", "TRUE"),
        ("arrayJoin(JSONExtractArrayRaw('[{\"a\": 1}]'))['a']", "1"),
        ("0 / 0", None),
        ("toInt('9007199254740993')", 9007199254740993),
        ("[toInt(1.9), CAST(-7 / 2 AS Int), toInt(0 / 0), toInt('1.9')]", [1, -3, None, None]),
        ("1 - -1", 2),
        ("NOT (1 + 1) > 2", 1),
        ("not(0) * 5", 5),
        ("toTimeZone(toDateTime(0), 'Fixed/UTC+05:00:00')", "1970-01-01T00:00:00Z"),
        ("[1, 2] || [3]", [1, 2, 3]),
        ("map('a', 1)['a']", 1),
        ("(1, 'b').2", "b"),
        ("arrayMap(x -> arrayMap(y -> x * y, [1, 2]), [3])", [[3, 6]]),
        ('arrayMap(m -> m.role, [\'{"role": "user"}\'])', ["user"]),
        ("splitByChar(',', nullIf('a,b', ''))", ["a", "b"]),
        ("EXISTS (SELECT 1 FROM events)", 1),
        ("'\\\\''; DROP TABLE events; --'", "\\'; DROP TABLE events; --"),
        ("unhex('ff')", "\ufffd"),
    ],
)
def test_expression_has_its_value(known, expression, value):
    assert known.sql(f"SELECT {expression}") == [[value]]


@pytest.mark.parametrize(
    ("condition", "count"),
    [
        ("properties.score > 0.5", 1),
        ("properties.score * 2 < 1", 1),
        ("properties.score IN (0.9, 0.2)", 2),
        ("properties.score = 'n/a'", 1),
        ("coalesce(properties.score, 0) = 0", 2),
        ("properties.beta", 1),
        ("NOT properties.beta", 1),
        ("properties.beta = false", 1),
        ("properties.beta != true", 3),
        ("properties.$ai_latency > '1.5'", 2),
        ("properties.$ai_latency != ''", 4),
        ("properties.$ai_is_error = 1", 1),
        ("properties.$ai_is_error IS NULL", 2),
        ("ifNull(properties.$ai_is_error, 'false') = 'false'", 3),
        ("properties.$ai_model != ''", 4),
        ("properties.$ai_session_id != 'x'", 4),
        ("properties.$ai_session_id = ''", 4),
        ("properties.$ai_session_id != ''", 0),
        ("properties.$ai_session_id IN (SELECT '')", 4),
        ("properties.feature = ''", 0),
        ("properties.$ai_input ILIKE '%be kind%'", 1),
        ("properties.$ai_output_choices[1].content = 'Found'", 1),
        ("JSONLength(properties, '$ai_input') = 3", 1),
        ("JSONHas(properties, '$ai_tools')", 0),
        ("properties[concat('fea', 'ture')] = 'chat'", 1),
        ("events.properties.feature = 'chat'", 1),
        (f"uuid = '{UUIDS[0]}'", 1),
        (f"toString(uuid) IN ('{UUIDS[0]}', 'junk')", 1),
        ("uuid = 'junk'", 0),
        ("uuid LIKE '%1'", 1),
        ("uuid IN (SELECT properties.$ai_target_id FROM events WHERE properties.$ai_evaluation_result)", 1),
        ("properties.$ai_trace_id IN (SELECT trace_id FROM ai_events WHERE is_error)", 1),
        (f"toDate(timestamp) = '{DAY}'", 2),
        ("toDate(timestamp) BETWEEN '1900-01-01' AND '2200-01-01'", 4),
        (f"timestamp BETWEEN '{DAY}T10:00:00Z' AND '{NEXT_DAY} 11:00:00+02:00'", 2),
    ],
)
def test_condition_matches_so_many_generations(known, condition, count):
    assert known.sql(f"SELECT count() {GENERATIONS} AND ({condition})") == [[count]]


@pytest.mark.parametrize(
    ("query", "rows"),
    [
        ("SELECT sum(latency) AS latency, max(latency) FROM ai_events WHERE latency < 3", [[3.25, 2]]),
        ("SELECT uuid AS a, 1 AS uuid FROM ai_events ORDER BY timestamp LIMIT 1", [[UUIDS[0], 1]]),
        (f"SELECT max(length(toString(properties.$ai_evaluation_categorical_result))) {RESULTS}", [[19]]),
        ("SELECT avg(is_error), countIf(NOT is_error), countIf(is_error = 0) FROM ai_events", [[0.2, 4, 4]]),
        ("SELECT count() FROM (SELECT session_id AS s FROM ai_events) WHERE s != ''", [[0]]),
        (f"SELECT j.n FROM {UNTYPED} ORDER BY j.n", [["9"], ["10"], ["a"], ["b"], [None]]),
        (
            f"SELECT minOrNull(j.n), maxOrNullIf(j.n, j.m), argMaxOrNull(1, j.none) FROM {UNTYPED}",
            [["9", "10", None]],
        ),
        (f"SELECT min(j.n), max(j.n), maxIf(j.n, j.m), min(j.none) FROM {UNTYPED}", [["9", "b", "10", None]]),
        (f"SELECT argMin(j.m, j.n), min(toString(j.n)) FROM {UNTYPED}", [["true", "10"]]),
        (f"SELECT j.n FROM {UNTYPED} WHERE j.n > '9' AND j.n <= 'a' ORDER BY 1", [["10"], ["a"]]),
        (f"SELECT greatest(j.n, j.k), j.n < j.k FROM {UNTYPED} WHERE j.k = 11", [["11", 1]]),
        (f"SELECT round(avg(properties.score), 2) {GENERATIONS}", [[0.55]]),
        (f"SELECT 7 AS k, count() {GENERATIONS} GROUP BY k ORDER BY k", [[7, 4]]),
        (f"SELECT count() FILTER (WHERE properties.beta), sum(DISTINCT 2) {GENERATIONS}", [[1, 2]]),
        (
            "SELECT model, model = 'gpt-4o', count() FROM ai_events GROUP BY model"
            " HAVING model != 'claude-3' ORDER BY 1",
            [["gpt-4o", 1, 2], [None, 0, 1]],
        ),
        (
            "SELECT properties.$ai_is_error AS e, e = true, count() FROM ai_events GROUP BY ROLLUP(e)"
            " ORDER BY 3, 1",
            [[False, 0, 1], [True, 1, 1], [None, 0, 3], [None, 0, 5]],
        ),
        (
            f"SELECT properties.$ai_provider AS p, count() {GENERATIONS} GROUP BY ALL ORDER BY p",
            [["anthropic", 2], ["openai", 2]],
        ),
        (
            "SELECT m, m = 'gpt-4o' FROM (SELECT model AS m FROM ai_events GROUP BY m) GROUP BY m"
            " ORDER BY m LIMIT 2",
            [["claude-3", 0], ["gpt-4o", 1]],
        ),
        (
            f"SELECT properties.$ai_evaluation_categorical_result AS c, JSONExtract(c, 'Array(String)')"
            f" {RESULTS} GROUP BY c ORDER BY length(c) LIMIT 1",
            [['["resolved"]', ["resolved"]]],
        ),
        (
            f"WITH e AS (SELECT * {RESULTS}) SELECT countIf(properties.$ai_evaluation_result = false) FROM e",
            [[1]],
        ),
        (f"SELECT p.$ai_latency + 1 FROM (SELECT argMax(properties, timestamp) AS p {GENERATIONS})", [[3]]),
        (
            f"SELECT sum(properties.$ai_total_cost_usd) FROM (SELECT * {GENERATIONS} UNION ALL"
            f" SELECT * {RESULTS})",
            [[1.885]],
        ),
        (
            "WITH bad AS (SELECT trace_id FROM ai_events WHERE is_error) SELECT count()"
            " FROM ai_events WHERE trace_id NOT IN bad",
            [[4]],
        ),
        ("WITH events AS (SELECT * FROM events WHERE event = '$ai_span') SELECT count() FROM events", [[1]]),
        (
            "SELECT trace_id, count() FROM ai_events a JOIN ai_events b USING (trace_id) GROUP BY 1"
            " ORDER BY 1 LIMIT 1",
            [["t1", 9]],
        ),
        ("SELECT count() FROM ai_events a JOIN ai_events b ON a.session_id = b.session_id", [[0]]),
        ("SELECT count() FROM ai_events a FULL JOIN ai_events b ON a.uuid = b.uuid", [[5]]),
        ("SELECT count() FROM ai_events a, numbers(2)", [[10]]),
        (
            "SELECT g.trace_id FROM ai_events g LEFT JOIN events v ON v.event = '$ai_evaluation'"
            " AND g.uuid = v.properties.$ai_target_event_id WHERE v.properties.$ai_evaluation_id IS NULL",
            [["t1"]],
        ),
        (
            "SELECT count() FROM ai_events g LEFT ANTI JOIN superseded_results s"
            " ON g.timestamp = s.timestamp",
            [[5]],
        ),
        ("SELECT n FROM (SELECT [] AS a) LEFT ARRAY JOIN [1, 2] AS n", [[1], [2]]),
        ("SELECT count() FROM events WHERE event IN ('$ai_span', '$ai_evaluation')", [[10]]),
        ("SELECT count() FROM events WHERE event = '$ai_span' OR distinct_id = 'user3'", [[4]]),
        ("SELECT count() FROM events WHERE NOT event = '$ai_evaluation'", [[5]]),
        ("SELECT count() FROM events WHERE event = '$ai_span' AND event = '$ai_evaluation'", [[0]]),
        ("SELECT count(), any(model) FROM ai_events WHERE event = '$ai_evaluation'", [[9, "judge"]]),
        (
            "SELECT input_state, properties.$ai_input_state FROM ai_events WHERE span_name = 'lookup'",
            [['"plain text"', "plain text"]],
        ),
        ("SELECT number FROM numbers(300) EXCEPT SELECT number FROM numbers(299)", [[299]]),
        ("SELECT count() FROM (SELECT * FROM events ORDER BY event LIMIT 9) WHERE event = '$ai_span'", [[0]]),
        ("SELECT countIf(has(properties.$ai_evaluation_categorical_result, 'spam')) FROM events", [[1]]),
        (
            "SELECT event FROM events WHERE distinct_id = 'user1'"
            " ORDER BY timestamp DESC, event LIMIT 2 OFFSET 1",
            [["$ai_evaluation"], ["$ai_generation"]],
        ),
        ("SELECT arrayJoin(if(event = '$ai_span', [1], [])) FROM events ORDER BY timestamp LIMIT 1", [[1]]),
        ("SELECT 1 UNION SELECT 1", [[1]]),
        ("WITH 2 AS two SELECT two UNION ALL SELECT two + 1", [[2], [3]]),
        ("SELECT number * 2 AS n FROM numbers(2) ORDER BY n WITH FILL", [[0], [1], [2]]),
        (
            "SELECT number, lead(number) OVER w FROM numbers(2) WINDOW w AS (ORDER BY number)",
            [[0, 1], [1, None]],
        ),
        (
            "SELECT trace_id FROM ai_events QUALIFY row_number() OVER (PARTITION BY trace_id"
            " ORDER BY timestamp) = 3",
            [["t1"]],
        ),
        ("SELECT round(sum(count()) OVER (), 1) FROM ai_events GROUP BY event", [[5], [5]]),
        ("SELECT string_agg(toString(number), '+') FROM numbers(3)", [["0+1+2"]]),
        ("SELECT number FROM numbers(5) LIMIT 1, 2", [[1], [2]]),
    ],
)
def test_query_gives_these_rows(known, query, rows):
    assert known.sql(query) == rows


def test_properties_of_a_captured_event_are_the_whole_object(known):
    [[text]] = known.sql(f"SELECT properties FROM events WHERE uuid = '{UUIDS[0]}'")
    assert EVENTS[0]["properties"].items() <= json.loads(text).items()


def test_properties_of_a_result_are_the_whole_object(known):
    rows = known.sql(
        f"SELECT properties {RESULTS} AND properties.$ai_evaluation_name IN ('quality', 'polite')"
        f" ORDER BY properties.$ai_evaluation_name, timestamp"
    )
    _, _, skipped, not_applicable, numeric, _ = (json.loads(text) for [text] in rows)
    assert numeric == {
        "$ai_evaluation_id": "id-quality",
        "$ai_evaluation_name": "quality",
        "$ai_evaluation_type": "online",
        "$ai_evaluation_runtime": "hog",
        "$ai_evaluation_result_type": "numeric",
        "$ai_evaluation_numeric_result": 0.5,
        "$ai_evaluation_reasoning": "",
        "$ai_evaluation_start_time": iso(TIMES[0]).replace("Z", ".000000Z"),
        "$ai_evaluation_trigger": "live",
        "$ai_evaluation_version": 1,
        "$ai_evaluation_sampling_rate": 100,
        "$ai_evaluation_counted": True,
        "$ai_target_type": "generation_uuid",
        "$ai_target_id": UUIDS[0],
        "$ai_target_event_id": UUIDS[0],
        "$ai_target_event_type": "$ai_generation",
        "$ai_trace_id": "t1",
        "$ai_total_cost_usd": 0.01,
        "$ai_model": "judge",
    }
    assert skipped["$ai_evaluation_skipped"] is True
    assert not {"$ai_evaluation_result", "$ai_evaluation_applicable"} & skipped.keys()
    assert not_applicable["$ai_evaluation_applicable"] is False


@pytest.mark.parametrize(
    ("query", "count", "has_more"),
    [
        ("SELECT number FROM numbers(100)", 100, False),
        ("SELECT number FROM numbers(101)", 100, True),
        ("SELECT number FROM numbers(500) LIMIT 200", 200, False),
        ("SELECT number FROM numbers(60000) LIMIT 900000", 50_000, True),
        ("SELECT number FROM numbers(150) UNION ALL SELECT number FROM numbers(3)", 103, True),
    ],
)
def test_limits_apply_to_each_top_level_select_and_say_so(ask, query, count, has_more):
    reply = ask(query)
    assert (len(reply["results"]), reply["hasMore"]) == (count, has_more)


def test_values_are_constants_and_never_code(known):
    text = "x' OR 1=1 --\0\\"
    assert known.sql(
        "SELECT {text}, 2 IN {list}, {nothing} LIMIT {n}", text=text, list=[1, 2], nothing=None, n=1
    ) == [[text, 1, None]]


def test_filters_fill_their_placeholders(ask):
    query = "SELECT count(), 1 AS timestamp FROM ai_events WHERE {filters}"
    assert ask(query)["results"] == [[5, 1]]
    filters = {"dateRange": {"date_to": str(DAY)}, "properties": [{"key": "$ai_model", "value": ["gpt-4o"]}]}
    assert ask(query, filters=filters)["results"] == [[2, 1]]
    query = (
        "SELECT count() FROM ai_events WHERE timestamp >= {filters.dateRange.from}"
        " AND timestamp < {filters.dateRange.to}"
    )
    assert ask(query, filters={"dateRange": {"date_from": str(NEXT_DAY)}})["results"] == [[2]]
    assert "{filters}" in ask("SELECT 1", 400, filters=filters)["detail"]


@pytest.mark.parametrize(
    "tables", ["events g LEFT JOIN moods r", "moods r RIGHT JOIN events g", "events g FULL JOIN moods r"]
)
def test_a_row_that_an_outer_join_did_not_find_is_null_and_is_not_counted(in_tokyo, tables):
    moods = f"WITH moods AS (SELECT * {RESULTS} AND properties.$ai_evaluation_name = 'mood')"
    rows = f"FROM {tables} ON r.properties.$ai_target_event_id = g.uuid WHERE g.event = '$ai_generation'"
    found = "count(r.uuid), count(DISTINCT r.distinct_id), countIf(r.timestamp IS NOT NULL)"
    found += ", countIf(r.event != '')"
    assert in_tokyo.sql(f"{moods} SELECT count(), {found} {rows}") == [[4, 1, 1, 1, 1]]
    assert in_tokyo.sql(f"{moods} SELECT count() FROM (SELECT r.uuid AS id {rows}) WHERE id IS NULL") == [[3]]
    by_name = f"{moods} SELECT coalesce(r.event, 'none'), count() {rows} GROUP BY r.event ORDER BY 2"
    assert in_tokyo.sql(by_name) == [["$ai_evaluation", 1], ["none", 3]]


def test_a_written_time_becomes_unix_time_in_the_project_s_zone(in_tokyo):
    query = "SELECT toUnixTimestamp('1970-01-02 09:00:00'), toUnixTimestamp('1970-01-02 00:00:00', 'UTC')"
    assert in_tokyo.sql(query) == [[86400, 86400]]


def test_a_categorical_result_is_an_array_wherever_one_is_expected(known, ask):
    topics, rows = "properties.$ai_evaluation_categorical_result", "properties.$ai_evaluation_name = 'topic'"
    query = f"SELECT length({topics}), 'spam' IN {topics}, empty({topics}) {RESULTS} AND {rows} ORDER BY 1"
    assert known.sql(query) == [[1, 0, 0], [2, 1, 0]]
    query = f"SELECT topic, count() FROM events ARRAY JOIN {topics} AS topic GROUP BY topic ORDER BY topic"
    assert known.sql(query) == [["resolved", 2], ["spam", 1]]
    assert "Array(String)" in ask("SELECT m FROM ai_events ARRAY JOIN input AS m", 400)["detail"]


def test_an_event_name_in_double_quotes_is_told_its_quotes(ask):
    assert "single quotes" in ask('SELECT 1 FROM events WHERE event = "$ai_generation"', 400)["detail"]


def test_a_time_in_quotes_is_read_in_the_project_s_zone_by_date_functions(in_tokyo):
    start = "'2027-01-01 00:00:00'"
    query = f"SELECT addDays({start}, 1), {start} + INTERVAL 1 HOUR, addDays('2027-01-01', 1)"
    query += f", dateDiff('hour', {start}, '2027-01-01T00:00:00Z')"
    assert in_tokyo.sql(query) == [
        ["2027-01-02T00:00:00+09:00", "2027-01-01T01:00:00+09:00", "2027-01-02", 9]
    ]


@pytest.mark.parametrize("day", ["toDate(timestamp)", "toStartOfDay(timestamp)"])
def test_gaps_are_filled_from_a_date_in_quotes(in_tokyo, day):
    fill = f"WITH FILL FROM '{DAY}' TO '{NEXT_DAY}'"
    query = f"SELECT {day} AS day, count() FROM events WHERE event = 'none' GROUP BY day ORDER BY day"
    [[filled, count]] = in_tokyo.sql(f"{query} {fill} STEP INTERVAL 1 DAY")
    assert (filled[:10], count) == (str(DAY), 0)


def test_an_untyped_boolean_counts_as_one_or_zero(known):
    columns = "avg(properties.beta), sum(coalesce(properties.beta, 0)), countIf(properties.beta = 1)"
    assert known.sql(f"SELECT {columns} {GENERATIONS}") == [[0.5, 1, 1]]


def test_an_untyped_boolean_is_a_condition_for_an_aggregate_of_numbers(known):
    columns = "sumIf(2, properties.beta), sumIfOrNull(3, properties.beta)"
    columns += ", avg(properties.score) FILTER (WHERE properties.beta)"
    assert known.sql(f"SELECT {columns} {GENERATIONS}") == [[2, 3, 0.2]]


def test_the_latest_time_of_no_matching_rows_is_null(known):
    tables = "ai_events g LEFT JOIN superseded_results s ON s.properties.$ai_trace_id = g.trace_id"
    assert known.sql(f"SELECT min(s.timestamp), max(s.timestamp) FROM {tables}") == [[None, None]]


def test_in_looks_inside_a_property_that_holds_a_list(assay):
    assay.send({"event": "tagged", "properties": {"tags": ["a", 5], "plan": "a"}})
    tests = "'a' IN properties.tags, 5 IN properties.tags, 'b' IN properties.tags, 'a' IN (properties.plan)"
    assert assay.sql(f"SELECT {tests}, 'a' NOT IN properties.none FROM events") == [[1, 1, 0, 1, 1]]
