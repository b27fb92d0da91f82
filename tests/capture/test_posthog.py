import json
from uuid import UUID

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from assay.capture import limits
from assay.capture.batch import REPAIRS
from assay.capture.posthog import read_batch, v1_answer, v1_results
from assay.errors import InvalidInput, TooLarge
from tests.capture.recordings import RECEIVED_AT
from tests.events.json_values import json_values

ID = "01a2d5a8-c1f9-7a01-baf8-d5ebb131cf6e"
NINE = 1_798_880_400_000_000
EVENT = {"event": "$ai_generation", "uuid": ID, "distinct_id": "ann", "timestamp": "2027-01-02T09:00:00Z"}
NEIGHBOUR = {"event": "signed_up", "properties": {"plan": 'pro "[{\\'}}


def read(document):
    return read_batch(json.dumps(document).encode(), RECEIVED_AT)


def read_one(**fields):
    (event,) = read({"batch": [{**EVENT, **fields}]}).events
    return event


@pytest.mark.parametrize(
    "document",
    [
        {"api_key": "phc_1", "batch": [EVENT]},
        {"token": "phc_1", "batch": [EVENT]},
        {"api_key": None, "batch": [{**EVENT, "api_key": "phc_1"}]},
        {**EVENT, "api_key": "phc_1"},
        [{**EVENT, "properties": {"token": "phc_1"}}],
    ],
)
def test_every_form_of_body_gives_its_token_and_event(document):
    batch = read(document)
    assert batch.token == "phc_1"
    assert [(event.uuid, event.distinct_id, event.timestamp) for event in batch.events] == [(ID, "ann", NINE)]


@pytest.mark.parametrize("body", [b"", b"data=e30", b'{"batch": 3}', b"7", b'{"batch": [' + b"[" * 5000])
def test_a_body_that_holds_no_events_is_refused(body):
    with pytest.raises(InvalidInput):
        read_batch(body, RECEIVED_AT)


def nested(levels, core):
    return nested(levels - 1, [core]) if levels else core


@pytest.mark.parametrize(
    ("odd", "repaired", "repair"),
    [
        (b"NaN", None, "not_finite"),
        (b"-Infinity", None, "not_finite"),
        (b"1e999", None, "not_finite"),
        (rb'"a\ud83d"', "a\ufffd", "invalid_text"),
        (rb'{"\udc00": "\ud83d\ude00"}', {"\ufffd": "😀"}, "invalid_text"),
        (b'"a\xff"', "a\ufffd", "invalid_text"),
        (b"9" * 30, "9" * 30, "huge_integer"),
        (b"-" + b"9" * 5000, "-" + "9" * 5000, "huge_integer"),
        (b"[" * 500 + b"]" * 500, nested(98, "[nested too deeply]"), "too_deep"),
        (b"[" * 1000 + b"]" * 1000, nested(98, "[nested too deeply]"), "too_deep"),
        (b"[" * 100_000 + b"]" * 100_000, nested(98, "[nested too deeply]"), "too_deep"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_an_odd_value_is_repaired_and_its_neighbours_are_untouched(odd, repaired, repair):
    document = {"batch": [NEIGHBOUR, {**EVENT, "properties": {"odd": "ODD", "after": 1}}, NEIGHBOUR]}
    batch = read_batch(json.dumps(document).encode().replace(b'"ODD"', odd), RECEIVED_AT)
    mended = {"odd": repaired, "after": 1, REPAIRS: [repair]}
    assert [event.properties for event in batch.events] == [
        NEIGHBOUR["properties"],
        mended,
        NEIGHBOUR["properties"],
    ]
    assert json.loads(v1_answer(v1_results(batch.events), batch.refusals))["results"][ID] == {
        "result": "warning",
        "details": "repaired",
    }


def test_deep_and_large_values_within_the_limits_are_kept_exactly():
    properties = {"deep": nested(90, 1), "large": 2**64 - 1}
    assert read_one(properties=properties).properties == properties


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"event": "$ai_evaluation"}, "reserved_event_name"),
        ({"event": ""}, "invalid_event_name"),
        ({"event": ["x"]}, "invalid_event_name"),
        ({"event": "x" * 201}, "invalid_event_name"),
        ({"properties": [1]}, "invalid_properties"),
    ],
)
def test_a_refused_event_is_named_and_its_neighbour_is_kept(fields, reason):
    batch = read({"batch": [{**EVENT, **fields}, NEIGHBOUR]})
    assert [event.event for event in batch.events] == ["signed_up"]
    assert json.loads(v1_answer(v1_results(batch.events), batch.refusals))["results"][ID] == {
        "result": "drop",
        "details": reason,
    }


@pytest.mark.parametrize(
    ("limit", "value", "message"),
    [("MAX_BATCH_EVENTS", 2, "3 events"), ("MAX_VALUES", 9, "9 values")],
)
def test_too_much_in_one_request_is_refused(limit, value, message, monkeypatch):
    monkeypatch.setattr(limits, limit, value)
    for document in ({"batch": [EVENT] * 3}, [EVENT] * 3):
        with pytest.raises(TooLarge, match=message):
            read(document)


def test_ids_become_uuids_that_a_retry_repeats():
    assert read_one(uuid=ID.upper().replace("-", "")).uuid == ID
    assert read_one(uuid="order-1").uuid == read_one(uuid="order-1").uuid != read_one(uuid="order-2").uuid


@pytest.mark.parametrize("sent", [None, "", str(UUID(int=0)), {}])
def test_events_without_an_id_are_not_taken_for_one_another(sent):
    assert read_one(uuid=sent).uuid != read_one(uuid=sent).uuid


@pytest.mark.parametrize(
    "sent", ["2027-01-02T18:00:00+09:00", "2027-01-02 09:00:00", NINE // 10**6, NINE / 1000, str(NINE * 1000)]
)
def test_the_client_s_time_is_kept(sent):
    event = read_one(timestamp=sent)
    assert (event.timestamp, event.stamped_on_arrival) == (NINE, False)


@pytest.mark.parametrize(
    "sent", [None, "soon", "2027-01-04T00:00:00Z", "0001-01-01T00:00:00+14:00", 1e300, []]
)
def test_an_unusable_time_becomes_the_arrival(sent):
    event = read_one(timestamp=sent)
    assert (event.timestamp, event.stamped_on_arrival) == (RECEIVED_AT, True)
    assert not read_one(timestamp=sent, uuid=None).stamped_on_arrival


def test_unix_time_as_text_is_not_taken_for_a_date():
    assert read_one(timestamp="1701010100000").timestamp == 1_701_010_100_000_000


def test_without_a_user_the_trace_stands_in():
    assert read_one(distinct_id=42).distinct_id == "42"
    assert read_one(distinct_id=None, properties={"$ai_trace_id": "t"}).distinct_id == "t"


def test_a_generation_gets_its_tools_parameters_and_session():
    calls = [{"function": {"name": name}} for name in ("search", "book")]
    sent = {
        "$ai_output_choices": [{"role": "assistant", "tool_calls": calls}],
        "$ai_model_parameters": {"temperature": 0, "stream": True, "max_completion_tokens": 9},
    }
    assert read_one(properties=sent, session_id="web-1").properties == sent | {
        "$ai_tools_called": "search,book",
        "$ai_tool_call_count": 2,
        "$ai_temperature": 0,
        "$ai_stream": True,
        "$ai_max_tokens": 9,
        "$session_id": "web-1",
    }


READ_PROPERTIES = (
    "model provider input_tokens output_tokens cache_read_input_tokens cache_reporting_exclusive trace_id"
    " input_token_price input_cost_usd total_cost_usd output_choices model_parameters"
)
properties = st.dictionaries(st.sampled_from([f"$ai_{key}" for key in READ_PROPERTIES.split()]), json_values)


@settings(derandomize=True, max_examples=150, deadline=None)
@given(properties, st.dictionaries(st.sampled_from([*EVENT, "properties"]), json_values, max_size=2))
def test_any_value_in_any_field_is_stored_or_refused(properties, fields):
    batch = read({"batch": [{**EVENT, "properties": properties, **fields}, NEIGHBOUR]})
    assert len(batch.events) + len(batch.refusals) == 2
    assert batch.events[-1].properties == NEIGHBOUR["properties"]
    for event in batch.events:
        assert str(UUID(event.uuid)) == event.uuid
        assert 0 < event.timestamp <= RECEIVED_AT + limits.MAX_CLOCK_LEAD
        assert json.loads(msgspec.json.encode(event.properties)) == event.properties
