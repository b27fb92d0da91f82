import csv
import gzip
import io
import json
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from assay.capture.files import Options, Refused, Row, read_file


def read(data, name="log.csv", **options):
    """The events, and a line for each refusal."""
    data = data.encode() if isinstance(data, str) else data
    rows = list(read_file(io.BufferedReader(io.BytesIO(data)), name, Options(**options)))
    refused = [f"{row.place}: {row.detail}" for row in rows if isinstance(row, Refused)]
    return [row.fields for row in rows if isinstance(row, Row)], refused


def events_of(data, name="log.csv", **options):
    events, refused = read(data, name, **options)
    assert refused == []
    return events


def lines(*rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def says(role, content):
    return {"role": role, "content": content}


def exchange(event):
    return event["properties"]["$ai_input"], event["properties"]["$ai_output_choices"]


ASKED, ANSWERED = says("user", "Hi"), says("assistant", "Hello")
PAIR = {"prompt": "Hi", "response": "Hello"}
CLEAN = (
    'timestamp,user_id,prompt,response,latency,order_id\n2026-01-15 09:30:00,ann,"Hi, you",Hello,1.25,007\n'
)


def test_a_csv_row_becomes_a_generation():
    [event] = events_of(CLEAN)
    assert event == {
        "event": "$ai_generation",
        "uuid": event["uuid"],
        "distinct_id": "ann",
        "timestamp": "2026-01-15T09:30:00+00:00",
        "properties": {
            "$ai_input": [says("user", "Hi, you")],
            "$ai_output_choices": [ANSWERED],
            "$ai_latency": 1.25,
            "$ai_trace_id": event["uuid"],
            "order_id": "007",
        },
    }


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "Support chats, January\n\n" + CLEAN.replace("\n", "\n\n,,,\n  \n"),
        "sep=;\nDate;Time;User ID;Question;Answer;Latency (ms);Order ID;\n"
        "15.01.2026;09:30;ann;Hi, you;Hello;1250;007;",
        "order_id\tOUTPUT\tINPUT\tuser\tlatency\tcreated_at\n"
        "007\tHello\tHi, you\tann\t1,25\t15 Jan 2026 9:30 AM",
        'ts, userId, user, assistant, latency, order_id\n1/15/2026 9:30, ann, "Hi, you", Hello , 125e-2, 007',
        gzip.compress(CLEAN.encode()),
    ],
)
def test_a_table_as_people_save_it_gives_the_same_event(saved):
    assert events_of(saved) == events_of(CLEAN)


@settings(max_examples=60)
@given(
    st.lists(
        st.tuples(*[st.text('ab é,;|\t"\n{[', min_size=1).filter(lambda text: text == text.strip())] * 2)
    ),
    st.sampled_from(",;\t|"),
)
def test_any_text_survives_a_table(pairs, separator):
    csv.writer(table := io.StringIO(), delimiter=separator).writerows([("input", "output"), *pairs])
    assert list(map(exchange, events_of(table.getvalue()))) == [
        ([says("user", asked)], [says("assistant", answered)]) for asked, answered in pairs
    ]


def test_a_huge_cell_is_read_whole():
    [event] = events_of(f"input,output\n{'x' * 3_000_000},y")
    assert len(exchange(event)[0][0]["content"]) == 3_000_000


def test_cells_hold_messages_as_json_but_a_json_answer_stays_text():
    csv.writer(table := io.StringIO()).writerows([("messages", "reply"), (json.dumps([ASKED]), '{"ok": 1}')])
    assert exchange(events_of(table.getvalue())[0]) == ([ASKED], [says("assistant", '{"ok": 1}')])


def test_other_columns_become_numbers_only_where_nothing_is_lost():
    [event] = events_of("input,output,a,b,c,d,e,f\nx,y,12,0.5,3.10,12345678901234567890,TRUE,")
    others = {name: value for name, value in event["properties"].items() if name[0] != "$"}
    assert others == {"a": 12, "b": 0.5, "c": "3.10", "d": "12345678901234567890", "e": True}


@pytest.mark.parametrize(
    ("table", "options", "values"),
    [
        ("input;output;a;b;c\nx;y;4,5;4.5;1,234", {}, [4.5, 4.5, "1,234"]),
        ("input;output;a;b;c\nx;y;4,5;1.234;1,234", {"decimal_comma": True}, [4.5, "1.234", 1.234]),
        ('input,output,a,b,c\nx,y,"4,5",4.5,1.234', {}, ["4,5", 4.5, 1.234]),
    ],
)
def test_other_columns_take_a_decimal_comma_where_the_file_is_written_so(table, options, values):
    [event] = events_of(table, **options)
    assert [event["properties"][name] for name in "abc"] == values


def test_the_headers_of_files_that_were_joined_are_no_rows():
    assert len(events_of("Prompt,Response\na,b\nPrompt,Response\nc,d\n")) == 2


def test_an_error_column_that_says_no_is_no_error():
    cells = ["No", "FALSE", "0", "", "None", "Yes", "Timed out"]
    events = events_of("input,output,error\n" + "\n".join(f"a,b,{cell}" for cell in cells))
    assert [event["properties"].get("$ai_is_error") for event in events] == [None] * 5 + [True] * 2


def test_a_rows_own_keys_outrank_those_of_its_metadata():
    nested = {"metadata": {"prompt": "v3", "question": 7, "user_id": "ann"}, "usage": {"output": 20}}
    [event] = events_of(lines({"question": "Hi", "answer": "Hello"} | nested), "log.jsonl")
    assert (exchange(event), event["distinct_id"]) == (([ASKED], [ANSWERED]), "ann")
    assert [event["properties"][name] for name in ("prompt", "output", "metadata")] == [
        "v3",
        20,
        {"question": 7},
    ]


def test_each_bad_row_is_named_by_its_line_and_costs_only_itself():
    table = (
        b'input,output,input_tokens\n"a\nb",c,1\nd,e,1,2\nf,g,many\n"h"i,j,1\ncaf\xe9,k,1\n,,7\nl,m,"1,200"\n'
    )
    events, refused = read(table)
    assert [event["properties"]["$ai_input_tokens"] for event in events] == [1, 1200]
    causes = ["has 4 cells", "'many'", "quote", "--encoding", "neither an input"]
    assert [line.split(":")[0] for line in refused] == [f"line {number}" for number in range(4, 9)]
    assert all(cause in line for cause, line in zip(causes, refused, strict=True))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_asked_for_and_then_read(encoding):
    table = "input,output\ncafé,thé\n".encode(encoding)
    assert "--encoding" in read(table)[1][0]
    assert exchange(events_of(table, encoding=encoding)[0])[0] == [says("user", "café")]


def test_unusual_columns_are_named_by_options():
    table = "Frage,Antwort,time\nHi,Hello,1.5"
    assert "--input and --output" in read(table)[1][0]
    assert "'1.5' is not a date" in read(table, input="frage", output="Antwort")[1][0]
    assert "no 'when'" in read(table, input="frage", output="Antwort", timestamp="when")[1][0]
    [event] = events_of(table, input="frage", output="Antwort", timestamp="")
    assert (exchange(event), event["properties"]["time"]) == (([ASKED], [ANSWERED]), 1.5)


def test_two_columns_of_one_name_are_refused():
    assert "2 columns are named 'note'" in read("input,output,note,Note\na,b,c,d")[1][0]


def dated(text, **options):
    return read(f'input,output,date\na,b,"{text}"', **options)


@pytest.mark.parametrize(
    ("text", "options", "instant"),
    [
        ("01/02/2026", {"day_first": True}, "2026-02-01T00:00:00"),
        ("1/2/26 3:04 PM", {"day_first": False}, "2026-01-02T15:04:00"),
        ("02/02/2026", {}, "2026-02-02T00:00:00"),
        ("2026/01/02 09:30", {"day_first": True}, "2026-01-02T09:30:00"),
        ("202601020930", {}, "2026-01-02T09:30:00"),
        ("2026-07-02 09:30", {"zone": ZoneInfo("Europe/Berlin")}, "2026-07-02T07:30:00"),
        ("2026-01-02 09:30:00 UTC", {"zone": ZoneInfo("Asia/Tokyo")}, "2026-01-02T09:30:00"),
        ("Fri Jan 02 2026 09:30:00 GMT+0100 (CET)", {}, "2026-01-02T08:30:00"),
    ],
)
def test_dates_are_read_as_meant(text, options, instant):
    assert dated(text, **options)[0][0]["timestamp"] == f"{instant}+00:00"


@pytest.mark.parametrize(
    "text", ["yesterday", "46037.4", "Jan 2026", "09:30", "2026-02-30", "2026-01-02 09:30 CST"]
)
def test_an_unreadable_date_refuses_its_row(text):
    events, [refused] = dated(text)
    assert not events and refused.startswith(f"line 2: {text!r} is not a date")


@pytest.mark.parametrize("text", ["01/02/2026", "26/01/15", "09:30 1.2.2026"])
def test_an_ambiguous_date_asks_for_an_option(text):
    events, [refused] = dated(text)
    assert not events and refused.startswith("line 2") and "--day-first or --month-first" in refused


def test_an_ambiguous_number_asks_for_an_option():
    table = "input;output;latency\na;b;1,250"
    assert "--decimal-comma" in read(table)[1][0]
    read_as = [
        events_of(table, decimal_comma=comma)[0]["properties"]["$ai_latency"] for comma in (True, False)
    ]
    assert read_as == [1.25, 1250]


@pytest.mark.parametrize(
    "row",
    [
        {"messages": [ASKED, ANSWERED]},
        {"messages": [ASKED], "response": "Hello"},
        {"messages": [ASKED, ANSWERED], "response": ANSWERED},
        {"prompt": "Hi", "completion": "Hello"},
        {"input": [ASKED], "output": [ANSWERED]},
        {"message": "A model was called", "metadata": PAIR},
        {"instruction": "Hi", "input": "", "output": "Hello"},
        {"conversations": [{"from": "human", "value": "Hi"}, {"from": "gpt", "value": "Hello"}]},
        {"messages": [says("Customer", "Hi"), says("agent", "Hello")]},
        {"messages": repr([ASKED, ANSWERED])},
        {"input": repr([ASKED]), "output": repr(ANSWERED)},
        {"request": {"messages": [ASKED]}, "response": {"body": {"choices": [{"message": ANSWERED}]}}},
        {
            "request": json.dumps({"messages": [ASKED]}),
            "response": json.dumps({"choices": [{"message": ANSWERED}]}),
        },
        {"request": {"model": "m", "input": "Hi"}, "response": {"type": "message", "id": "1"} | ANSWERED},
    ],
)
@pytest.mark.parametrize("indent", [None, 2])
def test_every_kind_of_chat_log_gives_the_same_exchange(row, indent):
    [event] = events_of(json.dumps(row, indent=indent), "log.json")
    assert exchange(event) == ([ASKED], [ANSWERED])


@pytest.mark.parametrize(
    ("answer", "text"), [(0, "0"), (False, "false"), ("{'a': 1}", "{'a': 1}"), ("{'a' or {1}", "{'a' or {1}")]
)
def test_an_answer_that_is_no_message_is_kept_as_text(answer, text):
    [event] = events_of(lines({"prompt": "Hi", "response": answer}), "log.jsonl")
    assert exchange(event)[1] == [says("assistant", text)]


def test_messages_whose_text_has_an_unknown_key_are_refused():
    turns = [{"role": "user", "body": "Hi"}, {"role": "assistant", "body": "Hello"}]
    assert read(lines({"messages": turns}), "log.jsonl") == (
        [],
        ["line 1: A message has the keys 'role, body'. Put its text under `content`."],
    )


def test_a_request_and_response_give_model_tokens_and_time():
    request = {"model": "gpt-4o", "system": "Be kind", "messages": [ASKED], "temperature": 0}
    usage = {"prompt_tokens": 3, "completion_tokens": 4}
    response = {
        "model": "gpt-4o-1",
        "created": 1767225600,
        "choices": [{"message": ANSWERED}],
        "usage": usage,
    }
    row = {"request": request, "response": response, "metadata": {"user_id": 7, "plan": "pro"}}
    [event] = events_of(lines(row), "log")
    assert (event["timestamp"], event["distinct_id"]) == ("1767225600", "7")
    assert event["properties"] == {
        "$ai_input": [says("system", "Be kind"), ASKED],
        "$ai_output_choices": [ANSWERED],
        "$ai_model": "gpt-4o-1",
        "$ai_model_parameters": {"temperature": 0},
        "$ai_input_tokens": 3,
        "$ai_output_tokens": 4,
        "$ai_trace_id": event["uuid"],
        "plan": "pro",
    }


def test_what_follows_the_last_reply_is_kept():
    [event] = events_of(lines({"messages": [ASKED, ANSWERED, says("user", "Bye")]}), "log.jsonl")
    assert exchange(event) == ([ASKED], [ANSWERED])
    assert event["properties"]["unanswered_messages"] == [says("user", "Bye")]


ROWS = [
    PAIR | {"n": 1.5},
    {"conversations": [ASKED, ANSWERED]},
    {"event": "e", "properties": {"a": [{"b": 1}]}},
]


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize(
    "document",
    [
        ROWS,
        {"next": None, "tags": ["x"], "results": ROWS, "count": 3},
        {"conversations": ROWS},
        {"train": ROWS[:1], "test": ROWS[1:]},
    ],
)
def test_a_document_gives_the_same_events_as_lines(document, indent):
    assert events_of(json.dumps(document, indent=indent), "log") == events_of(lines(*ROWS), "log")


def test_a_document_is_read_no_further_than_its_rows_are_wanted():
    file = io.BytesIO(json.dumps({"data": [PAIR] * 100_000}, indent=1).encode())
    rows = read_file(reader := io.BufferedReader(file), "log.json", Options())
    assert next(rows).place == "line 3, item 1"
    assert reader.tell() < 200_000


def test_a_broken_document_keeps_its_first_rows_and_names_the_line():
    events, refused = read(f'[\n{json.dumps(PAIR)},\n7,\n{{"prompt": oops}}]', "log.json")
    assert len(events) == 1
    assert [line.split(":")[0] for line in refused] == ["line 3, item 2", "line 4"]


def test_odd_values_in_a_document_are_repaired():
    odd = f'{{"prompt": "\\ud83d", "response": "x", "score": NaN, "n": {"9" * 5000}}}'
    events = events_of(f"[{odd}, {json.dumps(PAIR)}]", "log.json")
    assert events[0]["properties"]["$assay_repairs"] == ["huge_integer", "invalid_text", "not_finite"]
    assert len(events) == 2


def test_rows_that_straddle_the_read_ahead_are_whole():
    rows = [
        {"prompt": "é" * (n * 997 % 90_000), "response": "b", "n": [n / 7, True, None]} for n in range(60)
    ]
    assert events_of(json.dumps({"data": rows}, indent=1), "log") == events_of(lines(*rows), "log")


def test_a_bad_line_costs_only_itself():
    odd = '{"prompt": "\\ud83d", "response": "x", "score": NaN}\n'
    events, refused = read(
        '{"prompt": "cut\n\n' + odd + lines({"text": "x"}, {"messages": [ASKED]}, PAIR), "a.jsonl"
    )
    assert [exchange(event)[0][0]["content"] for event in events] == ["\ufffd", "Hi"]
    assert events[0]["properties"]["$assay_repairs"] == ["invalid_text", "not_finite"]
    assert [line.split(":")[0] for line in refused] == ["line 1", "line 4", "line 5"]


@pytest.mark.parametrize("name", ["log.csv", "log.jsonl"])
def test_an_empty_file_is_no_success(name):
    assert "The file is empty" in read("", name)[1][0]


def test_a_cut_gzip_file_says_so():
    events, refused = read(gzip.compress(lines(*[PAIR] * 5000).encode())[:-20], "log.jsonl.gz")
    assert events and "cut short" in refused[-1]


def test_identical_rows_stay_apart_and_keep_their_uuids_when_the_file_grows():
    def uuids(*rows):
        return {event["uuid"] for event in events_of(lines(*rows), "log.jsonl")}

    assert len(uuids(PAIR, PAIR)) == 2
    assert uuids(PAIR, PAIR) < uuids(ROWS[1], PAIR, ROWS[2], dict(reversed(PAIR.items())))


def test_row_numbers_in_two_files_are_no_identity():
    [one], [other] = events_of("id,input,output\n1,a,b"), events_of("id,input,output\n1,c,d")
    assert one["uuid"] != other["uuid"]


KEYS = st.sampled_from(
    """event properties uuid timestamp date time input instruction messages request response output system
    metadata usage user error tools latency input_tokens model role content from value body choices message
    type created""".split()  # noqa: SIM905
)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text("0123456789 ,.:/-aTZ[{") | KEYS,
    lambda values: st.lists(values, max_size=2) | st.dictionaries(KEYS, values, max_size=4),
    max_leaves=6,
)


@settings(max_examples=200)
@given(st.dictionaries(KEYS, VALUES, max_size=5), st.sampled_from([{}, PAIR]), st.sampled_from([None, 1]))
def test_any_row_gives_an_event_or_a_refusal(fields, base, indent):
    events, refused = read(json.dumps(base | fields, indent=indent), "log.json")
    assert events or refused
    assert all(json.dumps(event, allow_nan=False) and event["uuid"] for event in events)
