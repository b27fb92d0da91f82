"""`python -m benchmarks.nodes` and `python -m benchmarks.endurance` are the long forms."""

import json
import sys

import psutil
import pytest

from tests.support.client import Client, eventually, generation
from tests.support.nodes import live_through_faults
from tests.support.servers import API_KEY, PROJECT_TOKEN, ServerProcess, serving
from tests.support.stores import Stores


def capture(client, *events):
    headers = {"Authorization": f"Bearer {PROJECT_TOKEN}"}
    return client.http.post("/i/v1/ai/events", json={"batch": events}, headers=headers)


def assert_unavailable(reply, code):
    assert (reply.status_code, reply.json()["code"]) == (503, code)
    assert int(reply.headers["Retry-After"]) > 0


@pytest.mark.timeout(600)
def test_three_nodes_lose_and_repeat_nothing_under_faults(tmp_path):
    happened = live_through_faults(tmp_path, seconds=0, lease_seconds=5)
    assert happened["events"] > 0
    assert happened["answers"][503] > 0


def test_an_outage_of_either_store_gives_503_and_ends_without_a_restart(tmp_path):
    with Stores(own=True) as stores, serving(tmp_path, **stores.new()) as server:
        client = Client(server.settings.url, API_KEY)
        check, get = client.hog("return true"), client.http.get
        summary = f"/api/projects/1/evaluations/{check['id']}/summary/"

        stores.clickhouse.kill()
        assert capture(client, generation()).status_code == 200
        assert_unavailable(get(summary), "clickhouse_unavailable")
        assert_unavailable(get("/healthz"), "clickhouse_unavailable")
        assert get("/readyz").status_code == 200
        assert {"assay_clickhouse_up 0.0", "assay_inbox_events 1.0"} <= set(get("/metrics").text.splitlines())

        stores.postgres.kill()
        assert_unavailable(capture(client, generation()), "database_unavailable")
        assert_unavailable(get(summary), "database_unavailable")
        eventually(lambda: get("/readyz").status_code == 503)

        stores.postgres.start()
        stores.clickhouse.start()
        client.send(generation())
        assert client.summary(check)["counts"]["pass"] == 2
        eventually(lambda: get("/healthz").status_code == 200)


def test_connections_from_before_a_restart_cost_no_request(tmp_path):
    with Stores(own=True) as stores, serving(tmp_path, database_url=stores.new_database()) as server:
        database = server.services.store.database
        with database.read(), database.read(), database.read(), database.read():
            pass
        stores.postgres.kill()
        stores.postgres.start()
        with database.read() as a, database.read() as b, database.read() as c, database.read() as d:
            assert [each.exec_driver_sql("SELECT 1").scalar() for each in (a, b, c, d)] == [1] * 4


@pytest.mark.one_machine
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can limit another process's files")
def test_a_disk_that_takes_no_more_gives_503_and_loses_nothing(tmp_path):
    with ServerProcess(tmp_path / "data") as server:
        client, process = server.client(), psutil.Process(server.process.pid)
        check, accepted = client.hog("return true"), 0
        unlimited = process.rlimit(psutil.RLIMIT_FSIZE)
        process.rlimit(psutil.RLIMIT_FSIZE, (1 << 20, unlimited[1]))
        while (reply := capture(client, generation("A private reply. " * 5000))).status_code == 200:
            accepted += 1
        assert_unavailable(reply, "database_unavailable")

        process.rlimit(psutil.RLIMIT_FSIZE, unlimited)
        client.send(generation())
        assert client.summary(check)["counts"]["pass"] == accepted + 1 > 1
    log = server.log.read_text()
    entries = [json.loads(line) for line in log.splitlines() if line.startswith("{")]
    assert any(entry["message"].startswith("Capture answers 503") for entry in entries)
    assert "private reply" not in log
