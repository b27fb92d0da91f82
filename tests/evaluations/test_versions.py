"""Filters on version numbers."""

from datetime import UTC

import pytest

from assay.errors import InvalidInput
from assay.evaluations.filters import Filter
from assay.events.event import Event

VERSIONS = ["0.0.3", "0.0.4", "0.2.3", "0.3", "1.2.0", "v1.2.3-beta", "1.2.10", "1.10", "2", "next", None]


@pytest.mark.parametrize(
    ("operator", "value", "taken"),
    [
        ("semver_eq", "1.2", "1.2.0"),
        ("semver_neq", "0.0.3", "0.0.4 0.2.3 0.3 1.2.0 v1.2.3-beta 1.2.10 1.10 2"),
        ("semver_gt", "1.2.3", "1.2.10 1.10 2"),
        ("semver_gte", "1.10.0", "1.10 2"),
        ("semver_lt", "0.2.3", "0.0.3 0.0.4"),
        ("semver_lte", "0.0.4", "0.0.3 0.0.4"),
        ("semver_tilde", "1.2.3", "v1.2.3-beta 1.2.10"),
        ("semver_caret", "1.2.3", "v1.2.3-beta 1.2.10 1.10"),
        ("semver_caret", "0.2.0", "0.2.3"),
        ("semver_caret", "0.0.3", "0.0.3"),
        ("semver_wildcard", "1.2.*", "1.2.0 v1.2.3-beta 1.2.10"),
        ("semver_wildcard", ["0.0.*", "2.*"], "0.0.3 0.0.4 2"),
    ],
)
def test_versions_are_compared_number_by_number(operator, value, taken):
    matches = Filter(key="app", operator=operator, value=value).matcher(UTC)
    assert [each for each in VERSIONS if matches(Event("", "", "", 0, {"app": each}, 0))] == taken.split()


@pytest.mark.parametrize("value", ["latest", "", 1.10, None])
def test_a_value_that_is_no_version_is_refused(value):
    with pytest.raises(InvalidInput, match="Give a version as text"):
        Filter.parse({"key": "app", "operator": "semver_gt", "value": value})
