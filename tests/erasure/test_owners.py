"""Whose events an erasure takes."""

import json
import uuid

import pytest
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from posthog import Posthog

from tests.support.client import generation
from tests.support.erasing import QUOTES, coverage, erase, said_by, users
from tests.support.files import files_holding


def step(span, parent=None, user=None, trace="t", **properties):
    ids = {"$ai_trace_id": trace, "$ai_span_id": span, "$ai_parent_id": parent}
    return generation(properties=ids | properties) | {"distinct_id": user}


def spans_left(assay):
    return {span for (span,) in assay.sql("SELECT properties.$ai_span_id FROM ai_events")}


def test_a_trace_goes_whole_where_only_its_root_span_names_the_user(server, assay, secret):
    evaluation, provider = assay.hog(QUOTES), TracerProvider()
    headers = {"Authorization": f"Bearer {assay.token}"}
    provider.add_span_processor(
        SimpleSpanProcessor(OTLPSpanExporter(f"{assay.url}/v1/traces", headers=headers))
    )
    start = provider.get_tracer("agent").start_as_current_span
    for user, text in (("carla", secret), ("dave", "Hello")):
        with start("agent", attributes={"gen_ai.operation.name": "invoke_agent", "user.id": user}):
            said = json.dumps([{"role": "user", "parts": [{"type": "text", "content": text}]}])
            for operation in ("chat", "execute_tool"):
                with start(
                    operation, attributes={"gen_ai.operation.name": operation, "gen_ai.input.messages": said}
                ):
                    pass
    assay.wait_until_stored()

    preview = erase(assay, distinct_id="carla", dry_run=True)
    assert preview == {"events": 3, "results": 1, "queued": 0, "labels": 0, "reports": None, "notes": []}
    assert erase(assay, distinct_id="carla") == preview | {"reports": 0}

    assert assay.sql("SELECT count() FROM ai_events") == [[3]]
    assert [result["reasoning"].endswith("Hello") for result in assay.results(evaluation)] == [True]
    assert files_holding(server, secret) == set()


@pytest.mark.parametrize("key", ["user.id", "enduser.id", "app.user_id"])
def test_a_trace_goes_where_only_a_span_without_ai_names_the_user(server, assay, secret, key):
    evaluation, provider = assay.hog(QUOTES), TracerProvider()
    exporter = OTLPSpanExporter(f"{assay.url}/v1/traces", headers={"Authorization": f"Bearer {assay.token}"})
    provider.add_span_processor(SimpleSpanProcessor(exporter))  # each span in a request of its own
    start = provider.get_tracer("shop").start_as_current_span
    for user, text in ((f"{secret}@example.com", secret), ("dave", "Hello")):
        said = json.dumps([{"role": "user", "parts": [{"type": "text", "content": text}]}])
        call = {"gen_ai.operation.name": "chat", "gen_ai.input.messages": said}
        with start("POST /chat", attributes={key: user}), start("handler"), start("chat", attributes=call):
            pass
    with start("GET /basket", attributes={key: "erin"}):
        pass
    assay.wait_until_stored()
    listed = assay.post("query/", {"query": {"kind": "TracesQuery"}})["results"]
    assert len(listed) == 2
    assert coverage(assay, evaluation) == {"seen": 2, "scored": 2}

    assert erase(assay, distinct_id=f"{secret}@example.com")["events"] == 2

    assert assay.sql("SELECT count() FROM ai_events WHERE event = '$ai_generation'") == [[1]]
    assert coverage(assay, evaluation) == {"seen": 1, "scored": 1}
    assert files_holding(server, secret) == set()


@pytest.mark.parametrize(
    ("id", "properties"),
    [
        ("Zoë Ü", {"metadata": json.dumps({"ls_provider": "openai", "user_id": "Zoë Ü"})}),
        ("42", {"metadata": {"configurable": {"userId": 42}}}),
        ("李", {"langfuse.user.id": "李"}),
        ("a@b.c", {"metadata": {"user": {"id": "a@b.c"}}}),
        ("ann", {"$ai_model_parameters": {"user": "ann"}}),
        ("ann", {"trace_user_id": "ann"}),
        ("ann", {"ai.telemetry.metadata.user_id": " ann"}),
    ],
)
def test_a_frameworks_metadata_names_the_user(assay, id, properties):
    assay.send(step("root", **properties), step("child", "root"), step("other", trace="u"))
    assert erase(assay, distinct_id=id)["events"] == 2
    assert spans_left(assay) == {"other"}


def test_an_id_that_is_only_mentioned_names_nobody(assay):
    assay.send(
        step("bob's", user="bob", trace="a", metadata={"user_id": "ann"}),
        step("assigned", trace="b", assigned_user_id="ann"),
        step("looked up", trace="c", record={"user_id": "ann"}),
        step("longer", trace="d", user_id="anna"),
    )
    assert erase(assay, distinct_id="ann")["events"] == 0
    assert len(spans_left(assay)) == 4


@pytest.mark.parametrize(
    ("root", "left"),
    [
        ("ann", {"bob", "below bob"}),
        (None, {"bob", "below bob"}),
        ("bob", {"root", "below root", "bob", "below bob"}),
    ],
)
def test_steps_of_a_shared_trace_that_are_someone_elses_stay(assay, root, left):
    assay.send(
        step("root", user=root),
        step("below root", "root"),
        *(step(user, "root", user) for user in ("ann", "bob")),
        *(step(f"below {user}", user) for user in ("ann", "bob")),
    )
    assert erase(assay, distinct_id="ann")["events"] == 6 - len(left)
    assert spans_left(assay) == left


def test_the_id_that_the_sdk_makes_up_for_a_step_is_nobody(assay):
    sdk = Posthog(assay.token, host=assay.url)
    sdk.capture("$ai_span", properties={"$ai_trace_id": "t", "$ai_span_id": "tool"})
    sdk.shutdown()
    assay.send(step("call", user="ann"), step("visitor's", user=str(uuid.uuid4())))
    assert erase(assay, distinct_id="ann")["events"] == 2
    assert spans_left(assay) == {"visitor's"}


def test_a_root_span_that_still_waits_takes_its_stored_steps_along(server, assay, monkeypatch):
    assay.send(step("stored", "root"))
    with monkeypatch.context() as stalled:
        stalled.setattr(server.services.store.inbox.leases, "claim", lambda *_: [])
        assay.post("imports/", {"events": [step("root", user="ann"), step("waiting", "root")]})
        assert erase(assay, distinct_id="ann")["events"] == 3
    assay.wait_until_stored()
    assert spans_left(assay) == set()


@pytest.mark.parametrize(
    ("sent", "asked"),
    [("ann@x.org", " ann@x.org \n"), ("ann ", "ann"), pytest.param(*["x" * 50_000] * 2, id="long")],
)
def test_an_id_is_found_as_people_paste_it(assay, sent, asked):
    assay.send(said_by(sent), said_by("bob", properties={"$ai_trace_id": sent}), said_by("cy"))
    assert (erase(assay, trace_id=asked)["events"], erase(assay, distinct_id=asked)["events"]) == (1, 1)
    assert users(assay) == {"cy"}


def test_every_kind_of_space_around_a_stored_id_is_ignored(assay):
    spaces = [each for each in map(chr, range(0x10000)) if each.isspace()]
    assay.send(*[said_by(f"{space}李à{space}") for space in spaces], said_by("李 à"))
    assert erase(assay, distinct_id="李à")["events"] == len(spaces)
    assert users(assay) == {"李 à"}
