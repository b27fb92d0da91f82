from datetime import datetime, timedelta

import pytest

from assay.operations.context import Context, authenticate
from assay.operations.traces import query_trace, query_traces
from tests.support.client import generation


def step(trace, minutes_ago, name="$ai_generation", **ai):
    properties = {f"$ai_{key}": value for key, value in ai.items()} | {"$ai_trace_id": trace}
    event = generation(ago=timedelta(minutes=minutes_ago), properties=properties)
    return event if name == "$ai_generation" else event | {"event": name, "properties": properties}


def read(client, id, **fields):
    return client.post("query/", {"query": {"kind": "TraceQuery", "traceId": id} | fields})["results"]


def listed(client, **fields):
    reply = client.post("query/", {"query": {"kind": "TracesQuery"} | fields})
    return [trace["id"] for trace in reply["results"]], reply["hasMore"]


def shape(nodes):
    return {node["name"]: shape(node["children"]) for node in nodes}


@pytest.fixture
def context(server, assay):
    return Context.open(server.services, authenticate(server.services, assay.key), assay.project_id)


def test_a_trace_has_its_tree_messages_totals_and_results(assay):
    evaluation = assay.hog("return false", name="Never happy")
    usage = {"input_tokens": 10, "output_tokens": 5, "total_cost_usd": 0.25}
    inner = step("a/b", 4, parent_id="s1", span_name="answer", latency=1.5, **usage)
    assay.send(
        step("a/b", 1, "$ai_trace", span_name="support", input_state='{"q": 1}', session_id="chat"),
        step("a/b", 5, "$ai_span", span_id="s1", parent_id="a/b", span_name="agent", latency=2),
        inner,
        step("a/b", 3, span_name="check", latency=0.5, is_error=True, **usage),
        step("other", 3),
    )
    assay.settled(evaluation)
    [trace] = read(assay, "a/b")
    assert shape(trace["tree"]) == {"agent": {"answer": {}}, "check": {}}
    totals = (
        "traceName",
        "aiSessionId",
        "inputState",
        "inputTokens",
        "totalCost",
        "totalLatency",
        "errorCount",
    )
    assert [trace[key] for key in totals] == ["support", "chat", {"q": 1}, 20, 0.5, 2.5, 1]
    assert [event["event"] for event in trace["events"]] == ["$ai_span", "$ai_generation", "$ai_generation"]
    answer = trace["events"][1]
    assert answer["properties"]["$ai_input"] == inner["properties"]["$ai_input"]
    assert answer["outputMessages"] == [
        {"role": "assistant", "text": "Hello!", "parts": [{"type": "text", "text": "Hello!"}]}
    ]
    assert [(each["evaluation_name"], each["outcome"]) for each in trace["evaluations"]] == [
        ("Never happy", "fail")
    ] * 2
    assert read(assay, inner["uuid"]) == [trace] == [assay.get("traces/a%2Fb/")]
    outline = assay.post("query/", {"query": {"kind": "TracesQuery"}})["results"][1]
    assert (outline["totalCost"], len(outline["evaluations"])) == (0.5, 2)
    assert "$ai_input" not in outline["events"][1]["properties"]


def test_a_trace_is_not_found_outside_its_project_dates_or_filters(assay, known):
    assay.send(step("old", 3 * 24 * 60))
    assert read(assay, "old", dateRange={"date_from": "-30d"})
    assert read(assay, "old", dateRange={"date_from": "-1d"}) == []
    assert read(assay, "old", properties=[{"key": "$ai_model", "value": "other"}]) == []
    assert read(known, "old") == read(assay, "") == []
    known.get("traces/old/", 404)


def test_a_generation_without_a_trace_is_a_trace_of_its_own(assay):
    assay.send(event := step(None, 1))
    [trace] = read(assay, event["uuid"].upper())
    assert [each["id"] for each in trace["events"]] == [event["uuid"]]


def test_loops_and_long_chains_of_parents_lose_no_event(assay):
    chain = [step("t", 9, "$ai_span", span_id=str(n), parent_id=str((n + 1) % 400)) for n in range(400)]
    assay.send(*chain)
    [trace] = read(assay, "t")

    def size(nodes):
        return sum(1 + size(node["children"]) for node in nodes)

    assert size(trace["tree"]) == 400


def test_sums_too_large_for_a_number_are_null(assay):
    assay.send(*(step("huge", 1, input_tokens=1e308, latency=1e308) for _ in range(2)))
    [trace] = read(assay, "huge")
    assert (trace["inputTokens"], trace["totalLatency"]) == (None, None)
    assert listed(assay) == (["huge"], False)


def test_traces_are_listed_by_their_start_in_pages(assay):
    assay.send(
        *(
            step(f"t{minutes}", minutes, model=f"m{minutes % 2}")
            for minutes in (2, 3, 4, 5, 60, 5000, 20_000)
        ),
        *(step("long", minutes) for minutes in (1, 100)),
    )
    pages = [listed(assay, limit=2, offset=offset) for offset in (0, 2, 4, 6)]
    assert pages == [(["t2", "t3"], True), (["t4", "t5"], True), (["t60", "long"], True), (["t5000"], False)]
    assert listed(assay, properties=[{"key": "$ai_model", "value": "m1"}]) == (["t3", "t5"], False)
    assert listed(assay, properties=[{"type": "hogql", "key": "properties.$ai_model like 'gpt%'"}])[0] == [
        "long"
    ]
    assert listed(assay, dateRange={"date_from": "all", "date_to": "-7d"})[0] == ["t20000"]
    assert listed(assay, personId="nobody")[0] == []
    assert len(set(listed(assay, randomOrder=True, limit=5)[0])) == 5


def test_a_summary_leaves_out_messages_and_a_listed_summary_events(assay, context):
    assay.send(generation("A secret", properties={"$ai_trace_id": "t"}))
    assert "A secret" in query_trace.call(context, {"traceId": "t"}).model_dump_json()
    [summary] = query_trace.call(context, {"traceId": "t", "detail": "summary"}).results
    assert len(summary.events) == 1 and "A secret" not in summary.model_dump_json()
    [outline] = query_traces.call(context, {"filterTestAccounts": True}).results
    assert (outline.id, outline.events) == ("t", [])
    assert query_traces.call(context, {"detail": "full"}).results[0].events


def test_a_listed_trace_previews_its_first_question_and_last_answer(assay):
    steps = [("Where is it?", "Looking.", 9), ("And now?", "In Osaka.", 3)]
    properties = {"$ai_trace_id": "parcel", "$ai_latency": 2}
    assay.send(*(generation(a, q, ago=timedelta(seconds=s), properties=properties) for q, a, s in steps))
    [trace] = assay.post("query/", {"query": {"kind": "TracesQuery"}})["results"]
    assert (trace["inputPreview"], trace["outputPreview"]) == ("Where is it?", "In Osaka.")
    started, ended = (datetime.fromisoformat(trace["events"][0][key]) for key in ("startedAt", "createdAt"))
    assert ended - started == timedelta(seconds=2)
