"""The time of a diagnosis over a million results, against a hand-written query that only counts them.

    python -m benchmarks.diagnosis [RESULTS]

Each generation has 22 properties. One model goes from 5% to 20% failures half way through the week.
"""

import sys
import tempfile
from contextlib import closing
from pathlib import Path

from assay.evaluations.definition import Definition
from assay.evaluations.evaluation import Evaluation
from assay.operations.context import Context
from assay.operations.diagnosis import get_diagnosis
from assay.operations.services import Services
from assay.settings import Settings
from assay.store.clickhouse.driver import ClickHouse
from assay.times import DAY, now_micros
from benchmarks.pages import best_time

KEY = "phx_key_for_the_benchmark"
SEGMENTS = {
    "$ai_model": 10,
    "$ai_provider": 3,
    "$ai_span_name": 6,
    "$ai_prompt_name": 8,
    "$ai_prompt_version": 3,
    "$lib_version": 2,
    "region": 4,
    "plan": 3,
    "language": 12,
    "customer": 40,
}


def fill(clickhouse: ClickHouse, evaluation: Evaluation, count: int) -> None:
    span = 7 * DAY * 99 // 100

    def pick(name: str) -> str:
        return f"toString(cityHash64('{name}', intDiv(number, 4)) % {SEGMENTS[name]})"

    members = [f"""'"{name}":"{name.strip("$")}-', {pick(name)}, '",'""" for name in SEGMENTS]
    shared = f"""
        WITH fromUnixTimestamp64Micro({now_micros() - span} + toInt64(number * {span / count})) AS at,
            toUUID(UUIDNumToString(MD5(toString(number)))) AS id, hex(cityHash64(number)) AS trace,
            hex(cityHash64('session', intDiv(number, 4))) AS session,
            cityHash64('luck', number) % 100
                < if({pick("$ai_model")} = '3' AND number > {count / 2}, 20, 5) AS bad
    """
    clickhouse.execute(f"""
        INSERT INTO events (project, event, timestamp, uuid, trace_id, session_id, properties, selected_by)
        {shared} SELECT 1, '$ai_generation', at, id, trace, session, concat(
            '{{', {", ".join(members)}, '"$ai_trace_id":"', trace, '","$ai_session_id":"', session,
            '","$ai_latency":', toString(number % 9973 / 1000),
            ',"$ai_input_tokens":', toString(number % 4001),
            ',"$ai_output_tokens":', toString(number % 701),
            ',"$ai_total_cost_usd":', toString(number % 887 / 1e6),
            ',"request_id":"', toString(id), '","$ai_http_status":200,',
            '"$lib":"posthog-python","$ai_stream":false,',
            '"$ai_base_url":"https://api.example.com/v1","$ai_model_parameters":{{"temperature":0.2}}}}'
        ), [{evaluation.number}] FROM numbers({count}) SETTINGS min_insert_block_size_rows = 200000
    """)
    clickhouse.execute(f"""
        INSERT INTO results (
            project, evaluation_id, evaluation_version, result_type, timestamp, target_id, trace_id,
            session_id, state, result, reasoning, sampling_rate, counted, created_at
        )
        {shared} SELECT 1, '{evaluation.id}', 1, 'boolean', at, toString(id), trace, session, 'scored',
            NOT bad, if(bad, concat(['Too long', 'No source'][number % 2 + 1], ' in ', trace), 'Fine'),
            100, true, at
        FROM numbers({count}) SETTINGS min_insert_block_size_rows = 200000
    """)
    for table in ("events", "results"):
        clickhouse.execute(f"OPTIMIZE TABLE {table} FINAL")


def measure(services: Services, count: int) -> None:
    clickhouse = services.store.clickhouse
    definition = Definition(name="Check", evaluation_type="hog", evaluation_config={"source": "return true"})
    evaluation = services.evaluations.create(1, definition, "benchmark")
    fill(clickhouse, evaluation, count)
    context = Context.open(services, services.store.keys.by_value(KEY))
    counting = f"""
        SELECT countIf(applicable = false), countIf(ifNull(applicable, true) AND result),
            countIf(ifNull(applicable, true) AND NOT result)
        FROM results FINAL
        WHERE project = 1 AND evaluation_id = '{evaluation.id}' AND state = 'scored'
            AND timestamp >= now() - INTERVAL 7 DAY
    """
    found = get_diagnosis.call(context, {"id": evaluation.id})
    assert [segment.filters for segment in found.segments] == [{"$ai_model": "ai_model-3"}], found.headline
    floor = best_time(lambda: clickhouse.query(counting, "JSONCompact"), 9)
    ours = best_time(lambda: get_diagnosis.call(context, {"id": evaluation.id}).model_dump_json(), 3)
    print(f"{found.headline}\n\n{f'{count:,} results':<20}{'clock':>10}{'CPU':>10}")
    for name, (clock, cpu) in {"counting query": floor, "diagnosis": ours}.items():
        print(f"{name:<20}{clock:>7.0f} ms{cpu:>7.0f} ms")
    print(f"{'ratio (goal: 200)':<20}{ours[0] / floor[0]:>9.0f}x{ours[1] / floor[1]:>9.0f}x")


def main() -> None:
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(Services(Settings(data=Path(folder), api_key=KEY))) as services,
    ):
        measure(services, int(sys.argv[1]) if sys.argv[1:] else 1_000_000)


if __name__ == "__main__":
    main()
