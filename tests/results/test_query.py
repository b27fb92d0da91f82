"""Stored results are read through `ResultQuery`, which keeps projects and replaced rows apart."""

import ast
import re
from pathlib import Path

import pytest

import assay as package
from assay.results.query import ResultQuery
from tests.support.client import generation
from tests.support.servers import new_project

SOURCE = Path(package.__file__).parent
MAY_NAME_THE_TABLES = (
    "results/",
    # These create, copy or repair whole tables.
    "store/clickhouse/schema.py",
    "store/clickhouse/part.py",
    "store/migrations/",
    "backup/",
)

NAMES_A_TABLE = re.compile(
    r"\b(FROM|JOIN|INTO|TABLE)\s+results\b|\bresults\s+(FINAL|WHERE|PREWHERE)\b|\bresult_history\b"
)


def lines_that_name_a_table(code):
    nodes = list(ast.walk(ast.parse(code)))
    docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
    texts = [node for node in nodes if isinstance(node, ast.Constant) and node not in docstrings]
    return [text.lineno for text in texts if NAMES_A_TABLE.search(str(text.value))]


def test_no_other_package_names_the_tables_in_sql():
    files = {path.relative_to(SOURCE).as_posix(): path for path in SOURCE.rglob("*.py")}
    found = [
        f"{name}:{line}"
        for name, path in files.items()
        if not name.startswith(MAY_NAME_THE_TABLES)
        for line in lines_that_name_a_table(path.read_text("utf-8"))
    ]
    assert found == [], "Build the SQL with assay.results.query.ResultQuery."


@pytest.mark.parametrize(
    "code",
    [
        'sql = "SELECT 1 FROM results"',
        'sql = f"""SELECT {columns} FROM\n results WHERE {where}"""',
        'source = f"results FINAL {where}"',
        'count("result_history")',
    ],
)
def test_the_check_finds_a_table_however_the_sql_is_put_together(code):
    assert lines_that_name_a_table(code) == [1]


def test_a_query_reads_the_current_results_of_one_project(server, assay):
    neighbour = new_project(server.settings.url)
    neighbour.hog("return true")
    neighbour.send(generation("Fine"))
    evaluation = assay.hog("return true")
    twice, once = generation("Fine"), generation("Good")
    assay.send(twice, once)
    assay.edit(evaluation, evaluation_config={"source": "return false"})
    assay.run(evaluation, twice)

    clickhouse = server.services.store.clickhouse

    def verdicts(query):
        return sorted(clickhouse.rows(query.select("target_id, result"), tuple[str, bool]))

    ours = ResultQuery.of_project(assay.project_id)
    assert verdicts(ours) == sorted([(twice["uuid"], False), (once["uuid"], True)])
    assert verdicts(ours.for_targets([once["uuid"]])) == [(once["uuid"], True)]
    assert verdicts(ours.history()) == [(twice["uuid"], False), (twice["uuid"], True)]
    assert verdicts(ours.superseded()) == [(twice["uuid"], True)]
    assert not ours.for_targets([]).exists(clickhouse)
    assert ResultQuery.of_all_projects().count(clickhouse) > ours.count(clickhouse)
