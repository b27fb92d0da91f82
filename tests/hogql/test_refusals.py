import pytest


@pytest.mark.parametrize(
    ("query", "detail"),
    [
        (
            "SELECT\n  cuont() FROM events",
            "line 2, column 3: There is no function `cuont`. Did you mean `count`?",
        ),
        ("SELECT timestmp FROM events", "Did you mean `timestamp`?"),
        ("SELECT model FROM events", "Did you mean `properties.$ai_model`?"),
        ("SELECT person.properties.email FROM events", "no person store"),
        ("SELECT 1 FROM event", "Did you mean `events`?"),
        ("SELECT uuid FROM events a, events b", "Write `a.uuid` or `b.uuid`"),
        ("SELECT lower(1, 2)", "takes 1 argument, not 2"),
        ("SELECT 1 AS a, 2 AS a", "defined twice"),
        ("SELECT 1 AS team_id", "cannot be an alias"),
        ("SELECT sum(count()) FROM events", "cannot stand in another aggregate"),
        ("SELECT count() AS n FROM events WHERE n > 1", "HAVING"),
        ("SELECT row_number() FROM events", "OVER"),
        ("SELECT lower(DISTINCT event) FROM events", "no aggregate"),
        ("SELECT input[0] FROM ai_events", "Indexes start at 1"),
        ("SELECT 1 FROM events WHERE timestamp > 'last week'", "is not a time"),
        ("SELECT {day}", "has no value"),
        ("SELECT 1 ORDER BY 2", "no column 2"),
        ("SELECT 1 LIMIT -1", "whole number"),
        ("SELECT 1 UNION ALL SELECT 1, 2", "1 and 2 columns"),
        ("WITH unused AS (SELECT nope) SELECT 1", "no column `nope`"),
        ("SELECT 1 FROM events SAMPLE 0.1", "filter on a hash"),
        ("SELECT event, count() FROM events", "Column 'event' is not under aggregate function"),
        ("SELECT sum(properties.$ai_model) FROM events", "Convert a value"),
        ("SELECT match(event, '(') FROM events", "cannot compile re2"),
        ("SELECT (SELECT number FROM numbers(2))", "more than one row"),
        ("SELECT 1 FROM events e WHERE EXISTS (SELECT 1 FROM events WHERE uuid = e.uuid)", "query around it"),
        ("SELECT (SELECT max(number + latency) FROM numbers(3)) FROM ai_events", "query around it"),
        ("SELECT 1 FROM ai_events WHERE model IN (SELECT model FROM events)", "`properties.$ai_model`"),
        ("WITH RECURSIVE t AS (SELECT 1) SELECT * FROM t", "cannot be recursive. For a series"),
        ("WITH t AS (SELECT 1 UNION ALL SELECT * FROM t) SELECT * FROM t", "cannot be recursive"),
        ("SELECT 1_000", "`1_000` is neither a number nor a name"),
        ("SELECT properties.2fa FROM events", "`2fa` is neither a number nor a name"),
        ("SELECT arrayMap(m -> m.role, properties.$ai_input) FROM events", "Array(String)"),
        ("SELECT has(properties.tags, 'a') FROM events", "Array(String)"),
        ("SELECT not(event) FROM events", "do not match its signature. Convert"),
    ],
)
def test_a_mistake_is_explained_without_our_sql(ask, query, detail):
    error = ask(query, 400)
    assert detail in error["detail"]
    assert not any(ours in error["detail"] for ours in ("_c0", "_c1", "project =", "DB::"))


@pytest.mark.parametrize(
    ("query", "detail"),
    [
        ("SELECT file('x')", "no function"),
        ("SELECT sleep(1)", "no function"),
        ("SELECT getSetting('readonly')", "no function"),
        ("SELECT hostName()", "no function"),
        ("SELECT * FROM file('x')", "only table function"),
        ("SELECT * FROM merge('.*')", "only table function"),
        ("SELECT * FROM system.tables", "no table"),
        ("SELECT * FROM results", "no table"),
        ("SELECT * FROM default.events", "no table"),
        ("SELECT 1 IN results", "no column"),
        ("SELECT project FROM events", "no column"),
        ("SELECT _part FROM events", "no column"),
        ("SELECT 1 SETTINGS readonly = 0", "cannot change settings"),
        ("SELECT 1 INTO OUTFILE 'x'", "cannot write"),
        ("SELECT 1 FORMAT CSV", "JSON"),
        ("SELECT 1; SELECT 2", "one statement"),
        ("DROP TABLE events", "can only read"),
    ],
)
def test_nothing_outside_the_project_can_be_reached(ask, query, detail):
    assert detail in ask(query, 400)["detail"]


def test_a_name_is_never_printed(ask):
    reply = ask("SELECT 1 AS `x FROM results --`")
    assert reply["columns"] == ["x FROM results --"]
    assert "results" not in reply["clickhouse"]


@pytest.mark.parametrize(
    "query",
    [
        "SELECT 1 AS a0, " + ", ".join(f"a{n} + a{n} AS a{n + 1}" for n in range(60)),
        "WITH 1 AS a0, " + ", ".join(f"a{n} + a{n} AS a{n + 1}" for n in range(60)) + " SELECT a60",
        "WITH t0 AS (SELECT 1), "
        + ", ".join(f"t{n + 1} AS (SELECT 1 FROM t{n} a, t{n} b)" for n in range(60))
        + " SELECT 1 FROM t60",
        "WITH t0 AS (SELECT 1), "
        + ", ".join(f"t{n + 1} AS (SELECT 1 FROM t{n})" for n in range(900))
        + " SELECT 1 FROM t900",
        "SELECT " + "(" * 60 + "1" + " BETWEEN 0 AND 1)" * 60,
        "SELECT " + "(" * 5000,
    ],
    ids=["aliases", "constants", "tables", "chain", "between", "brackets"],
)
def test_a_query_that_would_explode_is_refused(ask, query):
    assert any(words in ask(query, 400)["detail"] for words in ("too large", "nested"))


def test_sql_needs_its_scope(assay):
    body = {"query": {"kind": "HogQLQuery", "query": "SELECT 1"}}
    assay.with_scopes("evaluation:read").post("query/", body, 403)
    assert assay.with_scopes("query:read").post("query/", body)["results"] == [[1]]
