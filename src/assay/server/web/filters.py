"""A property filter in a page's address, as `key`, `operator` and `value`, repeated for each filter."""

import re
from itertools import zip_longest

import msgspec
from starlette.datastructures import QueryParams

from assay.evaluations.kinds import KINDS
from assay.server.web.forms import Fields, typed_value, value_text

OPERATOR_NAMES = {
    "exact": "is",
    "is_not": "is not",
    "icontains": "contains",
    "not_icontains": "does not contain",
    "starts_with": "starts with",
    "ends_with": "ends with",
    "regex": "matches regex",
    "not_regex": "does not match regex",
    "gt": ">",
    "gte": "≥",
    "lt": "<",
    "lte": "≤",
    "between": "is between",
    "is_set": "is set",
    "is_not_set": "is not set",
}
_METADATA = ("distinct_id", "event")
_SHORTENED = re.compile(r'"?([^\\]*).*… [0-9A-F]{2,16}', re.DOTALL)
"""A long value in a diagnosis: the start of its JSON, taken here up to the first escape, then a hash."""


def property_filters(query: QueryParams) -> list[Fields]:
    columns = map(query.getlist, ("key", "operator", "value"))
    return [
        {
            "type": "event_metadata" if key.strip() in _METADATA else "event",
            "key": key.strip(),
            "operator": operator or "exact",
            "value": typed_value(value),
        }
        for key, operator, value in zip_longest(*columns, fillvalue="")
        if key.strip()
    ]


def filter_query(filters: list[Fields]) -> Fields:
    """The reverse of `property_filters`."""
    return {
        "key": [each["key"] for each in filters],
        "operator": [each["operator"] for each in filters],
        "value": [value_text(each["value"]) for each in filters],
    }


def segment_filters(segment: Fields, target: str) -> list[Fields]:
    """Filters that find a diagnosis's segment, and as little else as the page's operators allow."""
    return [_segment_filter(value, target) | {"key": key} for key, value in segment.items()]


def _segment_filter(value: object, target: str) -> Fields:
    if value is None:
        return {"operator": "is_not_set", "value": None}
    # A trace or session lists the values of its generations, where they differ.
    values = [value, *value] if isinstance(value, list) and KINDS[target].is_group else [value]
    texts = [each if isinstance(each, str) else msgspec.json.encode(each).decode() for each in values]
    starts = [_known_start(text) for text in texts]
    operator = "exact" if starts == texts else "starts_with"
    if len(starts) > 1:
        return {"operator": operator, "value": starts}
    return {"operator": operator, "value": value if isinstance(value, int | float) else starts[0]}


def _known_start(text: str) -> str:
    """The text itself or, where a diagnosis has shortened it, the part that it surely starts with."""
    shortened = _SHORTENED.fullmatch(text)
    return shortened[1] if shortened else text
