import pytest

from assay.errors import InvalidInput
from assay.operations import sizes
from assay.operations.context import Context, authenticate
from assay.operations.evaluations import create_evaluation
from assay.operations.operation import all_operations
from tests.support.client import generation

LONG_TEXT = "x" * (sizes.MAX_TEXT_LENGTH + 1)
LONG_LIST = [1] * (sizes.MAX_ITEMS + 1)
LIMITED_BY_THE_BODY = {"csv", "distinct_id", "trace_id"}


@pytest.fixture
def context(assay, server):
    return Context.open(server.services, authenticate(server.services, assay.key), assay.project_id)


def test_no_field_of_any_operation_is_unbounded(context):
    for operation in all_operations():
        for name, field in operation.request.model_fields.items():
            if name in sizes.BULK_FIELDS:
                has_own_limit = any(hasattr(rule, "max_length") for rule in field.metadata)
                assert has_own_limit or name in LIMITED_BY_THE_BODY, (operation.name, name)
                continue
            for value in (LONG_TEXT, LONG_LIST, [{"inner": LONG_TEXT}], {LONG_TEXT: 1}):
                with pytest.raises(InvalidInput) as refused:
                    operation.call(context, {name: value})
                assert refused.value.code == "too_large", (operation.name, name)


def test_no_schema_promises_more_than_the_general_limits():
    for operation in all_operations():
        schema = operation.request.model_json_schema()
        own = {
            name: field
            for name, field in schema.get("properties", {}).items()
            if name not in sizes.BULK_FIELDS
        }
        for properties in [own, *(each.get("properties", {}) for each in schema.get("$defs", {}).values())]:
            for name, field in properties.items():
                for choice in field.get("anyOf", [field]):
                    assert choice.get("maxLength", 0) <= sizes.MAX_TEXT_LENGTH, (operation.name, name)
                    assert choice.get("maxItems", 0) <= sizes.MAX_ITEMS, (operation.name, name)


def filtered(value):
    return {
        "name": "Filtered",
        "enabled": True,
        "evaluation_type": "hog",
        "evaluation_config": {"source": "return true"},
        "conditions": [{"properties": [{"key": "tenant", "value": value}]}],
    }


@pytest.mark.parametrize(
    ("value", "limit"),
    [(LONG_TEXT, "100,000 characters"), (LONG_LIST, "10,000 items"), ([LONG_TEXT[1:]] * 21, "2,000,000")],
    ids=["text", "list", "total"],
)
def test_an_oversized_filter_is_refused_by_name(assay, value, limit):
    error = assay.post("evaluations/", filtered(value), 400)
    assert (error["code"], error["attr"]) == ("too_large", "conditions__0__properties__0__value")
    assert limit in error["detail"]


def test_deep_nesting_is_refused(assay):
    value = 1
    for _ in range(sizes.MAX_DEPTH):
        value = [value]
    assert "levels of nesting" in assay.post("evaluations/", filtered(value), 400)["detail"]


def test_a_stored_filter_over_the_limits_still_runs_and_can_be_renamed(assay, context):
    tenants = [LONG_TEXT, *map(str, range(2 * sizes.MAX_ITEMS))]
    saved = create_evaluation(context, create_evaluation.request.parse(filtered(tenants)))
    evaluation = assay.patch(f"evaluations/{saved.id}/", {"name": "Renamed"})
    assay.send(generation(tenant=LONG_TEXT), generation(tenant="19999"), generation(tenant="other"))
    assert assay.settled(evaluation)["counts"]["pass"] == 2


def test_traces_can_be_filtered_by_thousands_of_values(assay):
    assay.send(generation(tenant="t-4999"), generation(tenant="other"), generation())
    assay.wait_until_stored()
    for operator, count in ("exact", 1), ("is_not", 2):
        wanted = {"key": "tenant", "operator": operator, "value": [f"t-{number}" for number in range(5000)]}
        found = assay.post("query/", {"query": {"kind": "TracesQuery", "properties": [wanted]}})
        assert len(found["results"]) == count
