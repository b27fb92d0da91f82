"""`assay.hog` as a library."""

import copy
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from assay import hog
from assay.hog.library import BUILTINS
from benchmarks.hog import fuzz


def test_a_global_is_read_only_when_reached():
    class Lazy(dict):
        def __missing__(self, name):
            self[name] = name
            return name

    program, globals = hog.compile("return a == 'a' ? b : c", globals="abcd"), Lazy()
    assert program.run(globals).result == "b"
    assert (set(globals), program.globals_used) == ({"a", "b"}, {"a", "b", "c"})


@pytest.mark.parametrize(
    "source",
    [
        "let p := g; p.list[1].n := 2",
        "let p := [g.list]; p[1][1] := 2",
        "let p := {}; p := g; p.x := 2",
        "for (let item in g.list) { item.n := 2 }",
        "fun set(o) { o.n := 2 } arrayMap(set, g.list)",
        "let p := {}; fun set(p) { p.n := 2 } set(g)",
        "coalesce(g).n := 2",
        "try { throw Error('a', g) } catch (e) { e.payload.n := 2 }",
    ],
)
def test_no_program_changes_a_global(source):
    globals = {"g": {"list": [{"n": 1}]}}
    before = copy.deepcopy(globals)
    hog.compile(source).run(globals)
    assert globals == before


def test_a_result_shares_nothing_with_the_globals():
    globals = {"g": [[1]]}
    hog.compile("return g").run(globals).result[0].append(2)
    assert globals == {"g": [[1]]}


def test_the_clock_and_the_seed_make_a_run_repeatable():
    program = hog.compile("return [toString(now()), toString(today()), randomFloat(), generateUUIDv4()]")
    first, again, other = (program.run(now=86_400_500_000, seed=seed).result for seed in "aab")
    assert first[:2] == ["1970-01-02T00:00:00.500Z", "1970-01-02"]
    assert first == again
    assert first[2] != other[2]


def test_threads_share_a_program():
    program = hog.compile("let t := 0; for (let i in range(20000)) { t := t + n } print(t); return t")
    with ThreadPoolExecutor(4) as pool:
        runs = list(pool.map(lambda n: program.run({"n": n}), range(12)))
    assert runs == [hog.ProgramRun(20000 * n, [str(20000 * n)]) for n in range(12)]


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("properties.model IN ('gpt', 'claude') AND properties.error IS NULL", True),
        ("properties.model IN ('gpt-5')", False),
        ("NOT (toFloat(properties.cost) + 1) > 2", True),
        ("toFloat(properties.cost) BETWEEN 0.1 AND 1 AND UPPER(properties.model) = 'GPT'", True),
        ("COALESCE(nullIf(properties.model, 'gpt'), 'none')", "none"),
    ],
)
def test_a_filter_takes_sql_spellings(expression, expected):
    program = hog.compile_expression(expression, globals=["properties"])
    assert program.run({"properties": {"model": "gpt", "cost": "0.5"}}).result == expected


def test_a_filter_is_one_expression():
    with pytest.raises(hog.HogCompileError, match="Expected the end"):
        hog.compile_expression("a b")


@pytest.mark.parametrize(
    ("source", "advice"),
    [
        ("let n := 0; n = n + 1; return n > 0", ":="),
        (r"return match(text, '\bsorry\b')", r"\\b"),
        ("return text == 'a' || text == 'b'", "`or`"),
        ("if (empty(text) || match(text, 'a')) { return false }", "`or`"),
        ("return (text == 'a') || (text == 'b')", "`or`"),
    ],
)
def test_a_slip_that_would_give_wrong_verdicts_is_refused_in_an_evaluator(source, advice):
    hog.compile(source)
    with pytest.raises(hog.HogCompileError) as refusal:
        hog.compile(source, globals=["text"])
    assert advice in str(refusal.value)


def test_a_verdict_can_be_joined_to_text():
    source = "return [empty(text) || ': ' || text, f'{empty(text)}{text}', text == 'a' || 'b']"
    assert hog.compile(source, globals=["text"]).run({"text": "ab"}).result == ["false: ab", "falseab", True]


def test_a_reply_stuck_on_brackets_is_not_json():
    source = "try { jsonParse(text) } catch (e) { return [isValidJSON(text), matchesSchema(text, {})] }"
    assert hog.compile(source).run({"text": "[" * 100_000}).result == [False, False]


def test_the_library_loads_nothing_of_the_server():
    heavy = "pydantic", "sqlalchemy", "starlette", "chdb", "jsonschema", "assay.store"
    code = f"import sys, assay.hog; print([name for name in {heavy} if name in sys.modules])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"


def test_the_manual_lists_every_function():
    manual = (Path(__file__).parents[2] / "docs/hog.md").read_text("utf-8")
    rows = [f"| `{builtin.usage}` | {' '.join(builtin.doc.split())} |" for builtin in BUILTINS.values()]
    assert [row for row in rows if row not in manual] == []


@pytest.mark.filterwarnings("error")
def test_odd_programs_end_in_a_result_or_our_own_error():
    outcomes = {fuzz.attempt(fuzz.source_for(seed)) for seed in range(600)}
    assert outcomes == {"result", "HogCompileError", "HogRuntimeError", "HogLimitError"}
