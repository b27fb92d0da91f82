"""Mutates real queries. `python -m tests.hogql.fuzz SECONDS` runs longer than the test does."""

import json
import random
import sys
import time
from itertools import count, pairwise
from pathlib import Path
from zoneinfo import ZoneInfo

from assay.hogql.compiler import compile_query
from assay.hogql.functions import allowed
from assay.hogql.tables import Catalogue
from assay.sql.catalogue import BARE_CATALOGUE, BARE_EVENTS
from assay.syntax.errors import SourceError
from assay.syntax.nodes import Constant
from assay.syntax.tokens import TokenKind, tokenize

LINES = Path(__file__).with_name("queries.jsonl").read_text().splitlines()
QUERIES = [json.loads(line)["query"] for line in LINES]
VALUES = [
    *(
        "NULL",
        "0",
        "-1",
        "1e999",
        "9" * 30,
        "''",
        "'\\\\'",
        "'0001-01-01'",
        "'\ud800'",
        "'1e999'",
        "true",
        "[]",
    ),
    *("(1, 2)", "[NULL]", "{name}", "{open}", "*", "properties", "uuid", "timestamp", "today()", "event"),
    *(
        "properties.$ai_is_error",
        "properties.a[1]",
        "(SELECT 1)",
        "x -> x",
        "INTERVAL 1 DAY",
        "count()",
        "1 AS z",
    ),
]
CLAUSES = [
    *(
        "WITH FILL",
        "WITH ROLLUP",
        "WITH CUBE",
        "OVER ()",
        "DISTINCT",
        "USING uuid",
        "LIMIT 1 BY 1",
        "::int",
        ".*",
    ),
    *(
        "IS TRUE",
        "FILTER (WHERE 1)",
        "EXCEPT SELECT 1",
        "WITH TIES",
        "OFFSET 1",
        ", numbers(2)",
        "GROUP BY ALL",
    ),
]
FUNCTIONS = list(allowed().values())
PLACEHOLDERS = {"name": Constant("polite"), "days": Constant(7), "open": None}


def _pieces(query):
    return [(token.kind, query[token.at : token.end]) for token in tokenize(query)[:-1]]


SEEDS = [_pieces(query) for query in QUERIES if "f'" not in query]


def _call(chance):
    function = chance.choice(FUNCTIONS)
    arguments = chance.choices(
        VALUES, k=chance.randint(function.fewest, function.most or function.fewest + 2)
    )
    return f"{function.name}({', '.join(arguments)})"


def mutant(seed):
    chance = random.Random(seed)
    if seed % 4 == 0:
        operator = chance.choice(["=", "<", "IN", "LIKE", "+", "??", "||", "AND", ","])
        return f"SELECT {_call(chance)} {operator} {chance.choice(VALUES)} FROM events"
    pieces = list(chance.choice(SEEDS))
    for _ in range(chance.randint(1, 2)):
        at = chance.randrange(len(pieces))
        if pieces[at][0] in (TokenKind.STRING, TokenKind.NUMBER):
            pieces[at] = (TokenKind.STRING, chance.choice([_call(chance), *chance.choices(VALUES, k=3)]))
        else:
            other = chance.choice(SEEDS)
            start = chance.randrange(len(other))
            spliced = chance.choice(
                [other[start : start + chance.randint(0, 4)], [(None, chance.choice(CLAUSES))]]
            )
            pieces[at : at + chance.randint(0, 2)] = spliced
    return "".join(
        text if text == "." or before == "." else f" {text}"
        for (_, before), (_, text) in pairwise([(None, ""), *pieces])
    )


def compiled(query, catalogue):
    """None if the query is refused with one of our own errors."""
    try:
        return compile_query(query, catalogue, ZoneInfo("Asia/Tokyo"), PLACEHOLDERS)
    except SourceError:
        return None


if __name__ == "__main__":
    events_only = Catalogue([BARE_EVENTS], BARE_CATALOGUE.property_types)
    deadline, accepted = time.monotonic() + float(sys.argv[1]), 0
    for number in count():
        try:
            accepted += compiled(mutant(number), events_only) is not None
        except Exception as failure:
            print(repr(failure), ascii(mutant(number)))
        if time.monotonic() > deadline:
            break
    print(f"{number} queries, of which {accepted} compiled")
