import re

import pytest

from tests.hogql.known import UUIDS
from tests.support.client import generation

RESULTS = "FROM events WHERE event = '$ai_evaluation'"


def test_every_listed_column_can_be_read(known):
    tables = known.get("query/schema/")["tables"]
    assert len(tables) == 6
    for table in tables:
        for name in (table["name"], *table["other_names"]):
            reply = known.post("query/", {"query": {"query": f"SELECT * FROM {name}"}})
            assert reply["columns"] == [column["name"] for column in table["columns"]]


def test_a_result_is_found_by_its_uuid(known):
    [[uuid]] = known.sql(f"SELECT uuid {RESULTS} LIMIT 1")
    assert known.sql("SELECT event FROM events WHERE uuid = {uuid}", uuid=uuid) == [["$ai_evaluation"]]


def test_evaluations_show_their_author_model_and_versions(assay):
    judge = {
        "name": "It's a \\ judge",
        "evaluation_type": "llm_judge",
        "evaluation_config": {"prompt": "Be fair"},
        "model_configuration": {"provider": "openai", "model": "gpt-5-mini"},
    }
    saved = assay.post("evaluations/", judge)
    assay.edit(saved, evaluation_config={"prompt": "Be strict"})
    assay.edit(assay.hog("return true"), deleted=True)
    columns = "name, model_configuration.model, provider, created_by, version, created_at < now(), deleted"
    assert assay.sql(f"SELECT {columns} FROM system.evaluations ORDER BY created_at") == [
        [judge["name"], "gpt-5-mini", "openai", saved["created_by"], 2, 1, False],
        ["A check", None, None, saved["created_by"], 1, 1, True],
    ]
    query = "SELECT version, evaluation_config.prompt FROM evaluation_versions WHERE model != NULL ORDER BY 1"
    assert assay.sql(query) == [[1, "Be fair"], [2, "Be strict"]]


def test_scoring_again_moves_the_old_result_to_superseded_results(assay):
    evaluation, event = assay.hog("return true"), generation()
    assay.send(event)
    assay.settled(evaluation)
    assay.edit(evaluation, evaluation_config={"source": "return false"})
    assay.run(evaluation, event)
    columns = "properties.$ai_evaluation_version, properties.$ai_evaluation_result"
    assert assay.sql(f"SELECT {columns} {RESULTS}") == [[2, False]]
    assert assay.sql(f"SELECT {columns} FROM superseded_results") == [[1, True]]
    joined = "SELECT e.name FROM events r JOIN evaluations e ON e.id = r.properties.$ai_evaluation_id"
    assert assay.sql(joined) == [["A check"]]


@pytest.mark.parametrize(
    ("condition", "key"),
    [
        ("event = '$ai_generation'", "event"),
        ("event = '$ai_generation' AND timestamp > now() - INTERVAL 9 DAY", "timestamp"),
        ("event = '$ai_generation' AND toDate(timestamp) >= '2026-01-01'", "timestamp"),
        ("event = '$ai_generation' AND properties.$ai_trace_id = 't1'", "trace_id"),
        ("event = '$ai_generation' AND properties.$ai_trace_id IN ('t1', 't2')", "trace_id"),
        (f"uuid = '{UUIDS[0]}'", "uuid"),
        (f"toString(uuid) = '{UUIDS[0]}'", "uuid"),
        ("event = '$ai_evaluation' AND properties.$ai_evaluation_id = 'id-polite'", "evaluation_id"),
        ("event = '$ai_evaluation' AND properties.$ai_trace_id = 't1'", "trace_id"),
        (f"event = '$ai_evaluation' AND properties.$ai_target_event_id = '{UUIDS[0]}'", "target_id"),
        (f"event = '$ai_evaluation' AND properties.$ai_target_id = '{UUIDS[0]}'", "target_id"),
    ],
)
@pytest.mark.parametrize("table", ["events", "(SELECT * FROM events)"])
def test_a_filter_reaches_an_index_of_one_table(server, ask, in_tokyo, table, condition, key):
    sql = ask(f"SELECT distinct_id FROM {table} WHERE {condition}", client=in_tokyo)["clickhouse"]
    plan = server.services.store.clickhouse.run_untrusted(f"EXPLAIN indexes = 1 {sql}").rows
    text = "\n".join(line for [line] in plan)
    index = {"trace_id": "by_trace", "target_id": "by_target", "uuid": "by_uuid"}.get(key)
    assert re.search(f"Name: {index}" if index else rf"Condition: .*\b{key}\b", text), text
    assert text.count("ReadFromMergeTree (") == 1, text


def test_the_tool_gives_a_plain_table_in_which_text_cannot_forge_a_row(server, known):
    from assay.operations.context import Context, authenticate
    from assay.operations.sql import execute_sql

    context = Context.open(server.services, authenticate(server.services, known.key), known.project_id)

    def table(query, **options):
        return execute_sql.call(context, {"query": query} | options).root.split("\n")

    assert table("SELECT 1 AS a, NULL AS b, 'x|y\\nz' AS c, true AS d") == [
        "a|b|c|d",
        "1|(null)|x\\|y\\nz|true",
    ]
    assert table("SELECT range(400)")[1].endswith("...truncated")
    assert table("SELECT range(400)", truncate=False)[1].endswith("399]")
    assert len(table("SELECT number FROM numbers(900)")) == 102
    *rows, note = table("SELECT number FROM numbers(900) LIMIT 800")
    assert (len(rows), note[:10]) == (501, "(More rows")


def test_person_id_reads_the_distinct_id(ask):
    reply = ask("SELECT person_id, uniq(e.person_id) FROM ai_events e GROUP BY person_id ORDER BY 1")
    assert (reply["columns"][0], reply["results"]) == (
        "person_id",
        [["user1", 1], ["user2", 1], ["user3", 1]],
    )


def test_evaluations_join_their_directories(assay, known):
    directory = assay.post("evaluation_directories/", {"name": "Safety"})
    assay.hog("return true", directory_id=directory["id"])
    query = "SELECT d.name, e.name FROM system.evaluation_directories d JOIN system.evaluations e"
    query += " ON e.directory_id = d.id"
    assert assay.sql(query) == [["Safety", "A check"]]
    assert known.sql("SELECT name FROM evaluation_directories") == []
