import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from assay.syntax.errors import ParseError
from assay.syntax.nodes import Binary, Constant, Index, Member, Name
from assay.syntax.programs import parse_expression, parse_program


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("a + b * c % d", "a + ((b * c) % d)"),
        ("a - b - c || d", "((a - b) - c) || d"),
        ("-a.b[1]", "-((a.b)[1])"),
        ("a ?? 0 > 3", "a ?? (0 > 3)"),
        ("a == b is null", "(a == b) is null"),
        ("a between 1 and 2 and b", "(a between 1 and 2) and b"),
        ("not a in b or c and d", "(not (a in b)) or (c and d)"),
        ("not(a) == b", "(not a) == b"),
        ("not (a) == b", "not (a == b)"),
        ("not (a).b == c", "not (a.b == c)"),
        ("not (a, b) in c", "not ((a, b) in c)"),
        ("a ? b : c ? d : e", "case when a then b else (c ? d : e) end"),
        ("a = b AND c <> d And e ~* f", "a == b and c != d and e =~* f"),
        ("a?.b?.[1]", "a.b[1]"),
        ('`a b`."c"', '"a b".c'),
        ("f(a, x -> x)", "f((a, x) -> x)"),
        ("f'a{b}\\{'", "'a' || b || '{'"),
        ("interval '3 days'", "INTERVAL 3 DAY"),
        ("interval * 2", '"interval" * 2'),
        ("a /* b */ + // c\n # d\n -- e\n 1", "a + 1"),
        ("[0x1f, 0b11, 007, .5, 1e3, 1.]", "[31, 3, 7, 0.5, 1000.0, 1.0]"),
    ],
)
def test_two_spellings_give_one_tree(written, meant):
    assert parse_expression(written) == parse_expression(meant)


def test_in_a_program_a_spaced_not_is_a_call_too():
    assert parse_program("return not (a) == b") == parse_program("return (not a) == b")


def test_digits_after_a_dot_are_steps_of_a_path():
    first = Index(Name("a"), Constant(1), dotted=True)
    assert parse_expression("a.1.2.e5") == Member(Index(first, Constant(2), dotted=True), "e5")


def test_equal_values_of_different_types_are_different_literals():
    assert len({parse_expression(text) for text in ("1", "1.0", "true", "'1'")}) == 4


def test_an_operation_stands_at_its_operator():
    tree = parse_expression("alpha <= 2")
    assert (tree, tree.at) == (Binary("<=", Name("alpha"), Constant(2)), 6)


@given(st.text())
@settings(derandomize=True, max_examples=200)
def test_any_text_survives_quoting(text):
    quoted = text.replace("\\", "\\\\").replace("'", "''")
    assert parse_expression(f"'{quoted}'") == Constant(text)


@pytest.mark.parametrize(
    ("source", "line", "column", "advice"),
    [
        ("let a := 1\nlet b = 2", 2, 7, "let b :="),
        ("return a && b", 1, 10, "`and`"),
        ("let i := 0\ni += 1", 2, 4, "x := x + 1"),
        ("return a === b", 1, 12, "`==`"),
        ("return s =~ '\\d+'", 1, 14, "`\\\\d`"),
        ("return ‘a’", 1, 8, "single quotes"),
        ("if x > 1 { }", 1, 4, "brackets"),
        ("for (x in xs) { }", 1, 13, "for (let x in"),
        ("if (a) {\n  return 1", 1, 8, "never closed"),
        ("return f'a {b} c", 1, 8, "never closed"),
        ("try { } catch { } finally { }", 1, 19, "after the last `catch`"),
    ],
)
def test_an_error_gives_the_place_and_a_way_out(source, line, column, advice):
    with pytest.raises(ParseError) as raised:
        parse_program(source)
    assert (raised.value.line, raised.value.column) == (line, column)
    assert advice in str(raised.value)


def test_the_excerpt_is_the_line_over_a_caret():
    with pytest.raises(ParseError) as raised:
        parse_program("let a := 1\n\treturn a + * 2\nprint(a)")
    assert raised.value.excerpt == " return a + * 2\n            ^"


@pytest.mark.parametrize(
    ("source", "limit"),
    [
        (" " * 100_001, "100,000"),
        ("(" * 9000, "64 levels"),
        ("{" * 9000, "64 levels"),
        ("f'{" * 8000, "64 levels"),
        ("not " * 9000, "64 levels"),
        ("x -> " * 9000, "64 levels"),
        ("1 + " * 900 + "1", "128 operations"),
        ("a" + ".b" * 900, "128 operations"),
        ("9" * 5000, "200 digits"),
    ],
    ids=lambda value: value[:10],
)
def test_source_past_a_limit_is_refused(source, limit):
    with pytest.raises(ParseError, match=limit):
        parse_program(source)


def test_runs_of_or_and_of_joins_can_be_long():
    assert len(parse_expression(" or ".join(["a = 1"] * 2000)).operands) == 2000
    assert len(parse_expression(" || ".join(["a"] * 2000)).parts) == 2000
