import json
import re
from pathlib import Path

from assay.hogql.calls import REWRITES
from assay.hogql.functions import allowed

MANUAL = Path(__file__).parents[2] / "docs" / "sql.md"


def test_clickhouse_has_every_function_that_passes_through(server):
    rows = server.services.store.clickhouse.rows(
        "SELECT name, is_aggregate FROM system.functions", tuple[str, int]
    )
    theirs = dict(rows)
    for function in allowed().values():
        if function.name not in REWRITES:
            is_aggregate = theirs[function.clickhouse]
            assert is_aggregate == ("aggregate" in function.traits) or "window" in function.traits, (
                function.name
            )


def test_every_rewrite_belongs_to_an_allowed_function():
    assert REWRITES.keys() <= {function.name for function in allowed().values()}


def test_the_manual_lists_every_function_and_no_other():
    listed = set(re.findall(r"`(\w+)`", MANUAL.read_text().partition("\n## All functions\n")[2]))
    assert listed == {function.name for function in allowed().values()}


def test_combinators_stack_and_letter_case_is_free(known):
    query = (
        "SELECT SUMARRAYIF([number, 1], number > 0), maxOrNullIf(number, number > 9),"
        " quantileIf(0.5)(number, 1) FROM numbers(3)"
    )
    assert known.sql(query) == [[5, None, 1]]


def test_the_manuals_examples_run(known):
    text = MANUAL.read_text()
    [query], [body] = (
        re.findall(f"```{language}\n(.*?)```", text, re.DOTALL) for language in ("sql", "json")
    )
    assert known.sql(query) == [["gpt-4o", 50], ["claude-3", None]]
    assert known.post("query/", json.loads(body))["results"] == [[2]]
