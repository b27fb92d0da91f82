"""The passing rule's Python form and its SQL form agree."""

from typing import get_args

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from assay.evaluations.outputs import BadVerdict, BooleanOutput, CategoricalOutput, Grade, NumericOutput
from assay.results.rates import Cell, cell_sql, rate_of
from assay.store.clickhouse.driver import literal

KEYS = ["a", "b", "c"]
OPTIONS = [{"key": key, "label": key} for key in KEYS]
numbers = st.integers(-3, 3).map(float) | st.floats(-1e300, 1e300, allow_subnormal=False)
key_lists = st.lists(st.sampled_from(KEYS), unique=True)
thresholds = st.fixed_dictionaries({"operator": st.sampled_from(["gte", "lte"]), "threshold": numbers})


def graded(outputs, verdicts):
    return st.tuples(outputs, st.lists(verdicts | st.none(), min_size=1, max_size=8))


cases = (
    graded(st.booleans().map(lambda flag: BooleanOutput(true_is_failure=flag)), st.booleans())
    | graded((st.none() | thresholds).map(lambda rule: NumericOutput(passing_rule=rule)), numbers)
    | graded(
        (st.none() | st.fixed_dictionaries({"categories": key_lists})).map(
            lambda rule: CategoricalOutput(options=OPTIONS, selection_mode="multiple", passing_rule=rule)
        ),
        key_lists,
    )
)


def row(state, verdict):
    result = str(verdict).lower() if isinstance(verdict, bool) else "NULL"
    score = literal(verdict) if isinstance(verdict, float) else "NULL"
    categories = literal(verdict if isinstance(verdict, list) else [])
    # A boolean that cannot be N/A, like a row that was not scored, does not state whether it applies.
    is_stated = state == "scored" and not isinstance(verdict, bool)
    applicable = str(verdict is not None).lower() if is_stated else "NULL"
    return f"('{state}', {applicable}, {result}, {score}, {categories})"


def table(rows):
    columns = """state String, applicable Nullable(Bool), result Nullable(Bool), score Nullable(Float64),
        categories Array(String)"""
    return f"(SELECT *, 100 AS sampling_rate, 0 AS cost_usd FROM values('{columns}', {', '.join(rows)}))"


@settings(max_examples=100)
@given(cases)
def test_python_and_sql_give_the_same_grades_and_rates(server, case):
    output, verdicts = case
    clickhouse = server.services.store.clickhouse
    results = [*(row("scored", verdict) for verdict in verdicts), row("skipped", None)]
    expected = [*map(output.grade, verdicts), "skipped"]

    with_a_closing_row = table([*results, row("sampled_out", None)])
    grades = clickhouse.rows(f"SELECT {output.grade_sql()} FROM {with_a_closing_row}", tuple[str])
    assert [grade or None for (grade,) in grades] == [*expected, None]

    cells = clickhouse.rows(f"SELECT {cell_sql(output)} FROM {table(results)} GROUP BY sampling_rate", Cell)
    assert rate_of(cells).counts.model_dump() == {grade: expected.count(grade) for grade in get_args(Grade)}


@pytest.mark.parametrize(
    ("passing", "verdict", "grade"),
    [
        (["a", "b"], ["a"], "pass"),
        (["a", "b"], ["b", "a"], "pass"),
        (["a", "b"], ["a", "c"], "fail"),
        (["a", "b"], [], "fail"),
        ([], [], "pass"),
        ([], ["a"], "fail"),
    ],
)
def test_categories_pass_when_every_one_is_a_passing_one(passing, verdict, grade):
    output = CategoricalOutput(
        options=OPTIONS, selection_mode="multiple", passing_rule={"categories": passing}
    )
    assert output.grade(output.check(verdict)) == grade


@pytest.mark.parametrize("answer", ["d", [], ["a", "b"], ["a", "a"], [["a"]], 1, True])
def test_a_single_choice_takes_exactly_one_known_key(answer):
    output = CategoricalOutput(options=OPTIONS)
    assert output.check("a") == output.check(["a"]) == ["a"]
    with pytest.raises(BadVerdict):
        output.check(answer)


def test_only_rounding_error_is_forgiven_at_a_bound():
    output = NumericOutput(min=0, max=0.3)
    assert output.check(0.1 + 0.2) == 0.3
    with pytest.raises(BadVerdict):
        output.check(0.3001)
