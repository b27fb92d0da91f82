import json

import msgspec
import pytest
from google.protobuf import json_format
from hypothesis import given, settings
from hypothesis import strategies as st
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)

from assay.capture import limits
from assay.capture.batch import REPAIRS
from assay.capture.otlp import MISSING_TEXT, conventions, read_logs, read_traces
from assay.errors import InvalidInput, TooLarge
from assay.events.exchange import Exchange
from tests.capture import recordings
from tests.capture.recordings import RECEIVED_AT
from tests.events.json_values import json_values

PROTOBUF, JSON = "application/x-protobuf", "application/json"
START = (RECEIVED_AT - 10**6) * 1000
CHAT = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "gpt-4o"}
LLM = {"openinference.span.kind": "LLM"}


def any_value(value):
    if type(value) is list:
        return {"arrayValue": {"values": [any_value(item) for item in value]}}
    if type(value) is dict:
        return {"kvlistValue": {"values": pairs(value)}}
    names = {str: "stringValue", int: "intValue", float: "doubleValue", bool: "boolValue"}
    return {} if value is None else {names[type(value)]: value}


def pairs(attributes):
    return [{"key": key, "value": any_value(value)} for key, value in attributes.items()]


def span(attributes, number=1, **fields):
    ids = {"traceId": "ab" * 16, "spanId": f"{number:016x}"}
    times = {"startTimeUnixNano": str(START), "endTimeUnixNano": str(START + 250_000_000)}
    return {**ids, **times, "name": "call", "attributes": pairs(attributes), **fields}


def export(*spans, scope="app"):
    request = {"resourceSpans": [{"scopeSpans": [{"scope": {"name": scope}, "spans": spans}]}]}
    return read_traces(json.dumps(request).encode(), JSON, RECEIVED_AT)


def properties_of(attributes, **fields):
    (event,) = export(span(attributes, **fields)).batch.events
    return event.properties


def recorded(name):
    sent = recordings.load(name)
    return ExportTraceServiceRequest.FromString(
        recordings.decompress(sent.body, sent.headers.get("content-encoding", ""))
    )


def read(request):
    return read_traces(request.SerializeToString(), PROTOBUF, RECEIVED_AT)


@pytest.mark.parametrize(
    "name", ["otel-pydantic-tools", "otel-openinference-error", "otel-traceloop-old-tools"]
)
def test_both_encodings_give_the_same_events_under_the_same_uuids(name):
    request = recorded(name)
    events = read(request).batch.events
    assert read_traces(json_format.MessageToJson(request).encode(), JSON, RECEIVED_AT).batch.events == events
    assert len({event.uuid for event in events}) == recordings.load(name).stored_count


def test_an_agent_s_spans_form_a_trace_whose_tokens_count_once():
    first, tool, second, root = read(recorded("otel-pydantic-tools")).batch.events
    assert (tool.event, root.event, root.distinct_id) == ("$ai_span", "$ai_trace", "user-42")
    assert {event.text("$ai_parent_id") for event in (first, tool, second)} == {root.text("$ai_span_id")}
    assert tool.properties["$ai_input_state"] == {"city": "Lisbon"}
    assert root.properties["$ai_output_state"] == "It is 19 °C and sunny in Lisbon."
    assert [event.number("$ai_input_tokens") for event in (first, tool, second, root)] == [30, None, 30, None]
    assert first.properties["$ai_total_cost_usd"] == first.properties["operation.cost"]


def test_a_span_gives_its_time_error_and_own_attributes():
    raised = {"name": "exception", "attributes": pairs({"exception.message": "Slow down"})}
    found = properties_of({**CHAT, "plan": "pro", "session.id": 7}, status={"code": 2}, events=[raised])
    wanted = {"$ai_latency": 0.25, "$ai_is_error": True, "$ai_error": "Slow down", "$ai_session_id": "7"}
    assert found.items() >= {**wanted, "plan": "pro"}.items()


@pytest.mark.parametrize(
    ("prompt", "answer"),
    [
        ("Hi", '{"ok": true}'),
        (
            json.dumps({"messages": [{"role": "user", "content": "Hi"}]}),
            json.dumps({"choices": [{"message": {"role": "assistant", "content": '{"ok": true}'}}]}),
        ),
    ],
)
def test_openinference_s_plain_values_are_the_input_and_output(prompt, answer):
    found = properties_of({**LLM, "input.value": prompt, "output.value": answer})
    assert Exchange(found).user_text == "Hi"
    assert found["$ai_output_choices"] == [{"role": "assistant", "content": '{"ok": true}'}]


def test_flattened_messages_follow_their_numbers():
    sent = {f"llm.input_messages.{number}.message.content": str(number) for number in (10, 2, 1)}
    assert [message["content"] for message in properties_of(LLM | sent)["$ai_input"]] == ["1", "2", "10"]


@pytest.mark.parametrize(
    "sent",
    [
        {
            **LLM,
            "llm.output_messages.0.message.contents.0.message_content.type": "reasoning",
            "llm.output_messages.0.message.contents.0.message_content.text": "hm",
            "llm.output_messages.1.message.content": "Yes",
        },
        {
            "llm.request.type": "completion",
            "gen_ai.completion.0.role": "thinking",
            "gen_ai.completion.0.content": "hm",
            "gen_ai.completion.1.content": "Yes",
        },
    ],
)
def test_the_answer_is_the_first_choice_even_after_reasoning(sent):
    assert properties_of(sent)["$ai_output_choices"] == [{"content": "Yes", "reasoning_content": "hm"}]


@pytest.mark.parametrize(
    ("scope", "sent", "setting"),
    [
        ("opentelemetry.instrumentation.genai.openai", CHAT, "CAPTURE_MESSAGE_CONTENT=span_only"),
        ("opentelemetry.instrumentation.openai_v2", CHAT, "gen_ai_latest_experimental"),
        ("opentelemetry.instrumentation.openai.v1", CHAT, "TRACELOOP_TRACE_CONTENT=true"),
        ("openinference.instrumentation.openai", {**LLM, "input.value": "__REDACTED__"}, "HIDE_INPUTS=false"),
    ],
)
def test_a_generation_without_text_names_the_setting(scope, sent, setting):
    batch, reply, _ = export(span(sent), span(sent, 2), scope=scope)
    advice = batch.events[0].properties[MISSING_TEXT]
    assert setting in advice
    assert json.loads(reply) == {"partialSuccess": {"rejectedSpans": "0", "errorMessage": advice}}


@pytest.mark.parametrize(
    "name", ["otel-openinference-anthropic-thinking", "otel-traceloop-anthropic-thinking"]
)
def test_a_twin_in_a_request_of_its_own_is_no_second_generation(name):
    events = []
    for other in (0, 1):
        request = recorded(name)
        del request.resource_spans[0].scope_spans[other]
        events += read(request).batch.events
    assert [(event.event, event.number("$ai_input_tokens")) for event in events] == [
        ("$ai_generation", 42),
        ("$ai_span", None),
    ]
    assert "ANTHROPIC_OPEN_TELEMETRY_TRACES_CONTENT_MODE" in events[1].text(MISSING_TEXT)


def test_a_provider_sdk_s_span_with_text_is_a_generation():
    (event,) = export(span({**CHAT, "gen_ai.prompt": "Hi"}), scope="com.anthropic.sdk.python").batch.events
    assert event.event == "$ai_generation"


def test_calls_at_different_times_are_no_twins_though_their_response_ids_match():
    chat = {**CHAT, "gen_ai.response.id": "chatcmpl-1"}
    later = {"startTimeUnixNano": START + 10**9, "endTimeUnixNano": START + 2 * 10**9}
    spans = span({**chat, "gen_ai.prompt": "Hi"}), span(chat, 2), span(chat, 3, **later)
    assert [event.text("$ai_span_id")[-1] for event in export(*spans).batch.events] == ["1", "3"]


def test_odd_json_spans_cost_only_themselves():
    deep = "x"
    for _ in range(60):
        deep = [[deep]]
    odd = {**CHAT, "gen_ai.prompt": "Hi \ud83d", "score": float("nan"), "deep": deep}
    batch, reply, _ = export(span(odd), span(CHAT, 0), span(CHAT, 3, traceId="xyz"), 7, span(CHAT, 4))
    assert [event.properties.get(REPAIRS) for event in batch.events] == [
        ["invalid_text", "not_finite", "too_deep"],
        None,
    ]
    assert json.loads(reply)["partialSuccess"]["rejectedSpans"] == "3"


def test_odd_protobuf_spans_cost_only_themselves():
    request = recorded("otel-genai-tools")
    value = request.resource_spans[0].scope_spans[0].spans[0].attributes.add(key="deep").value
    for _ in range(200):
        value = value.array_value.values.add()
    body = request.SerializeToString().replace(b"sunny", b"s\xed\xa0\xbdy")
    batch, reply, _ = read_traces(body, PROTOBUF, RECEIVED_AT)
    (event,) = batch.events
    assert event.properties[REPAIRS] == ["invalid_text"]
    assert Exchange(event.properties).reply_text.endswith("\ufffdy in Lisbon.")
    assert ExportTraceServiceResponse.FromString(reply).partial_success.rejected_spans == 1


def test_a_span_over_the_limit_is_rejected_alone(monkeypatch):
    monkeypatch.setattr(limits, "MAX_EVENT_BYTES", 1000)
    batch = export(span({**CHAT, "gen_ai.prompt": "x" * 1000}), span(CHAT, 2)).batch
    assert (len(batch.events), [refusal.reason for refusal in batch.refusals]) == (1, ["ai_event_too_big"])


@pytest.mark.parametrize(
    ("body", "content_type"), [(b'{"resourceSpans": []}', PROTOBUF), (b'{"batch": []}', JSON), (b"[]", JSON)]
)
def test_a_body_that_is_no_otlp_is_refused(body, content_type):
    with pytest.raises(InvalidInput, match="not an OTLP request"):
        read_traces(body, content_type, RECEIVED_AT)


def test_logs_are_rejected_with_the_setting_that_moves_text_to_spans():
    request = {"resourceLogs": [{"scopeLogs": [{"logRecords": [{}, {}]}]}]}
    partial = json.loads(read_logs(json.dumps(request).encode(), JSON).reply)["partialSuccess"]
    assert partial["rejectedLogRecords"] == "2"
    assert "span_only" in partial["errorMessage"]


TABLES = conventions.CALL_PROPERTIES | conventions.CALL_JSON_PROPERTIES | conventions.STATE_PROPERTIES
LEAVES = (
    "0.role",
    "0.message.content",
    "0.message.contents",
    "0.contents.1.type",
    "1.tool_calls.0.name",
    "1.0.x",
)
KEYS = [keys[0] for keys in TABLES.values()] + ["input.value", "output.value", "gen_ai.system_instructions"]
KEYS += [
    f"{prefix}.{leaf}" for prefix in ("gen_ai.prompt", "llm.output_messages", "llm.tools") for leaf in LEAVES
]


@settings(derandomize=True, max_examples=150, deadline=None)
@given(
    st.sampled_from(["chat", "embeddings", "execute_tool"]),
    st.dictionaries(st.sampled_from(KEYS), json_values | json_values.map(json.dumps), max_size=6),
)
def test_any_value_in_any_attribute_gives_strict_json(operation, attributes):
    found = properties_of({"gen_ai.operation.name": operation, **attributes})
    assert json.loads(msgspec.json.encode(found)) == found


def test_a_protobuf_body_of_very_many_tiny_values_is_refused(monkeypatch):
    monkeypatch.setattr(limits, "MAX_VALUES", 10_000)
    request = recorded("otel-pydantic-tools")
    assert read(request).batch.events
    for _ in range(10_001):
        request.resource_spans[0].scope_spans[0].spans[0].events.add(time_unix_nano=2**63 - 1)
    with pytest.raises(TooLarge, match="10,000 values"):
        read(request)


def test_a_large_resource_cannot_be_multiplied_by_its_spans():
    spans = [span(CHAT, number) for number in range(1, 101)]
    group = {"resource": {"attributes": pairs({"notes": "x" * 2**20})}, "scopeSpans": [{"spans": spans}]}
    with pytest.raises(TooLarge, match="resource attributes"):
        read_traces(json.dumps({"resourceSpans": [group]}).encode(), JSON, RECEIVED_AT)


def test_of_a_span_without_ai_only_its_user_is_kept():
    request = span({"enduser.id": 7, "url.query": "private"})
    query = span({"enduser.id": 7}, 2, parentSpanId=request["spanId"])
    nobodys = span({"db.user": "shop", "user_agent.original": "curl"}, 3, traceId="cd" * 16)
    (event,) = export(query, request, nobodys).batch.events
    assert (event.event, event.distinct_id) == ("$assay_span_user", "7")
    assert event.properties == {"$ai_trace_id": request["traceId"], "$ai_span_id": request["spanId"]}


def test_every_span_that_names_a_user_of_a_shared_trace_is_kept():
    spans = [span({"user.id": user}, number) for number, user in enumerate(["ann", "bob", "ann"], 1)]
    assert [event.distinct_id for event in export(*spans).batch.events] == ["ann", "bob", "ann"]
