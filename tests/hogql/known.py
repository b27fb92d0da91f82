"""A small data set whose answers can be worked out by hand: four generations, a span and nine results."""

import json
from datetime import UTC, datetime, time, timedelta

from assay.store.clickhouse.driver import literal

DAY = datetime.now(UTC).date() - timedelta(days=2)
NEXT_DAY = DAY + timedelta(days=1)
UUIDS = [f"00000000-0000-4000-8000-00000000000{number}" for number in range(1, 6)]
TIMES = [
    datetime.combine(day, time(hour), UTC)
    for day, hour in ((DAY, 9), (DAY, 10), (NEXT_DAY, 9), (NEXT_DAY, 13), (DAY, 11))
]


def iso(moment):
    return moment.isoformat().replace("+00:00", "Z")


def _event(index, user, trace, name="$ai_generation", plain=None, **ai):
    properties = {f"$ai_{key}": value for key, value in ai.items()} | {"$ai_trace_id": trace} | (plain or {})
    return {
        "event": name,
        "uuid": UUIDS[index],
        "distinct_id": user,
        "timestamp": iso(TIMES[index]),
        "properties": properties,
    }


def _exchange(reply, *turns):
    return {
        "input": [{"role": role, "content": text} for role, text in turns],
        "output_choices": [{"role": "assistant", "content": reply}],
    }


def _usage(latency, sent, received, cost):
    return {"latency": latency, "input_tokens": sent, "output_tokens": received, "total_cost_usd": cost}


_GPT = {"model": "gpt-4o", "provider": "openai"}
_CLAUDE = {"model": "claude-3", "provider": "anthropic"}
EVENTS = [
    _event(
        0,
        "user1",
        "t1",
        plain={"feature": "chat", "app": {"tenant": {"region": "eu"}}, "prompt version": "v1", "score": 0.9},
        is_error=False,
        **_GPT | _usage(1.0, 10, 5, 0.25) | _exchange('Say "hi"\n', ("system", "Be kind"), ("user", "Hello")),
    ),
    _event(
        1,
        "user1",
        "t1",
        plain={"feature": "search", "app": {"tenant": {"region": "us"}}, "score": "0.2", "beta": True},
        **_GPT | _usage(0.25, 20, 15, 0.5) | _exchange("Found", ("user", "Find")),
    ),
    _event(
        2,
        "user2",
        "t2",
        plain={"feature": "export", "score": "n/a", "beta": False},
        is_error=True,
        error="Timeout after 30s",
        **_CLAUDE | _usage(3.0, 30, 0, 0.125) | _exchange("", ("user", "Export")),
    ),
    _event(
        3,
        "user3",
        "t3",
        **_CLAUDE
        | _usage(2.0, 40, 20, 1.0)
        | _exchange("C", ("user", "A"), ("assistant", "B"), ("user", "é")),
    ),
    _event(4, "user1", "t1", "$ai_span", span_name="lookup", input_state="plain text"),
]


def result(name, kind, index, **columns):
    event = EVENTS[index]
    moment = TIMES[index].strftime("%Y-%m-%d %H:%M:%S")
    return {
        "evaluation_id": f"id-{name}",
        "evaluation_name": name,
        "evaluation_version": 1,
        "runtime": "hog",
        "result_type": kind,
        "target_type": "generation_uuid",
        "timestamp": moment,
        "created_at": moment,
        "target_id": event["uuid"],
        "trace_id": event["properties"]["$ai_trace_id"],
        "distinct_id": event["distinct_id"],
        "state": "scored",
        "properties": "{}",
        "trigger": "live",
        "sampling_rate": 100,
        "counted": True,
    } | columns


RESULTS = [
    result("polite", "boolean", 0, result=True, applicable=True, reasoning="kind"),
    result("polite", "boolean", 1, result=False, applicable=True, reasoning="curt"),
    result("polite", "boolean", 2, state="skipped", skip_reason="hog_error", reasoning="broke"),
    result("polite", "boolean", 3, applicable=False, reasoning="no question"),
    result("quality", "numeric", 0, score=0.5, cost_usd=0.01, properties='{"$ai_model":"judge"}'),
    result("quality", "numeric", 2, score=0.25),
    result("quality", "numeric", 3, state="filtered_out"),
    result("topic", "categorical", 0, categories=["resolved"], applicable=True),
    result("topic", "categorical", 2, categories=["resolved", "spam"], applicable=True),
    result("mood", "sentiment", 3, sentiment="negative", score=0.75),
]


def insert_results(clickhouse, project_id, rows):
    lines = "\n".join(json.dumps(row | {"project": project_id}) for row in rows)
    structure = clickhouse.rows(
        "SELECT name, type FROM system.columns WHERE table = 'results' AND default_kind = ''"
        " AND database = currentDatabase() ORDER BY position",
        tuple[str, str],
    )
    columns = literal(", ".join(f"{name} {type}" for name, type in structure))
    clickhouse.execute(f"INSERT INTO results SELECT * FROM format(JSONEachRow, {columns}, {literal(lines)})")
