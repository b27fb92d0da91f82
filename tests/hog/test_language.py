"""What the cases file leaves out: our own functions, content parts, scopes, and what errors say."""

import pytest

from assay import hog

PARTS = [{"type": "thinking", "thinking": "Hm."}, {"type": "text", "text": '{"a": "Sorry"}'}]


def result(source, **globals):
    return hog.compile(source, globals=globals).run(globals).result


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("[1, 2] contains 2", True),
        ("null contains 'a'", False),
        ("'abc' not contains 'x'", True),
        ("null not ilike '%a%'", True),
        ("'ΟΔΟΣ' ilike 'οδοσ'", True),
        ("'a\\nb' like 'a%b'", False),
        (
            "['Été SORRY' ilike '%sorry', 'ab' like 'a' || '_', 12 like '2', null like '']",
            [True] * 3 + [False],
        ),
        ("'é日b' like 'é_b'", True),
        ("[0 == '', 'abc'[1], length(null), length('😀'), toInt(true)]", [False, "a", None, 1, 1]),
        ("[typeof(6 / 3), 9007199254740993 + 2]", ["float", 9007199254740995]),
        ("[null between 1 and 2, 5 not between null and 2]", [False, False]),
        ("[endsWith('ab', 'b'), abs(-2), ceil(1.2), ceil(1.21, 1), sqrt(9)]", [True, 2, 2, 1.3, 3.0]),
        ("[pow(2, 70), pow(2, -1), floor(0.29, 2), floor(1234, -2)]", [2**70, 0.5, 0.29, 1200]),
        ("[arraySum([1, null, 2]), arrayAll(x -> x > 1, [2, 1])]", [3, False]),
        ("[arraySlice([1, 2, 3], 2, 1), arraySlice([1, 2, 3], -2)]", [[2], [2, 3]]),
        ("arrayDistinct([2, [1], 2, 'a', [1]])", [2, [1], "a"]),
        ("arrayMap(upper, ['a', null])", ["A", None]),
        ("[wordCount(' one  two\\nthree'), wordCount('你好，world'), wordCount(null)]", [3, 3, 0]),
        ("editDistance('kitten', 'sitting')", 3),
        ("[extractAll('é1 b22', '[0-9]+'), extractAll('a=1 b=2', '(.)=')]", [["1", "22"], ["a", "b"]]),
        ("replaceRegexpAll('a1 b2', '([a-z])([0-9])', '\\\\2\\\\1')", "1a 2b"),
        ("[replaceRegexpAll('é日', 'x*', '-'), replaceRegexpOne('aa', 'a', '$0')]", ["-é-日-", "$0a"]),
        ("jsonStringify({'é': (1, null)})", '{"é": [1, null]}'),
        ("JSONHas({'arguments': '{\"id\": 1}'}, 'arguments', 'id')", True),
        ("JSONExtract('{\"a\": [5]}', 'a', 1, 'Int')", 5),
        ("toString(toDateTime('2024-03-05 06:00:00', 'Asia/Tokyo'))", "2024-03-05T06:00:00.000+09:00"),
        (
            "toString(addDays(toDateTime('2024-03-30 12:00', 'Europe/Paris'), 1))",
            "2024-03-31T12:00:00.000+02:00",
        ),
        ("formatDateTime(toDateTime(0), '%e %M %Y %H:%i %z%%', 'Asia/Tokyo')", "1 January 1970 09:00 +0900%"),
        ("sha256HmacBase64Key('a2V5', 'a') == sha256HmacChainHex(['key', 'a'])", True),
        ("[x -> x, lower, (1, 2)]", ["fn<lambda(1)>", "fn<lower(1)>", [1, 2]]),
    ],
)
def test_an_expression_has_its_value(expression, expected):
    assert repr(result(f"return {expression}")) == repr(expected)


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("let x := 1; { let x := x + 1; return x }", 2),
        ("let f := n -> n < 2 ? 1 : n * f(n - 1); return f(5)", 120),
        ("let o := {'n': 4, 'get': () -> o.n}; return o.get()", 4),
        ("fun f(a) { return arrayMap(x -> x + a, [0]) } return [f(1), f(2)]", [[1], [2]]),
        ("fun f() { try { return 1 } catch { return 2 } } try { f(); throw Error() } catch { return 3 }", 3),
        (
            "let e := 1; let type := 2; try { 1 / 0 } catch (x) { return [e, type, x.message] }",
            [1, 2, "Division by zero"],
        ),
        ("let n := null; n.a := 1; for (let x in n) { return 1 } return n", None),
        ("let n := 0; fun a() { fun b() { n := n + 1 } b() } a(); a(); return n", 2),
        ("let a := 1; fun f() { a := 5; return 0 } return [f() + a, a]", [1, 5]),
        ("let contains := 1\ncontains := 2\nreturn contains", 2),
        ("try { return match('a', '(') } catch { return 'bad' }", "bad"),
        (
            "let fs := []; for (let i in [1, 2]) { let n := i; fs := arrayPushBack(fs, () -> () -> n);"
            " n := n * 10 } return arrayMap(f -> f()(), fs)",
            [10, 20],
        ),
    ],
)
def test_scopes_and_closures_lack_the_upstream_defects(source, expected):
    assert result(source) == expected


@pytest.mark.parametrize(
    "test",
    [
        "m.content contains 'Sorry' and m.content not contains 'Hm'",
        "'Sorry' in m.content",
        "m.content ilike '%sorry%' and m.content =~ 'S.rry' and match(m.content, 'S')",
        "isValidJSON(m.content) and jsonParseStr(m.content).a == 'Sorry'",
        "JSONExtractString(m.content, 'a') == 'Sorry' and matchesSchema(m.content, {'required': ['a']})",
        "m.content == '{\"a\": \"Sorry\"}' and startsWith(lower(m.content), '{')",
        "length(m.content ?? '') == 14",
    ],
)
def test_content_parts_give_the_verdict_of_their_text(test):
    assert result(f"return {test}", m={"content": PARTS}) is True
    assert result(f"return {test}", m={"content": PARTS[1]["text"]}) is True


def test_length_follows_content_through_variables_and_parameters():
    assert (
        result("fun size(c) { return length(c) } let t := m.content; return size(t)", m={"content": PARTS})
        == 14
    )


def test_length_counts_parts_in_a_program_that_looks_into_them():
    assert result("let c := m.content; return c[length(c)].type", m={"content": PARTS}) == "text"
    assert result("return length(m.tool_calls)", m={"tool_calls": [{"type": "function"}]}) == 1


def test_a_schema_gives_reasons():
    schema = {
        "properties": {"age": {"minimum": 0}, "id": {"$ref": "#/$defs/id"}, "tags": {"uniqueItems": True}},
        "patternProperties": {"^x-": {"type": "string"}},
        "additionalProperties": False,
        "$defs": {"id": {"pattern": "^[a-z]+$"}},
    }
    good = '{"age": 1, "id": "a", "tags": [1, true], "x-a": ""}'
    bad = '{"age": -1, "id": "A", "tags": [{"a": 1}, {"a": 1}], "x-a": 1, "other": 1}'
    assert result("return [matchesSchema(v, s), matchesSchema('{', s)]", v=good, s=schema) == [True, False]
    reasons = result("return schemaErrors(v, s)", v=bad, s=schema)
    assert len(reasons) == 5
    assert "$.age: -1 is less than the minimum of 0" in reasons


@pytest.mark.parametrize(
    ("schema", "reason"),
    [
        ({"$ref": "other.json"}, "outside it"),
        ({"$ref": "#/$defs/absent"}, "does not lead to a schema"),
        ({"type": "text"}, "Not a valid JSON Schema"),
        ({"allOf": [{"$schema": "http://json-schema.org/draft-07/schema#", "pattern": "(?=a)"}]}, "RE2"),
    ],
)
def test_a_bad_schema_is_an_error_and_no_verdict(schema, reason):
    with pytest.raises(hog.HogRuntimeError, match=reason):
        result("return matchesSchema('\"a\"', s)", s=schema)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("return propertis.a", "line 1, column 8: Unknown variable `propertis`. Did you mean `properties`?"),
        ('return "yes"', "line 1, column 8: Unknown variable `yes`. Text goes in single quotes."),
        (
            "try {\n  lenght('a') } catch { }",
            "line 2, column 3: Unknown function `lenght`. Did you mean `length`?",
        ),
        (
            "try { lower() } catch { }",
            "line 1, column 7: Too few arguments for `lower`. Write `lower(text)`.",
        ),
        ("fun f(a) { } f(1, 2)", "line 1, column 14: Too many arguments: `f` takes 1, not 2"),
        ("return 'a' =~ '('", "line 1, column 15: Invalid regular expression"),
        ("return properties.a.lower()", "line 1, column 21: Hog has no methods. Write `lower(x)`."),
        ("return 'a' =~ '\ud800'", "line 1, column 16: This is half of a surrogate pair"),
        ("if (1) { } elif (2) { }", "line 1, column 12: Unknown function `elif`. Did you mean `else if`?"),
        ("while (true) { break }", "line 1, column 16: Unknown variable `break`. Hog has no `break`"),
    ],
)
def test_a_mistake_is_refused_on_compiling(source, message):
    with pytest.raises(hog.HogCompileError) as raised:
        hog.compile(source, globals=["properties"])
    assert str(raised.value).startswith(message)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("let a := null\nreturn a + 1", "line 2, column 10: Cannot use `+` on null and an integer. Give"),
        (
            "fun f(x) {\n return x < 'one' }\nf(1)",
            "line 2, column 11: Cannot order an integer against a string",
        ),
        (
            "return lower([1])",
            "line 1, column 8: `lower` needs a string as its `text`, not an array. The model",
        ),
        ("return '%s' % 1", "line 1, column 13: Cannot use `%` on a string and an integer"),
        ("return 'a'.length", "line 1, column 12: Cannot read `length` of a string. Write `length(x)`."),
        ("let f := x -> x; f(1, 2)", "line 1, column 18: Too many arguments: 2 for a function of 1"),
        ("return arrayMap(() -> 1, [1])", "line 1, column 8: Too many arguments: 1 for a function of 0"),
        ("throw RetryError('later')", "line 1, column 1: Uncaught RetryError: later"),
        ("try { absent } catch { }", "line 1, column 7: Unknown variable `absent`"),
        ("return lower.__globals__", "line 1, column 14: Cannot read `__globals__` of a function"),
    ],
)
def test_a_failure_points_at_its_place(source, message):
    with pytest.raises(hog.HogRuntimeError) as raised:
        hog.compile(source).run()
    assert str(raised.value).startswith(message)


def test_an_array_is_sorted_by_a_function_s_results():
    words = ["ccc", "a", "bb", "z"]
    assert result("return arraySort(w -> length(w), words)", words=words) == ["a", "z", "bb", "ccc"]
    assert result("return arrayReverseSort(length, words)", words=words) == ["ccc", "bb", "a", "z"]
    with pytest.raises(hog.HogError, match="goes first"):
        result("return arraySort(words, length)", words=words)


def test_content_parts_are_found_among_strings():
    source = "return [c in ['no', 'yes'], indexOf(['no', 'yes'], c), c in {'yes': 1}, c in 'eyes']"
    assert (
        result(source, c=[{"type": "text", "text": "yes"}])
        == result(source, c="yes")
        == [True, 2, True, True]
    )


@pytest.mark.parametrize(("parts", "text"), [(PARTS, '{"a": "Sorry"}'), ([], "")])
def test_content_reads_the_same_as_parts_and_as_a_string(parts, text):
    source = (
        "return [JSONLength(m.content), lower(m.content), isValidJSON(m.content), m.content ilike 'sorry']"
    )
    assert result(source, m={"content": parts}) == result(source, m={"content": text})


@pytest.mark.parametrize("test", ["startsWith 'Hi'", "not startsWith 'Hi'", "startsWith greeting"])
def test_a_function_written_as_an_operator_is_refused(test):
    with pytest.raises(hog.HogCompileError, match="`startsWith` is not an operator"):
        hog.compile(f"let greets := reply_text {test}\nreturn greets")


def test_a_unicode_escape_in_a_regex_is_given_its_re2_spelling():
    with pytest.raises(hog.HogCompileError, match=r"x\{4e00\}"):
        hog.compile(r"return reply_text =~ '[\\u4e00-\\u9fff]'")
