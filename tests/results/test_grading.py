"""The passing rule's Python form and its SQL form agree."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from assay.evaluations.outputs import BadVerdict, BooleanOutput, CategoricalOutput, NumericOutput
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


def row(verdict):
    result = str(verdict).lower() if isinstance(verdict, bool) else "NULL"
    score = literal(verdict) if isinstance(verdict, float) else "NULL"
    categories = literal(verdict if isinstance(verdict, list) else [])
    return f"('scored', {str(verdict is not None).lower()}, {result}, {score}, {categories})"


@settings(max_examples=150)
@given(cases)
def test_python_and_sql_give_the_same_grade(server, case):
    output, verdicts = case
    columns = "state String, applicable Bool, result Nullable(Bool), score Nullable(Float64)"
    columns += ", categories Array(String)"
    sql = f"SELECT {output.grade_sql()} FROM values('{columns}', {', '.join(map(row, verdicts))})"
    grades = server.services.store.clickhouse.rows(sql, tuple[str])
    assert [grade or None for (grade,) in grades] == [output.grade(verdict) for verdict in verdicts]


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
