"""Random, well-typed Hog programs that keep clear of the places where PostHog's two VMs differ.

They also avoid the VMs' defects: lambdas capture only top-level variables, and no `try` holds a `return`.
"""

import re
from contextlib import contextmanager
from random import Random

GLOBALS = {
    "data": {"n": 7, "s": "Hello, World", "list": [3, 1, 2], "deep": {"items": [{"id": 5}, {"id": 9}]}}
}

# A word in capitals is replaced by a random expression of that type. `x` and `y` are lambdas' integers.
_LEAVES = {
    "INT": "0; 1; 2; 3; 7; 12; -4; 0x1f; data.n; data.deep.items[-1].id; data['list'].2",
    "BOOL": "true; false; TRUE; (data.nope is null); (data.s == null)",
    "TEXT": r"'a'; ''; 'Ab c'; 'é,b,,c'; ' it''s '; '12'; 'x\\y'; data.s",
    "INTS": "[]; [1]; [3, 0, 2,]; data.list; range(4)",
    "DICT": "{'a': 1}; {'b': 2, 'a': 0}",
    "TIME": """toDateTime('2024-01-31T22:30:05Z'); fromUnixTimestamp(1700000000);
        toDateTime('2023-03-12 08:00:00')""",
    "MAYBE": "null; data.nope.deeper; 5",
    "SOUP": "0; 1; 2; 5; (3); true; false",
}
_FORMS = {
    "INT": """(INT + INT); (INT - INT); (INT * 3); (-(INT)); (length(TEXT) % 5); length(INTS);
        (BOOL ? INT : INT); (MAYBE ?? INT); position(TEXT, 'b'); positionCaseInsensitive(TEXT, 'B');
        indexOf(INTS, INT); min2(INT, INT); floor(INT / 2); round(INT / 3); if(BOOL, INT, INT);
        multiIf(BOOL, INT, BOOL, INT, INT); toInt(toString(INT)); (case when BOOL then INT else INT end);
        coalesce(MAYBE, MAYBE, INT); plus(INT, INT); (x -> x * 2)(INT); arrayCount((x -> x > PURE), INTS);
        arrayReduce((x, y) -> x - y, INTS, INT); length(keys(DICT)); JSONLength(jsonStringify(INTS));
        toUnixTimestamp(TIME) % 1000; toMonth(TIME); extract('hour', TIME); dateDiff('day', TIME, TIME);
        (INT, TEXT).1; length(splitByString(',', TEXT))""",
    "BOOL": """(INT < INT); (INT >= INT); (INT == INT); (TEXT != TEXT); (TEXT < TEXT); (BOOL and BOOL);
        (BOOL or BOOL); (not BOOL); (INT in INTS); (INT not in (1, 2)); (TEXT in TEXT); (TEXT like '%b_c');
        (TEXT ilike 'a%C'); (TEXT not like 'l'); (TEXT =~ '[a-c]+,?'); (TEXT =~* '^h|B');
        (INT between INT and INT); empty(TEXT); (MAYBE not between 1 and 6); notEmpty(INTS); has(INTS, INT);
        startsWith(TEXT, TEXT); (MAYBE is not null); (MAYBE == MAYBE); (INT == toString(INT));
        arrayExists((x -> x == PURE), INTS); JSONHas(DICT, 'b'); (TIME < TIME); isValidJSON(TEXT);
        (INT / 4 <= 1.5); (BOOL == BOOL)""",
    "TEXT": """(TEXT || TEXT); f'<{INT}:{TEXT}{MAYBE}>'; concat(INTS, BOOL, DICT); lower(TEXT); upper(TEXT);
        trim(TEXT); trimLeft(TEXT, 'a'); reverse(TEXT); substring(TEXT, INT, INT);
        replaceAll(TEXT, 'b', TEXT); toString(INT); replaceOne(TEXT, ',', '-');
        arrayStringConcat(INTS, TEXT); typeof(MAYBE); md5Hex(TEXT); toString(TIME);
        base64Decode(base64Encode(TEXT)); extractRegex(TEXT, '([a-z])[a-z]'); (BOOL ? TEXT : TEXT);
        formatDateTime(TIME, '%F %T %j %a'); decodeURLComponent(encodeURLComponent(TEXT))""",
    "INTS": """[INT, INT]; arrayPushBack(INTS, INT); arrayPushFront(INTS, INT); arrayPopBack(INTS);
        values(DICT); arrayPopFront(INTS); arrayReverse(INTS); arrayMap((x -> x + PURE), INTS); keys(INTS);
        range(1, 3); arrayFilter((x -> { return x != PURE }), INTS); jsonParse(jsonStringify(INTS))""",
    "DICT": "{'a': INT, 'c': INT}; {concat('k', INT): INT}; jsonParse(jsonStringify(DICT))",
    "TIME": """addDays(TIME, length(TEXT)); dateAdd('month', 1, TIME); toStartOfWeek(TIME);
        dateTrunc('hour', TIME)""",
    "MAYBE": "(INTS)[2]; (INTS)[-1]; (DICT).b; (DICT)?.['a']; JSONExtractInt(jsonStringify(DICT), 'c'); INT",
    # Without brackets, so that precedence decides.
    "SOUP": """SOUP + SOUP; SOUP - SOUP; SOUP * SOUP; SOUP < SOUP; SOUP == SOUP; SOUP >= SOUP;
        SOUP and SOUP; SOUP or SOUP; not SOUP; - SOUP; SOUP ?? SOUP; SOUP is null; SOUP ? SOUP : SOUP;
        (SOUP between 1 and 2)""",
}
_VARIABLE_TYPES = ("INT", "INT", "BOOL", "TEXT", "INTS", "DICT")
_HOLE = re.compile(rf"\b({'|'.join([*_LEAVES, 'PURE'])})\b")


def program(seed):
    return _Writer(Random(seed)).program()


class _Writer:
    def __init__(self, random):
        self.random = random
        self.variables = [("top", "INT")]
        self.functions = []
        self.names = 0

    def program(self):
        lines = ["let top := 2;"]
        for _ in range(self.random.randint(0, 2)):
            lines.append(self.function())
        lines += [self.statement(2) for _ in range(self.random.randint(1, 6))]
        results = [name for name, _ in self.variables]
        return "\n".join([*lines, self.fill(f"return [{', '.join(results)}, SOUP, TEXT, BOOL]", 3)])

    def fill(self, template, depth=2):
        return _HOLE.sub(lambda hole: self.expression(hole[0], depth), template)

    def expression(self, kind, depth):
        if kind == "PURE":
            return self.random.choice(["1", "2", "top"])
        if depth and self.random.random() < 0.8:
            return self.fill(self.pick(_FORMS[kind]), depth - 1)
        names = [name for name, its_kind in self.variables if its_kind == kind]
        return self.random.choice(names) if names and self.random.random() < 0.6 else self.pick(_LEAVES[kind])

    def pick(self, choices):
        return self.random.choice(choices.split(";")).strip()

    @contextmanager
    def scope(self, *variables):
        outer, self.variables = self.variables, [*self.variables, *variables]
        yield
        self.variables = outer

    def new_name(self):
        self.names += 1
        return f"v{self.names}"

    def block(self, depth, *variables, ending=""):
        with self.scope(*variables):
            body = [self.statement(depth - 1) for _ in range(self.random.randint(1, 3))]
            return f"{{ {' '.join(body)} {self.fill(ending)} }}"

    def function(self):
        name, first, second = self.new_name(), self.new_name(), self.new_name()
        body = self.block(2, (first, "INT"), (second, "TEXT"), ending="return INT")
        self.functions.append(name)
        return f"fun {name}({first}, {second}) {body}"

    def statement(self, depth):
        if depth > 0 and self.random.random() < 0.5:
            return self.compound(depth)
        name, kind = self.random.choice(self.variables)
        choices = ["print(TEXT, INTS, MAYBE, (BOOL, TEXT));", f"{name} := {kind};"]
        choices += [f"{name}.z := INT;", f"{name}['a'] := INT;"] * (kind == "DICT")
        choices += [f"if (notEmpty({name})) {{ {name}[1] := INT; }}"] * (kind == "INTS")
        choices += [f"print({f}(INT, TEXT) - {f}(INT, TEXT));" for f in self.functions]
        if self.random.random() < 0.6:
            return self.fill(self.random.choice(choices))
        name, kind = self.new_name(), self.random.choice(_VARIABLE_TYPES)
        declaration = self.fill(f"let {name} := {kind};")
        self.variables.append((name, kind))
        return declaration

    def compound(self, depth):
        a, b, fill = self.new_name(), self.new_name(), self.fill
        match self.random.randrange(6):
            case 0:
                return fill("if (BOOL) ") + self.block(depth) + fill(" else if (INT) ") + self.block(depth)
            case 1:
                return fill(f"for (let {a}, {b} in INTS) ") + self.block(depth, (a, "INT"), (b, "INT"))
            case 2:
                return fill(f"for (let {a}, {b} in DICT) ") + self.block(depth, (a, "TEXT"), (b, "INT"))
            case 3:
                return f"for (let {a} := 0; {a} < 2; {a} := {a} + 1) {self.block(depth)}"
            case 4:
                return f"let {a} := 2; while ({a}) {self.block(depth, ending=f'{a} := {a} - 1')}"
        body = self.block(depth, ending="if (BOOL) { throw if(BOOL, Error('a'), RetryError('b', INTS)) }")
        return f"try {body} catch (e: RetryError) {{ print(e.payload) }} catch ({a}) {{ print({a}) }}"
