import gzip
import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from genai_prices import data_snapshot
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceResponse
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from posthog import Posthog

from assay.capture import limits
from assay.events import prices
from assay.events.event import HEAVY_PROPERTIES
from assay.server import bodies, capture_routes
from tests.capture import recordings
from tests.support.client import generation
from tests.support.servers import new_project, serving


def post(assay, path, body, **headers):
    return assay.http.post(path, content=body, headers={"authorization": f"Bearer {assay.token}", **headers})


def replay(assay, sent):
    """The bearer token outranks the recorded one in the body, and leads to the test's own project."""
    headers = {key: value for key, value in sent.headers.items() if key != "authorization"}
    answer = post(assay, sent.path, sent.body, **headers)
    assert answer.status_code == 200, answer.text
    return answer


@pytest.fixture
def stored(assay, server):
    """Reads the project's events from ClickHouse, oldest first, as names and properties."""

    def read():
        assay.wait_until_stored()
        clickhouse = server.services.store.clickhouse
        heavy = ", ".join(key.removeprefix("$ai_") for key in HEAVY_PROPERTIES)
        own = f"FROM events WHERE project = {assay.project_id}"  # not FINAL, which would hide a duplicate
        sql = f"SELECT event, properties, [{heavy}] {own} ORDER BY timestamp"
        return [
            (
                name,
                json.loads(light)
                | {k: json.loads(v) for k, v in zip(HEAVY_PROPERTIES, texts, strict=True) if v},
            )
            for name, light, texts in clickhouse.rows(sql, tuple[str, str, list[str]])
        ]

    return read


def refusals(assay):
    return {each["reason"]: each["total"] for each in assay.get("capture_status/")["refusals"]}


@pytest.mark.parametrize("name", recordings.NAMES)
def test_a_recording_sent_twice_is_stored_once_as_expected(assay, stored, name):
    sent = recordings.load(name)
    replay(assay, sent)
    answer = replay(assay, sent)
    events = stored()
    assert len(events) == sent.stored_count
    assert [
        recordings.as_expected(found) for event, found in events if event == "$ai_generation"
    ] == sent.generations
    if "/v1/" in sent.path and "otel" not in name:
        assert list(answer.json()["results"].values()) == [{"result": "ok"}] * sent.stored_count


@pytest.mark.parametrize("path", ["/batch/", "/batch", "/i/v0/e/", "/e/", "/capture", "/track/"])
def test_the_token_in_the_body_finds_the_project(assay, stored, path):
    sent = recordings.load("node5-openai-chat")
    body = recordings.decompress(sent.body, "gzip").replace(recordings.TOKEN.encode(), assay.token.encode())
    assert assay.http.post(path, content=body, headers={"authorization": ""}).json() == {"status": 1}
    assert len(stored()) == 1


@pytest.mark.parametrize("path", ["/v1/traces", "/v1/logs", "/i/v1/ai/events"])
@pytest.mark.parametrize("authorization", ["", "Bearer phc_unknown"])
def test_a_request_without_a_known_token_is_refused(assay, path, authorization):
    body = b'{"batch": []}' if "events" in path else b""
    assert assay.http.post(path, content=body, headers={"authorization": authorization}).status_code == 401


def test_odd_events_keep_their_batch_and_clickhouse_reads_their_other_keys(assay, server, stored):
    odd = [b"NaN", b"1e999", rb'"\ud83d"', b'"\xff"', b"9" * 30, b"9" * 5000, b"[" * 100_000 + b"]" * 100_000]
    events = [generation(odd="ODD", plan="pro") for _ in range(99)] + [{"event": "$ai_evaluation"}]
    body = json.dumps({"batch": events}).encode()
    for value in odd:
        body = body.replace(b'"ODD"', value, 1)
    assert post(assay, "/i/v1/ai/events", body).status_code == 200
    assert sum("$assay_repairs" in found for _, found in stored()) == len(odd)
    readable = f"project = {assay.project_id} AND JSONExtractString(properties, 'plan') = 'pro'"
    clickhouse = server.services.store.clickhouse
    assert clickhouse.rows(f"SELECT count() FROM events WHERE {readable}", tuple[int]) == [(99,)]
    assert refusals(assay) == {"reserved_event_name": 1}


def test_a_body_over_the_limit_is_refused_and_counted(assay, monkeypatch):
    monkeypatch.setattr(limits, "MAX_BODY_BYTES", 1000)
    assert post(assay, "/v1/traces", b" " * 1001).status_code == 413
    assert (
        post(assay, "/batch/", gzip.compress(b" " * 1001), **{"content-encoding": "gzip"}).status_code == 413
    )
    assert refusals(assay) == {"too_large": 2}


def test_the_sdk_sends_a_large_event_again_without_content_and_learns_the_limit(assay, stored, monkeypatch):
    monkeypatch.setattr(limits, "MAX_EVENT_BYTES", 1_000_000)
    monkeypatch.setattr(capture_routes, "_SMALL_BODY", 2_000_000)  # a worker would not see the limit
    monkeypatch.setattr(capture_routes, "_ROOM_OF_A_SMALL_BODY", 100_000_000)
    monkeypatch.setattr(bodies, "LARGEST_BUFFER", 2_000_000)
    sdk = Posthog(assay.token, host=assay.url)
    for _ in range(2):
        sdk.capture_ai("$ai_generation", distinct_id="ann", properties={"$ai_input": "x" * 1_100_000})
        sdk.flush()
    sdk.shutdown()
    found = [(each.get("$ai_input"), each["$ai_content_removal_reason"]) for _, each in stored()]
    assert found == [(None, "event_too_large")] * 2
    assert refusals(assay) == {"ai_event_too_big": 1}


@pytest.mark.parametrize("compression", [Compression.NoCompression, Compression.Gzip])
def test_a_stock_exporter_s_spans_are_scored(assay, stored, compression, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", assay.url)
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", f"Authorization=Bearer%20{assay.token}")
    evaluation = assay.hog("return event.properties.$ai_output_choices[1].content contains 'sorry';")
    provider = TracerProvider(resource=Resource({"service.name": "bot"}))
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(compression=compression)))
    tracer = provider.get_tracer("app")
    with tracer.start_as_current_span("POST /ask"):
        for text in ("I am sorry.", "Yes.", "No."):
            output = json.dumps([{"role": "assistant", "parts": [{"type": "text", "content": text}]}])
            attributes = {"gen_ai.operation.name": "chat", "gen_ai.output.messages": output}
            tracer.start_span("chat", attributes=attributes).end()
    provider.shutdown()
    assert [(name, found["service.name"]) for name, found in stored()] == [("$ai_generation", "bot")] * 3
    assert assay.settled(evaluation)["counts"] == {"pass": 1, "fail": 2, "na": 0, "skipped": 0}


def test_logs_are_reported_as_rejected_to_the_exporter_and_the_user(assay):
    answer = replay(assay, recordings.load("otel-official-logs-chat", companion=True))
    partial = ExportLogsServiceResponse.FromString(answer.content).partial_success
    assert (partial.rejected_log_records, answer.headers["content-type"]) == (5, "application/x-protobuf")
    assert "span_only" in partial.error_message
    assert refusals(assay) == {"logs_not_stored": 1}


def test_a_refused_request_is_counted_when_its_token_is_in_the_body(assay, monkeypatch):
    monkeypatch.setattr(limits, "MAX_BATCH_EVENTS", 1)
    body = json.dumps({"batch": [generation(), generation()], "api_key": assay.token})
    for content, status in (body, 413), (body[:-1], 400), ('{"api_key": "phc_unknown"', 401):
        assert (
            assay.http.post("/batch/", content=content, headers={"authorization": ""}).status_code == status
        )
    assert refusals(assay) == {"too_large": 1, "invalid_json": 1}


def test_other_requests_are_answered_while_the_prices_load(tmp_path, monkeypatch):
    loading, answered, load = threading.Event(), threading.Event(), data_snapshot.get_snapshot

    def slow_load():
        loading.set()
        assert answered.wait(30)
        return load()

    monkeypatch.setattr(data_snapshot, "get_snapshot", slow_load)
    prices._find.cache_clear()
    prices._tiers.cache_clear()
    with serving(tmp_path) as server, ThreadPoolExecutor() as pool:
        assay = new_project(server.settings.url)
        sending = pool.submit(assay.send, generation(properties={"$ai_input_tokens": 10}))
        assert loading.wait(30)
        new_project(server.settings.url).send({"event": "$pageview"})
        answered.set()
        sending.result()
        assert assay.sql("SELECT total_cost_usd > 0 FROM ai_events") == [[1]]


def test_the_token_in_the_body_counts_where_the_bearer_is_an_api_key(assay, stored):
    assay.post("/batch/", {"api_key": assay.token, "batch": [generation()]})
    assay.post("/batch/", {"batch": [generation()]}, 401)
    assert len(stored()) == 1
