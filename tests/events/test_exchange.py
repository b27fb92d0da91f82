import json

import pytest
from hypothesis import given, settings

from assay.events.exchange import Exchange
from assay.events.messages import Media, Message, Reasoning, Text, ToolCall, ToolResult
from assay.events.parts import text_of_parts
from tests.events.json_values import json_values

BASE64 = "iVBORw0KGgo" * 100
CALL = {"id": "c1", "type": "function", "function": {"name": "weather", "arguments": '{"city": "Köln"}'}}


def user(content):
    return {"role": "user", "content": content}


@pytest.mark.parametrize(
    ("value", "text"),
    [
        ([{"type": "text", "text": "a"}, {"type": "output_text", "text": "b"}], "a\nb"),
        ([{"type": "reasoning", "content": "hm"}, {"type": "text", "content": "a"}], "a"),
        ([{"type": "blob", "content": BASE64}, CALL], ""),
        (["a", "b"], None),
        ([{"type": "fruit"}], None),
        ([user("a")], None),
        ([], None),
        ("a", None),
    ],
)
def test_only_a_list_of_parts_has_a_text(value, text):
    assert text_of_parts(value) == text


@pytest.mark.parametrize(
    "sent",
    [
        [user("Hi")],
        user("Hi"),
        json.dumps([user("Hi")]),
        [user([{"type": "input_text", "text": "Hi"}])],
        [user('[{"type": "text", "text": "Hi"}]')],
        [{"role": "user", "parts": [{"type": "text", "content": "Hi"}]}],
        [{"role": "user", "parts": [{"text": "Hi"}]}],
        [{"type": "human", "content": "Hi"}],
        [{"type": "text", "text": "Hi"}],
        {"model": "m", "messages": [user("Hi")]},
        ["Hi"],
    ],
)
def test_every_shape_of_input_gives_the_same_transcript(sent):
    exchange = Exchange({"$ai_input": sent})
    assert (exchange.input_text, exchange.user_text, exchange.user_message_index) == ("user: Hi", "Hi", 0)


@pytest.mark.parametrize(
    "sent",
    [
        "Yes",
        [{"role": "assistant", "content": "Yes"}],
        [{"index": 0, "message": {"role": "assistant", "content": "Yes"}}],
        {"choices": [{"message": {"content": "Yes"}}]},
        {"candidates": [{"content": {"role": "model", "parts": [{"text": "Yes"}]}}]},
        {
            "output": [
                {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Yes"}]}
            ]
        },
        [{"role": "assistant", "content": None, "refusal": "Yes"}],
        [{"index": 0, "text": "Yes"}],
    ],
)
def test_every_shape_of_output_gives_the_same_message(sent):
    assert Exchange({"$ai_output_choices": sent}).output_messages == [Message("assistant", (Text("Yes"),))]


@pytest.mark.parametrize(
    "answer",
    ['{"role": "admin", "type": "staff"}', '{"type": "a", "message": {"to": "b"}}', "[1, 2]", "{oops"],
)
def test_an_answer_in_json_stays_as_the_model_wrote_it(answer):
    assert Exchange({"$ai_output": answer}).reply_text == answer


def test_a_bare_input_has_no_role_prefix():
    assert Exchange({"$ai_input": "Hi"}).input_text == "Hi"


def test_empty_properties_fall_back_in_order():
    exchange = Exchange({"$ai_input": [], "$ai_input_state": "in", "$ai_output": "", "$ai_output_state": 0})
    assert (exchange.raw_input, exchange.raw_output, exchange.reply_text) == ("in", 0, "0")


def test_instructions_lead_once_and_leave_the_index_alone():
    plain = Exchange({"$ai_instructions": "Be kind", "$ai_input": [user("Hi")]})
    repeated = [{"role": "system", "content": "Be kind"}, user("Hi")]
    assert (plain.input_text, plain.user_message_index) == ("system: Be kind\nuser: Hi", 0)
    assert Exchange({"$ai_instructions": "Be kind", "$ai_input": repeated}).input_text == plain.input_text


def test_the_reply_leaves_out_reasoning_and_tool_calls():
    content = [{"type": "thinking", "thinking": "hm"}, {"type": "text", "text": "Wait."}]
    exchange = Exchange(
        {"$ai_output_choices": [{"role": "assistant", "content": content, "tool_calls": [CALL]}]}
    )
    call = ToolCall("c1", "weather", {"city": "Köln"})
    assert exchange.output_messages[0].parts == (Reasoning("hm"), Text("Wait."), call)
    assert (exchange.reply_text, exchange.tool_calls) == ("Wait.", [call])
    assert exchange.output_text == '[reasoning: hm] Wait. [tool_call c1: weather({"city": "Köln"})]'


def test_a_built_in_tool_s_item_is_a_call_and_not_the_reply():
    search = {"type": "web_search_call", "id": "ws1", "action": {"query": "rain"}}
    exchange = Exchange({"$ai_output_choices": [search, {"role": "assistant", "content": "Yes"}]})
    assert exchange.reply_text == "Yes"
    assert exchange.tool_calls == [ToolCall("ws1", "web_search", {"query": "rain"})]


def test_a_call_listed_twice_counts_once():
    message = {"role": "assistant", "content": [CALL], "tool_calls": [CALL, {**CALL, "id": "c2"}]}
    assert [call.id for call in Exchange({"$ai_output_choices": [message]}).tool_calls] == ["c1", "c2"]


@pytest.mark.parametrize(
    "result",
    [
        {"role": "tool", "tool_call_id": "c1", "content": "19"},
        {"role": "user", "tool_call_id": "c1", "content": "19"},
        {"type": "function_call_output", "call_id": "c1", "output": "19"},
        user('{"type": "function_call_output", "call_id": "c1", "output": "19"}'),
        user([{"type": "tool_result", "tool_use_id": "c1", "content": [{"type": "text", "text": "19"}]}]),
        user([{"type": "tool_call_response", "id": "c1", "result": 19}]),
        user([{"type": "tool-result", "toolCallId": "c1", "output": {"type": "json", "value": 19}}]),
        user([{"toolResult": {"toolUseId": "c1", "content": "19"}}]),
    ],
)
def test_a_tool_result_is_never_what_the_user_wrote(result):
    exchange = Exchange(
        {"$ai_input": [user("Weather?"), {"role": "assistant", "tool_calls": [CALL]}, result]}
    )
    assert exchange.input_messages[2] == Message("tool", (ToolResult("c1", "19"),))
    assert (exchange.user_text, exchange.user_message_index) == ("Weather?", 0)
    assert exchange.input_text.endswith('assistant: [tool_call c1: weather({"city": "Köln"})]\ntool[c1]: 19')


def test_a_tool_that_lists_files_keeps_their_names():
    result = {"type": "tool_result", "content": [{"type": "file", "name": "notes.txt"}]}
    assert "notes.txt" in Exchange({"$ai_input": [user([result])]}).input_text


@pytest.mark.parametrize(
    "part",
    [
        {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{BASE64}"}},
        {"type": "image", "source": {"data": BASE64}},
        {"type": "blob", "modality": "image", "content": BASE64},
        {"inlineData": {"mimeType": "image/png", "data": BASE64}},
    ],
)
def test_an_image_becomes_a_marker(part):
    exchange = Exchange({"$ai_input": [user([{"type": "text", "text": "See"}, part])]})
    assert exchange.input_messages[0].parts == (Text("See"), Media("image"))
    assert exchange.input_text == "user: See [image]"


@pytest.mark.parametrize(
    "content",
    [
        f"![chart](data:image/png;base64,{BASE64})",
        [{"type": "hologram", "data": BASE64}],
        [{"type": "tool_result", "content": [{"type": "image", "data": BASE64}]}],
        [{"type": "tool_result", "content": json.dumps({"screenshot": BASE64})}],
        [{"type": "tool_use", "name": "save", "input": {"file": BASE64}}],
    ],
)
def test_base64_never_becomes_text(content):
    assert 10 < len(Exchange({"$ai_input": [user(content)]}).input_text) < 80


def test_every_form_of_tool_definition_reads_alike():
    schema = {"properties": {"city": {}, "unit": {}}, "required": ["city"]}
    flat = {"name": "weather", "description": "Now"}
    tools = [
        {"type": "function", "function": {**flat, "parameters": schema}},
        {**flat, "input_schema": schema},
        json.dumps({**flat, "inputSchema": schema}),
        {"function_declarations": [{**flat, "parameters": schema}]},
    ]
    assert [tool.summary for tool in Exchange({"$ai_tools": tools}).tools] == [
        "weather: Now (city, unit?)"
    ] * 4


def read_everything(value):
    exchange = Exchange(dict.fromkeys(("$ai_input", "$ai_output", "$ai_tools", "$ai_instructions"), value))
    texts = [exchange.input_text, exchange.output_text, exchange.reply_text, exchange.user_text]
    return texts + [tool.summary for tool in exchange.tools] + [call.name for call in exchange.tool_calls]


@settings(derandomize=True, max_examples=300, deadline=None)
@given(json_values)
def test_any_json_value_reads_as_text(value):
    for placed in (value, json.dumps(value), [user(value)], [user([value])], [{"tool_calls": [value]}]):
        assert all(type(text) is str for text in read_everything(placed))


def test_any_nesting_reads_as_text():
    value = "x"
    for _ in range(5000):
        value = [{"type": "tool_result", "content": value}]
    assert read_everything([user(value)])[0].endswith("[nested too deeply]")
    assert (
        "[nested too deeply]" in read_everything('[{"role":"user","content":' * 5000 + "1" + "}]" * 5000)[0]
    )
