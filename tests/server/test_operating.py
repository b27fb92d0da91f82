import json
import logging
import re
import time
from pathlib import Path

import httpx2
import pytest
import sqlalchemy as sa
from prometheus_client.parser import text_string_to_metric_families

from assay.model import Model
from assay.runtime.logs import Formatter, Repeats
from assay.settings import Settings
from tests.support.client import Client, eventually, generation
from tests.support.providers import Failure, Provider, add_key, approve, approved, create_judge
from tests.support.servers import API_KEY, serving

PRIVATE = "my-card-number"


@pytest.fixture
def impatient(tmp_path):
    with serving(tmp_path, max_lag_seconds=2) as server:
        yield server


def health(server):
    return httpx2.get(f"{server.settings.url}/healthz")


@pytest.mark.parametrize(("queue", "work"), [("inbox", "An accepted event"), ("jobs", "A target")])
def test_health_is_red_while_a_worker_hangs(impatient, monkeypatch, queue, work):
    client = Client(impatient.settings.url, API_KEY)
    client.hog("return true", target="trace", target_config={"window_seconds": 1})
    store = impatient.services.store
    with monkeypatch.context() as hanging:
        hanging.setattr(store.inbox.leases if queue == "inbox" else store.jobs, "claim", lambda *_, **__: [])
        client.http.post(
            "/batch/", json={"batch": [generation()]}, headers={"Authorization": f"Bearer {client.token}"}
        )
        eventually(lambda: health(impatient).json().get("detail", "").startswith(work))
        assert (health(impatient).status_code, client.get("/readyz")) == (503, {"status": "ok"})
    eventually(lambda: health(impatient).is_success)


def test_health_stays_green_through_a_pause_an_outage_and_a_settling_trace(impatient):
    client = Client(impatient.settings.url, API_KEY)
    approve(client)
    with Provider(lambda call: Failure(401)) as refusing, Provider(lambda call: Failure(503)) as down:
        judges = [
            create_judge(client, key := add_key(client, each), options={"provider_key_id": key["id"]})
            for each in (refusing, down)
        ]
        client.hog("return true", target="trace", target_config={"window_seconds": 600})
        client.send(generation(), generation())
        eventually(lambda: all(client.get(f"evaluations/{each['id']}/")["status_reason"] for each in judges))
        for _ in range(4):
            time.sleep(1)
            assert health(impatient).is_success


def test_metrics_show_refusals_backlog_judge_errors_and_spend(assay):
    def figures():
        return {
            (sample.name, sample.labels.get("reason") or sample.labels.get("skip_reason")): sample.value
            for family in text_string_to_metric_families(assay.http.get("/metrics").text)
            for sample in family.samples
            if sample.labels.get("project") == str(assay.project_id)
        }

    with Provider(lambda call: "no verdict" if "odd" in call.user else None) as provider, approved(assay):
        judge = create_judge(assay, add_key(assay, provider))
        assay.hog("return true", target="trace", target_config={"window_seconds": 600})
        assay.send(generation(), generation("odd"), generation() | {"event": "$ai_evaluation"})
        [skip_reason] = assay.settled(judge)["skip_reasons"]
    found = eventually(lambda: (found := figures())["assay_jobs", None] == 2 and found)
    assert found["assay_recent_results", skip_reason] == found["assay_recent_results", ""] == 1
    assert found["assay_model_calls", None] == len(provider.calls)
    assert found["assay_model_cost_usd", None] >= found["assay_scoring_lag_seconds", None] == 0
    assert [value for (name, _), value in found.items() if name == "assay_refused_events_total"] == [1]


def test_metrics_need_a_key_for_all_projects(assay):
    Client(assay.url, assay.token).get("/metrics", 401)
    assay.with_scopes("*").get("/metrics", 403)


class Shape(Model):
    number: int


@pytest.mark.parametrize("as_json", [True, False])
def test_the_log_quotes_no_data_from_exceptions_or_libraries(server, caplog, as_json):
    store = server.services.store
    for fail in (
        lambda: Shape(number=PRIVATE),
        lambda: store.database.all(sa.text(f"SELECT '{PRIVATE}' FROM nowhere")),
        lambda: store.clickhouse.execute(f"SELECT toInt8('{PRIVATE}')"),
        lambda: Path(PRIVATE).read_text(),
    ):
        try:
            fail()
        except Exception as failure:
            logging.getLogger("assay.test").exception("It failed: %s", failure)
            logging.getLogger("library").error(f"It failed: {failure}")
    lines = [Formatter(as_json=as_json).format(record) for record in caplog.records]
    assert not any(PRIVATE in line for line in lines)
    for kept in ("ValidationError", "CANNOT_PARSE_TEXT", "No such file", "test_operating.py:"):
        assert any(kept in line for line in lines)
    assert not as_json or {json.loads(line)["level"] for line in lines} == {"error"}


def test_a_repeated_line_is_counted_and_not_repeated():
    repeats, records = Repeats(), [logging.makeLogRecord({"created": at}) for at in (100, 101, 102, 120)]
    assert [record.repeats for record in records if repeats.filter(record)] == [0, 2]


def test_every_setting_is_documented():
    root = Path(__file__).parents[2]
    documented = set(re.findall(r"^\| `(ASSAY_\w+)`", (root / "docs/settings.md").read_text(), re.MULTILINE))
    read_elsewhere = {
        name
        for file in (root / "src").rglob("*.py")
        for name in re.findall(r'"(ASSAY_\w+)"', file.read_text())
    }
    assert documented == {f"ASSAY_{name.upper()}" for name in Settings.model_fields} | read_elsewhere
