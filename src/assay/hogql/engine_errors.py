"""ClickHouse's errors, in the user's terms and without the SQL that was printed for it."""

import re
from collections.abc import Mapping

from assay.errors import InvalidInput

READ_AS_ARRAY = "Read a JSON array with JSONExtract(x, 'Array(String)')."

_NARROW = "Narrow the time range, name the event, or read fewer rows."
_TOO_COMPLEX = "The query is too large or too deeply nested. Split it into smaller ones."
_WHOLE_MESSAGES = {
    "TIMEOUT_EXCEEDED": f"The query ran out of time. {_NARROW}",
    "TOO_SLOW": f"The query would run out of time. {_NARROW}",
    "MEMORY_LIMIT_EXCEEDED": f"The query ran out of memory. {_NARROW}",
    "TOO_MANY_ROWS_OR_BYTES": "The result is too large. Select fewer rows, or shorter values.",
    "QUERY_WAS_CANCELLED": "The query was cancelled.",
    "SYNTAX_ERROR": "ClickHouse cannot run a query of this form.",
    "INVALID_JOIN_ON_EXPRESSION": "This JOIN needs an ON that equates a value from each side.",
    **dict.fromkeys(
        ("TOO_DEEP_RECURSION", "TOO_DEEP_AST", "TOO_BIG_AST", "TOO_DEEP_SUBQUERIES"), _TOO_COMPLEX
    ),
}
_ADVICE = {
    "NOT_AN_AGGREGATE": "Add it to GROUP BY, or wrap it in an aggregate such as any().",
    **dict.fromkeys(
        ("NO_COMMON_TYPE", "ILLEGAL_TYPE_OF_ARGUMENT", "TYPE_MISMATCH"),
        "Convert a value with toFloat(), toInt(), toString() or toDateTime().",
    ),
}
_PREFIX = re.compile(r"^.*?DB::\w*Exception: ", re.DOTALL)
_QUOTED_SQL = re.compile(
    r"[:.,]?\s*\b(?:in scope|in query|while executing|while processing|in expression|look at http|SELECT\s)"
    r".*|\s+\([A-Z_]+\).*|(?<=its signature) \(.*",
    re.DOTALL | re.IGNORECASE,
)
_NEEDS_ARRAY = re.compile("must be (?:an )?array", re.IGNORECASE)
_GENERATED_NAME = re.compile(r"(?:\w+\.)*(_c\d+)\b")


def explain(name: str, message: str, labels: Mapping[str, str]) -> InvalidInput:
    """`name` is ClickHouse's name for the error, such as NOT_AN_AGGREGATE."""
    detail = _WHOLE_MESSAGES.get(name)
    if detail is None:
        cause = _QUOTED_SQL.sub("", _PREFIX.sub("", message, count=1), count=1)
        cause = _GENERATED_NAME.sub(lambda found: labels.get(found[1], found[1]), cause)
        advice = READ_AS_ARRAY if _NEEDS_ARRAY.search(cause) else _ADVICE.get(name, "")
        detail = f"{cause[:500].rstrip('. ')}. {advice}".rstrip()
    return InvalidInput(detail, code=name.lower())
