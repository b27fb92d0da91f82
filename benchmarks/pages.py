"""Each page's server time with a million generations, against a hand-written query that counts results.

    python -m benchmarks.pages [GENERATIONS]

Three evaluations have scored every generation, and all of it lies in the pages' default week. The goal is 20
times the counting query. The diagnosis, which the overview fetches once it is shown, has a goal of 200.
"""

import sys
import time
from urllib.parse import urlencode

from assay.server.web.pages.sql import EXAMPLES
from assay.times import DAY, now_micros
from benchmarks.harness import print_table, scratch_folder
from benchmarks.sql import BY_HAND
from tests.support.client import Client, generation
from tests.support.servers import API_KEY, serving

REPEATS = 3
OUTPUTS = {
    "boolean": {},
    "numeric": {"passing_rule": {"operator": "gte", "threshold": 0.1}},
    "categorical": {
        "options": [{"key": key, "label": key} for key in ("good", "bad")],
        "passing_rule": {"categories": ["good"]},
    },
}


def fill(clickhouse, evaluations, count):
    """Two generations to a trace and four traces to a session. One result in ten fails."""
    span = 7 * DAY * 99 // 100
    shared = f"""
        WITH fromUnixTimestamp64Micro({now_micros() - span} + toInt64(number * {span / count})) AS at,
            toUUID(UUIDNumToString(MD5(toString(number)))) AS id,
            hex(MD5(toString(intDiv(number, 2)))) AS trace, concat('session-', intDiv(number, 8)) AS session,
            concat('user-', intDiv(number, 8) % 50000) AS user,
            concat('model-', cityHash64(session) % 5) AS model_name, cityHash64(number) % 100 AS die
    """
    rows = f"FROM numbers({count}) SETTINGS min_insert_block_size_rows = 200000"
    clickhouse.execute(f"""
        INSERT INTO events (project, event, timestamp, uuid, distinct_id, trace_id, session_id, model,
            origin, latency, total_cost_usd, properties, input, output_choices, selected_by)
        {shared} SELECT 1, '$ai_generation', at, id, user, trace, session, model_name, 'sdk',
            die / 50, die / 1e5,
            concat('{{"$ai_model":"', model_name, '","$ai_trace_id":"', trace,
                '","$ai_session_id":"', session, '","$ai_latency":', die / 50,
                ',"$ai_total_cost_usd":', die / 1e5, ',"$ai_input_tokens":', die,
                ',"$ai_provider":"openai","$lib":"posthog-python","plan":"plan-', number % 3, '"}}'),
            concat('[{{"role":"user","content":"', repeat('Where is my order? ', 10), number, '"}}]'),
            concat('[{{"role":"assistant","content":"', repeat('It is on its way. ', 20), number, '"}}]'),
            {[evaluation.number for evaluation in evaluations]} {rows}
    """)
    for evaluation in evaluations:
        column, verdict = {
            "boolean": ("result", "die >= 10"),
            "numeric": ("score", "die / 100"),
            "categorical": ("categories", "[if(die >= 10, 'good', 'bad')]"),
        }[evaluation.output_type]
        clickhouse.execute(f"""
            INSERT INTO results (project, evaluation_id, evaluation_name, evaluation_version, result_type,
                target_type, timestamp, target_id, trace_id, session_id, distinct_id, state, {column},
                reasoning, properties, trigger, sampling_rate, live_decision, counted, created_at,
                first_scored_at)
            {shared} SELECT 1, '{evaluation.id}', '{evaluation.name}', 1, '{evaluation.output_type}',
                'generation_uuid', at, toString(id), trace, session, user, 'scored', {verdict},
                concat('The reply has ', number % 900, ' words'), '{{}}', 'live', 100, 'selected', true,
                at, at {rows}
        """)
    for table in ("events", "results"):
        clickhouse.execute(f"OPTIMIZE TABLE {table} FINAL")


def send_long_trace(client):
    """A hundred steps, each with nine below it."""
    steps = []
    for number in range(1000):
        parent = f"step-{number // 10 * 10}" if number % 10 else "long"
        properties = {"$ai_trace_id": "long", "$ai_span_id": f"step-{number}", "$ai_parent_id": parent}
        step = generation(properties=properties | {"$ai_span_name": f"Step {number}", "$ai_latency": 0.2})
        steps.append(step if number % 10 == 1 else step | {"event": "$ai_span"})
    client.send(*steps)


def addresses(client, evaluations):
    boolean, numeric, categorical = (f"/ai-evals/evaluations/{evaluation.id}" for evaluation in evaluations)
    [[trace_id, session_id]] = client.sql(
        "SELECT properties.$ai_trace_id, properties.$ai_session_id FROM events"
        " WHERE event = '$ai_generation' ORDER BY timestamp LIMIT 1"
    )
    return {
        "evaluations": "/ai-evals/evaluations",
        "overview, boolean": boolean,
        "overview, numeric": numeric,
        "overview, categorical": categorical,
        "results, failures": f"{boolean}/results?outcome=fail",
        "results, by model": f"{boolean}/results?key=$ai_model&value=model-1",
        "results, by own property": f"{boolean}/results?key=plan&value=plan-1",
        "results, by a value that none has": f"{boolean}/results?key=plan&value=plan-9",
        **{
            tab: f"{boolean}/{tab}"
            for tab in ("labels", "labels/queue", "reports", "alerts", "backfills", "versions", "edit")
        },
        "traces": "/ai-observability/traces",
        "traces, by own property": "/ai-observability/traces?key=plan&value=plan-1",
        "trace": f"/ai-observability/traces/{trace_id}",
        "trace of 1,000 spans": "/ai-observability/traces/long",
        "session": f"/ai-observability/sessions/{session_id}",
        "SQL, first example": f"/sql?{urlencode({'query': next(iter(EXAMPLES.values()))})}",
        "connect": "/start",
        "settings": "/settings/data",
        "diagnosis": f"{boolean}/diagnosis",
    }


def best_time(work, repeats):
    """Milliseconds by the clock, and of CPU."""
    timings = []
    for _ in range(repeats):
        clock, cpu = time.perf_counter(), time.process_time()
        work()
        timings.append((1000 * (time.perf_counter() - clock), 1000 * (time.process_time() - cpu)))
    return [min(column) for column in zip(*timings, strict=True)]


def main(count):
    with scratch_folder() as folder, serving(folder) as server:
        client, clickhouse = Client(server.settings.url, API_KEY), server.services.store.clickhouse
        sources = {"boolean": "return true", "numeric": "return 1", "categorical": "return 'good'"}
        evaluations = [
            server.services.evaluations.get(
                1, client.hog(sources[kind], name=kind, output_type=kind, output_config=config)["id"]
            )
            for kind, config in OUTPUTS.items()
        ]
        fill(clickhouse, evaluations, count)
        send_long_trace(client)
        counting = BY_HAND["counts"].format(id=evaluations[0].id, fails="NOT result")
        rows = []
        for name, path in addresses(client, evaluations).items():
            clock, cpu = best_time(lambda path=path: client.http.get(path).raise_for_status(), REPEATS)
            # Timed beside each page, so that a busy moment slows both.
            floor, floor_cpu = best_time(lambda: clickhouse.rows(counting, list), REPEATS)
            verdict = "met" if clock / floor < (200 if name == "diagnosis" else 20) else "MISSED"
            figures = (clock, floor, clock / floor, cpu / floor_cpu)
            rows.append((name, *(f"{figure:.1f}" for figure in figures), verdict))
        print_table((f"{count:,} generations", "ms", "counting ms", "ratio", "CPU ratio", "goal"), rows)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 1_000_000)
