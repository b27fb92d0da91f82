import tracemalloc

import pytest

from assay import hog

DOUBLED = "let a := []; let b := []; for (let i in range(99)) { a := [a, a]; b := [b, b] }"
LOOPED = "let a := [1]; a[1] := a;"


def limit_hit(source, **options):
    with pytest.raises(hog.HogLimitError) as raised:
        hog.compile(f"try {{ {source} }} catch {{ return 'caught' }}").run(**options)
    return raised.value.limit


@pytest.mark.parametrize(
    ("source", "limit"),
    [
        ("while (true) { }", "steps"),
        ("let s := 'x'; while (true) s := s || s", "memory"),
        ("let s := [1]; while (true) s := s + s", "memory"),
        ("'x' * 1000000000000", "memory"),
        ("range(1e12)", "memory"),
        ("let n := 3; while (true) n := n * n", "memory"),
        ("let n := 3; while (true) n := n + n", "memory"),
        ("pow(3, 1000000000000)", "memory"),
        ("replaceAll('a' * 1000000, 'a', 'b' * 1000000)", "memory"),
        ("replaceRegexpAll('a' * 1000, 'a', 'b' * 1000000)", "memory"),
        ("arrayStringConcat(range(1000), 'b' * 1000000)", "memory"),
        ("let s := 'x' * 1000000; arrayMap(upper, [s] * 1000)", "memory"),
        ("let s := 'x' * 1000000; while (true) print(s)", "memory"),
        ("fun f() { let s := 'x' * 1000000; f() } f()", "memory"),
        ("let f := null; while (true) { let g := [f, 'x' * 1000000]; f := () -> g }", "memory"),
        ("fun f() { return 'x' * 9000000 } [f(), f(), f(), f(), f(), f(), f(), f(), f(), f()]", "memory"),
        (f"{DOUBLED} a == b", "memory"),
        (f"{DOUBLED} has([a], b)", "memory"),
        (f"{DOUBLED} arraySort([a, b])", "memory"),
        (f"{DOUBLED} return a", "memory"),
        (f"{LOOPED} print(a)", "depth"),
        (f"{LOOPED} jsonStringify(a)", "depth"),
        ("fun f() { f() } f()", "depth"),
    ],
)
def test_a_limit_ends_the_run_and_is_not_caught(source, limit):
    assert limit_hit(source) == limit


@pytest.mark.parametrize(
    "source",
    [
        "while (true) { }",
        "fun f(n) { return n < 2 ? 1 : f(n - 1) + f(n - 2) } f(60)",
        "editDistance('a' * 1000000, 'b' * 1000000)",
        "extractAll('a' * 1000000, 'a')",
        "let s := 'ab' * 1000000;" + "s like 'abc';" * 1000,
        "let d := {'0': false}; for (let i in range(40)) { let r := {'$ref': f'#/$defs/{i}'};"
        " d[toString(i + 1)] := {'anyOf': [r, r]} }"
        " matchesSchema(1, {'$defs': d, '$ref': '#/$defs/40'})",
    ],
    ids=lambda source: source[:30],
)
def test_the_time_limit_holds_inside_built_ins_too(source):
    assert limit_hit(source, time_limit=0.05) == "time"


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("let s := 'x' * 1000000; for (let i in range(200)) s := s || 'x'; return length(s)", 1_000_200),
        ("let a := []; for (let i in range(6000)) a := arrayPushBack(a, i); return length(a)", 6000),
        ("fun f(n) { return n ? 1 + f(n - 1) : 0 } return f(800)", 800),
        ("return ('a' * 100000 || '!') =~ '(a+)+$'", False),
        ("let x := 499; return " + " or ".join(f"x == {n}" for n in range(500)), True),
        ("let x := 199; " + " else ".join(f"if (x == {n}) return {n}" for n in range(200)), 199),
        ("let x := 1; return " + " + ".join(["x"] * 120), 120),
    ],
    ids=lambda value: str(value)[:30],
)
def test_large_but_honest_work_is_done(source, expected):
    assert hog.compile(source).run().result == expected


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("while (false) " * 45 + "1", "Too many loops"),
        ("x + x;" * 3000, "more than 10,000"),
        ("concat(" + "1," * 301 + ")", "at most 300 arguments"),
    ],
    ids=lambda value: value[:20],
)
def test_a_program_past_a_limit_is_refused(source, message):
    with pytest.raises(hog.HogCompileError, match=message):
        hog.compile(source)


def peak_megabytes(action):
    tracemalloc.start()
    try:
        action()
        return tracemalloc.get_traced_memory()[1] >> 20
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    "source",
    [
        r"jsonStringify(['\a' * 1000000] * 20 + ['😀'])",
        "toString(['a' * 1000000] * 50 + ['😀'])",
        "arrayStringConcat(['a' * 1000000] * 50, '😀')",
        "replaceAll('x' * 50 || '😀', 'x', 'a' * 1000000)",
        "editDistance('ab' * 5000000, 'cd' * 50)",
    ],
)
def test_work_that_outgrows_its_input_is_refused_before_it_takes_the_memory(source):
    limits = []
    assert peak_megabytes(lambda: limits.append(limit_hit(source))) < 64
    assert limits == ["memory"]


@pytest.mark.parametrize("keyword", ["anyOf", "oneOf"])
def test_a_schema_s_alternatives_keep_no_errors(keyword):
    program = hog.compile("return matchesSchema(value, schema)")
    schema = {keyword: [{"items": {"type": "string"}}, {"type": "null"}]}
    fits = [program.run({"value": value, "schema": schema}).result for value in (["a"], [1], None)]
    assert fits == [True, False, keyword == "anyOf"]
    assert peak_megabytes(lambda: program.run({"value": [1] * 20_000, "schema": schema})) < 5


def test_a_schema_too_large_to_check_in_time_is_refused():
    assert limit_hit("matchesSchema(1, {'allOf': [{}] * 20000})", time_limit=1) == "time"
