"""Work that is cut short and done again. tests/test_faults.py does it with `kill -9`."""

from assay.errors import Unavailable
from tests.support.client import Client, eventually, generation
from tests.support.servers import API_KEY, serving


def test_a_request_sent_again_after_a_restart_adds_only_its_new_events(tmp_path):
    earlier, later = generation("first"), generation("second")
    with serving(tmp_path) as server:
        client = Client(server.settings.url, API_KEY)
        check = client.hog("return true")
        client.send(earlier)
    with serving(tmp_path) as server:
        client = Client(server.settings.url, API_KEY)
        client.edit(check, evaluation_config={"source": "return false"})
        client.send(later, earlier, later)
        assert client.sql("SELECT count() FROM events WHERE event = '$ai_generation'") == [[2]]
        outcomes = {result["target_id"]: result["outcome"] for result in client.results(check)}
        assert outcomes == {earlier["uuid"]: "pass", later["uuid"]: "fail"}


def test_a_batch_that_fails_between_results_and_events_is_not_scored_again(tmp_path, monkeypatch):
    with serving(tmp_path) as server:
        client, clickhouse = Client(server.settings.url, API_KEY), server.services.store.clickhouse
        check, insert, inserted = client.hog("return true"), clickhouse.insert, []

        def failing_once(table, rows):
            inserted.append(table)
            if inserted == ["results", "events"]:
                raise OSError("No space left on device")
            insert(table, rows)

        monkeypatch.setattr(clickhouse, "insert", failing_once)
        client.send(generation(), generation())
        assert inserted == ["results", "events", "events"]
        assert client.summary(check)["coverage"]["seen"] == client.summary(check)["counts"]["pass"] == 2


def test_switching_off_between_two_attempts_at_a_batch_counts_nothing_twice(assay, server, monkeypatch):
    inline = assay.hog("return true")
    queued = assay.hog("for (let i := 0; i < 3000000; i := i + 1) {} return true")
    clickhouse, checks = server.services.store.clickhouse, (inline, queued)
    insert = clickhouse.insert

    def failing_once(table, rows):
        if table != "events":
            return insert(table, rows)
        monkeypatch.undo()
        for check in checks:
            assay.edit(check, enabled=False)
        raise Unavailable("The disk is full.")

    monkeypatch.setattr(clickhouse, "insert", failing_once)
    assay.send(generation())
    coverages = [assay.settled(check)["coverage"] for check in checks]
    assert [(each["seen"], each["scored"]) for each in coverages] == [(1, 1), (1, 0)]
    assert clickhouse.rows(
        f"SELECT length(selected_by) FROM events WHERE project = {assay.project_id}", tuple[int]
    ) == [(2,)]


def test_a_full_inbox_answers_503_and_recovers(tmp_path, monkeypatch):
    with serving(tmp_path, max_backlog_mb=1) as server, monkeypatch.context() as stalled:
        client = Client(server.settings.url, API_KEY)
        stalled.setattr(server.services.store.inbox.leases, "claim", lambda *_: [])

        def send():
            body = {"api_key": client.token, "batch": [generation("x" * 600_000)]}
            return client.http.post("/batch/", json=body, headers={"Authorization": ""})

        first, second, refused = send(), send(), send()
        assert (first.status_code, second.status_code, refused.status_code) == (200, 200, 503)
        assert int(refused.headers["Retry-After"]) > 0

        stalled.undo()
        eventually(lambda: send().status_code == 200)
        client.wait_until_stored()
        assert client.sql("SELECT count() FROM events") == [[3]]
