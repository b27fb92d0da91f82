"""A property filter in a page's address, as `key`, `operator` and `value`, repeated for each filter."""

from itertools import zip_longest

from assay.server.web.forms import Fields, typed_value, value_text
from assay.server.web.visit import Visit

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


def property_filters(visit: Visit) -> list[Fields]:
    columns = map(visit.request.query_params.getlist, ("key", "operator", "value"))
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


def segment_filters(segment: Fields) -> list[Fields]:
    return [
        {"key": key, "operator": "is_not_set" if value is None else "exact", "value": value}
        for key, value in segment.items()
    ]
