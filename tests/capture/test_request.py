import gzip
import json
import subprocess
import sys
import tracemalloc

import pytest

from assay.capture.request import RawRequest, prepare
from assay.events.packing import ENTRY_SIZE, unpack
from assay.times import now_micros
from tests.capture.recordings import RECEIVED_AT
from tests.capture.test_limits import as_protobuf
from tests.capture.test_otlp import CHAT
from tests.support.client import generation


def sdk(*events, **fields):
    body = json.dumps({"batch": events, **fields}, ensure_ascii=False).encode()
    return RawRequest("posthog_v1", body, "", "", now_micros())


def gzipped(sent):
    return sent._replace(body=gzip.compress(sent.body, 1), content_encoding="gzip")


def spans_of_a_large_resource():
    request = as_protobuf(*[CHAT] * 300)
    for number in range(300):
        request.resource_spans[0].resource.attributes.add(key=f"k{number}").value.int_value = 1
    return RawRequest("otlp_traces", request.SerializeToString(), "", "", RECEIVED_AT)


def test_a_large_body_becomes_small_entries_and_an_odd_event_keeps_the_rest():
    events = [generation("x" * 100_000) for _ in range(50)]
    events[30]["properties"]["huge"] = 10**30
    prepared = prepare(sdk(*events, {"event": "$ai_evaluation"}, api_key="phc_last"), 1 << 30)
    assert max(len(entry.body) for entry in prepared.entries) <= ENTRY_SIZE
    kept = [event.uuid for entry in prepared.entries for event in unpack(entry.body)]
    results = json.loads(prepared.answer.body)["results"]
    assert kept == list(results) == [event["uuid"] for event in events]
    assert [each["result"] for each in results.values()] == ["ok"] * 30 + ["warning"] + ["ok"] * 19
    assert (prepared.token, prepared.refused) == ("phc_last", {"reserved_event_name": 1})


@pytest.mark.parametrize(
    "make",
    [
        lambda: gzipped(sdk(*[generation("x" * 100_000)] * 80)),
        lambda: sdk(generation("x" * 3_000_000 + "😀")),
        lambda: sdk(generation(odd=[{"a": 1}] * 40_000)),
        lambda: gzipped(sdk(generation(odd=[[float("nan")]] * 40_000))),
        lambda: sdk(generation() | {"properties": json.dumps({"odd": [[]] * 80_000})}),
        spans_of_a_large_resource,
    ],
    ids=["text", "wide text", "values", "values to repair", "values in a text", "resource"],
)
def test_a_body_is_read_within_its_room_or_asks_for_more(make):
    sent, room, outcome = make(), 500_000, None
    prepare(sent, 1 << 30)  # loads the prices
    asked = 0
    while outcome is None or isinstance(outcome, int):
        room = max(outcome, room * 3 // 2) if outcome else room
        tracemalloc.start()
        try:
            outcome = prepare(sent, room)
            assert tracemalloc.get_traced_memory()[1] < room + 500_000
        finally:
            tracemalloc.stop()
        asked += isinstance(outcome, int)
    assert asked
    assert outcome.entries


@pytest.mark.parametrize(
    "fields",
    [
        {"content": "One moment.", "tool_calls": [{"id": "1", "function": {"name": "find"}}]},
        {"content": [{"type": "function", "function": {"name": "find"}}]},
        {"content": [{"type": "text", "text": "One moment."}, {"type": "tool_use", "name": "find"}]},
    ],
)
def test_a_reply_that_looks_like_text_still_has_its_tool_calls_named(fields):
    event = generation(properties={"$ai_output_choices": [{"role": "assistant", **fields}]})
    [stored] = unpack(prepare(sdk(event), 1 << 30).entries[0].body)
    assert stored.properties["$ai_tools_called"] == "find"


def test_a_worker_needs_neither_the_web_server_nor_the_stores():
    check = "import sys, assay.capture.request; assert not {'starlette', 'sqlalchemy'} & sys.modules.keys()"
    subprocess.run([sys.executable, "-c", check], check=True)
