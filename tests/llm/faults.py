"""Judges generations through a provider that fails in every way, and kills the server in the middle."""

import random
import re
from collections import Counter
from dataclasses import dataclass

from tests.support.client import eventually, generation
from tests.support.providers import HANG, Failure, Provider, Reply, add_key, approve, create_judge
from tests.support.servers import ServerProcess

FAULTS = [
    Failure(429, "Slow down.", "rate_limit_exceeded"),
    Failure(429, "Slow down.", "rate_limit_exceeded", retry_after=0.05),
    Failure(503, "Overloaded."),
    Failure(408, "Timed out."),
    Failure(200, body="<html>Not a completion</html>"),
    HANG,
    "I think it is fine.",
    '{"reasoning": "fine"}',
    '{"reasoning": "cut", "verd',
    {"reasoning": "Neither.", "verdict": "INCORRECT"},
]


@dataclass
class Aftermath:
    outcomes: Counter
    calls: int
    calls_on_the_books: int


def judge_through_faults(data, generations, call_cap):
    """Asserts one outcome for each generation, no verdict but the right one, and a cap that held."""
    chance = random.Random(0)

    def answer(call):
        if chance.random() < 0.2:
            return chance.choice(FAULTS)
        number = re.search(r"Reply (\d+)", call.user)
        return Reply({"reasoning": "Counted.", "verdict": bool(number and int(number[1]) % 3)}, seconds=0.01)

    with Provider(answer) as provider, ServerProcess(data) as server:
        assay = server.client()
        approve(assay)
        assay.patch("", {"daily_call_cap": call_cap})
        judge = create_judge(assay, add_key(assay, provider, concurrency=32, timeout_seconds=1))
        events = [generation(f"Reply {number}") for number in range(generations)]
        for start in range(0, generations, 500):
            assay.send(*events[start : start + 500])
        eventually(lambda: len(provider.calls) > generations / 2, seconds=300)
        server.kill()
        assert len(provider.calls) < call_cap, "the kill came too late"
        assay = server.start().client()
        eventually(lambda: assay.summary(judge)["coverage"]["queued"] == 0, seconds=600)
        rows = assay.sql(
            "SELECT properties.$ai_target_event_id, properties.$ai_evaluation_result = 'true',"
            " properties.$ai_evaluation_skip_reason, isNull(properties.$ai_evaluation_result)"
            f" FROM events WHERE event = '$ai_evaluation' LIMIT {2 * generations}"
        )
        booked = assay.get("llm_analytics/spending/")["calls"]

    truth = {event["uuid"]: bool(number % 3) for number, event in enumerate(events)}
    assert sorted(row[0] for row in rows) == sorted(truth)
    for id, verdict, skip_reason, has_no_result in rows:
        assert has_no_result if skip_reason else not has_no_result and bool(verdict) == truth[id]
    assert len(provider.calls) <= booked <= call_cap
    assert "Traceback" not in server.log.read_text()
    return Aftermath(Counter(row[2] or "scored" for row in rows), len(provider.calls), booked)
