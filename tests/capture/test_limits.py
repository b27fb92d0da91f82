import json
import tracemalloc

import pytest
from hypothesis import given
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from assay.capture import limits, value_count
from assay.capture.batch import REPAIRS, SENT_TIMESTAMP
from assay.capture.otlp import read_traces
from assay.capture.posthog import read_batch, read_event
from assay.errors import TooLarge
from assay.events.exchange import Exchange
from assay.events.ids import MAX_ID_LENGTH, shortened_id
from tests.capture.recordings import RECEIVED_AT
from tests.capture.test_otlp import CHAT, JSON, PROTOBUF, START, export, span
from tests.capture.test_over_http import post, refusals
from tests.capture.test_posthog import EVENT, NEIGHBOUR, read, read_one
from tests.events.json_values import json_values
from tests.support.client import generation

LONG = "x" * MAX_ID_LENGTH + "y"
IDS = ["$ai_trace_id", "$ai_session_id", "$ai_span_id", "$ai_parent_id", "$session_id"]
NAMES = [
    "$ai_model",
    "$ai_provider",
    "$ai_span_name",
    "$ai_trace_name",
    "$ai_prompt_name",
    "$ai_prompt_version",
]


@pytest.mark.parametrize("key", IDS + NAMES)
def test_a_long_id_or_name_is_shortened_and_says_so(key):
    assert read_one(properties={key: LONG[1:]}).properties == {key: LONG[1:]}
    repair = "long_id" if key in IDS else "long_name"
    assert read_one(properties={key: LONG}).properties == {key: shortened_id(LONG), REPAIRS: [repair]}
    assert len(read_one(properties={key: [LONG]}).text(key)) < 200


def test_long_users_and_keys_stay_apart():
    event = read_one(distinct_id=LONG, properties={LONG: 1, LONG + "z": 2})
    assert event.distinct_id == shortened_id(LONG) != shortened_id(LONG + "z")
    assert event.properties == {
        shortened_id(LONG): 1,
        shortened_id(LONG + "z"): 2,
        REPAIRS: ["long_id", "long_key"],
    }


def test_a_span_s_ids_and_names_are_shortened_alike():
    sent = span({**CHAT, "user.id": LONG, "gen_ai.request.model": LONG, LONG: 1}, name=LONG)
    [event] = export(sent).batch.events
    assert {event.distinct_id, event.text("$ai_model"), event.text("$ai_span_name")} == {shortened_id(LONG)}
    assert event.properties[REPAIRS] == ["long_id", "long_key", "long_name"]


def test_an_import_keeps_the_repairs_made_to_its_file():
    fields = {**EVENT, "distinct_id": LONG, "properties": {REPAIRS: ["not_finite"]}}
    assert read_event(fields, RECEIVED_AT, "import").properties[REPAIRS] == ["long_id", "not_finite"]


def test_a_replaced_timestamp_is_kept_on_the_event():
    assert read_one(timestamp="2028-01-02T09:00:00Z").properties[SENT_TIMESTAMP] == "2028-01-02T09:00:00Z"
    assert SENT_TIMESTAMP not in read_one().properties | read_one(timestamp=None).properties
    [event] = export(span(CHAT, startTimeUnixNano=str(2 * START))).batch.events
    assert (event.timestamp, event.properties[SENT_TIMESTAMP]) == (RECEIVED_AT, 2 * START)


def values_within(value):
    if type(value) not in (list, dict):
        return 0
    items = list(value.values()) if type(value) is dict else value
    return max(1, len(items)) + sum(map(values_within, items))


@given(json_values)
def test_json_values_are_counted_and_texts_are_not(value):
    document = [value, json.dumps(value), 'a,"[\\', "\\", {'{",': json.dumps(json.dumps([value, ","]))}]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(value_count, "_PIECE_SIZE", 3)
        assert value_count.json_values(json.dumps(document).encode()) == values_within(document)


def test_a_text_of_five_million_numbers_keeps_its_batch():
    numbers = "1," * 5_100_000
    batch = read({"batch": [{**EVENT, "properties": {"$ai_input": numbers}}, NEIGHBOUR]})
    assert (len(batch.events), batch.events[0].properties["$ai_input"]) == (2, numbers)


def test_too_many_values_are_refused_before_they_are_parsed():
    body = b'{"batch": [' + b"[]," * 2_600_000 + b"[]]}"
    tracemalloc.start()
    try:
        with pytest.raises(TooLarge, match="5,000,000 values"):
            read_batch(body, RECEIVED_AT)
        assert tracemalloc.get_traced_memory()[1] < 4 * len(body)
    finally:
        tracemalloc.stop()


@pytest.fixture
def small_limits(monkeypatch):
    monkeypatch.setattr(limits, "MAX_VALUES", 1000)
    monkeypatch.setattr(limits, "MAX_EVENT_BYTES", 20_000)


def test_properties_sent_as_json_text_count_as_values(small_limits):
    event = {**EVENT, "properties": json.dumps({"numbers": [1] * 500})}
    with pytest.raises(TooLarge, match="1,000 values"):
        read({"batch": [event] * 20})


def as_protobuf(*attributes_of_spans):
    request = ExportTraceServiceRequest()
    spans = request.resource_spans.add().scope_spans.add().spans
    for number, attributes in enumerate(attributes_of_spans, start=1):
        added = spans.add(trace_id=b"t" * 16, span_id=number.to_bytes(8), start_time_unix_nano=START, kind=3)
        for key, text in attributes.items():
            added.attributes.add(key=key).value.string_value = text
    return request


@pytest.mark.parametrize("encoding", [JSON, PROTOBUF])
def test_text_in_spans_is_not_counted_and_json_text_is_unpacked_while_there_is_room(small_limits, encoding):
    messages = json.dumps([{"role": "user", "parts": [{"type": "text", "content": "Hi, J"}]}] * 150)
    attributes = {**CHAT, "notes": "\n\0,[" * 400, "gen_ai.input.messages": messages}
    if encoding == JSON:
        batch = export(*(span(attributes, number) for number in range(1, 5))).batch
    else:
        batch = read_traces(as_protobuf(*[attributes] * 4).SerializeToString(), PROTOBUF, RECEIVED_AT).batch
    assert [event.properties.get(REPAIRS) for event in batch.events] == [None, None, *[["kept_as_text"]] * 2]
    first, *_, last = [Exchange(event.properties).input_messages for event in batch.events]
    assert (len(first), first) == (150, last)


def test_values_deep_in_a_protobuf_attribute_are_counted(small_limits):
    request = as_protobuf(CHAT)
    values = (
        request.resource_spans[0].scope_spans[0].spans[0].attributes.add(key="a").value.array_value.values
    )
    for _ in range(1001):
        values.add()
    with pytest.raises(TooLarge, match="1,000 values"):
        read_traces(request.SerializeToString(), PROTOBUF, RECEIVED_AT)


@pytest.mark.parametrize("path", ["/batch/", "/i/v0/ai/batch/", "/e/"])
def test_a_batch_whose_events_were_all_refused_is_an_error(assay, path, small_limits):
    answer = post(assay, path, json.dumps([generation("x" * 20_000), {"event": "$ai_evaluation"}]))
    assert (answer.status_code, answer.json()["code"]) == (400, "ai_event_too_big")
    assert "limit is 20,000" in answer.json()["detail"]
    assert "Only Assay writes" in answer.json()["detail"]
    assert refusals(assay) == {"ai_event_too_big": 1, "reserved_event_name": 1}


def test_a_partly_refused_batch_names_what_was_refused(assay):
    odd = generation() | {"properties": [1]}
    answer = post(assay, "/batch/", json.dumps([generation(), odd])).json()
    assert (answer["status"], answer["refused"]) == (1, 1)
    assert [(each["uuid"], each["reason"]) for each in answer["refusals"]] == [
        (odd["uuid"], "invalid_properties")
    ]
    assert post(assay, "/batch/", "[]").json() == {"status": 1}


def test_v1_and_otlp_answer_400_where_a_200_would_hide_that_nothing_was_kept(assay):
    assert post(assay, "/i/v1/ai/events", '[{"event": ""}]').status_code == 400
    named = post(assay, "/i/v1/ai/events", json.dumps([EVENT | {"event": ""}]))
    assert named.json()["results"][EVENT["uuid"]]["result"] == "drop"
    request = as_protobuf(CHAT)
    request.resource_spans[0].scope_spans[0].spans[0].span_id = b""
    answer = post(assay, "/v1/traces", request.SerializeToString())
    assert (answer.status_code, answer.json()["code"]) == (400, "invalid_span")
    assert post(assay, "/v1/traces", as_protobuf({"http.route": "/"}).SerializeToString()).status_code == 200
