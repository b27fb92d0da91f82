"""What one client does must not cost another its turn, on the smallest memory budget."""

import gzip
import json
import os
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from datetime import timedelta
from types import SimpleNamespace

import pytest

from assay.capture import request as capture_request
from assay.capture.posthog import read_event
from assay.errors import Unavailable
from assay.events.packing import Packed, pack
from assay.runtime import workers
from assay.runtime.memory import Allowance
from assay.scoring import compiled
from assay.server import bodies, capture_routes
from assay.store.database import Database
from assay.store.inbox.appending import Appender
from assay.store.tables.queues import inbox
from assay.times import now_micros
from tests.scoring.backfill.test_backfill import backfill
from tests.support.client import eventually, generation
from tests.support.servers import ServerProcess, new_project, serving

SLOW = "SELECT sum(cityHash64(number)) FROM numbers(1000000000000)"
NO_BEARER = {"authorization": ""}


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("small"), memory_mb=1024) as running:
        yield running


@pytest.fixture
def loud(small):
    return new_project(small.settings.url)


@pytest.fixture
def quiet(small):
    return new_project(small.settings.url)


def capture(client, body, **headers):
    headers = {"authorization": f"Bearer {client.token}"} | headers
    return client.http.post("/batch/", content=body, headers=headers)


def batch(count, size, **fields):
    return json.dumps({"batch": [generation("x" * size) for _ in range(count)], **fields}).encode()


@contextmanager
def unanswered(client, path, bearer, body, length=None):
    """A request whose client leaves at the end of the block."""
    head = f"POST {path} HTTP/1.1\r\nhost: a\r\nauthorization: Bearer {bearer}\r\n"
    with socket.create_connection(("127.0.0.1", client.http.base_url.port)) as connection:
        connection.sendall(f"{head}content-length: {length or len(body)}\r\n\r\n".encode() + body)
        yield


def test_large_bodies_get_503_while_the_memory_is_taken_and_small_ones_pass(small, loud, quiet, monkeypatch):
    monkeypatch.setattr(bodies, "WAIT_FOR_MEMORY_SECONDS", 0.05)
    memory, large = small.services.memory, batch(30, 100_000)
    with memory.capture.request(memory.capture.most), memory.api.request(memory.api.most):
        imported = loud.http.post(f"/api/projects/{loud.project_id}/imports/", content=large)
        for refused in capture(loud, large), imported:
            assert (refused.status_code, refused.headers["retry-after"]) == (503, "2")
        quiet.send(generation("x" * 200_000))
        assert quiet.sql("SELECT count() FROM events") == [[1]]
    assert capture(loud, large).status_code == 200
    loud.wait_until_stored()
    assert loud.sql("SELECT count() FROM events") == [[30]]


def test_an_event_of_very_many_values_waits_for_the_memory_to_decode_it(small, loud, quiet):
    memory, inbox = small.services.memory, small.services.store.inbox
    many_values = pack([read_event(generation(values=[{}] * 1_200_000), now_micros())])
    with memory.capture.request(memory.capture.most):
        inbox.appender.append(loud.project_id, [many_values]).result()
        quiet.send(generation())
        inbox.catch_up(loud.project_id, seconds=1)
        assert inbox.backlog(loud.project_id).events == 1
    loud.wait_until_stored()
    assert loud.sql("SELECT count() FROM events") == [[1]]


def test_a_body_that_the_budget_can_never_hold_is_refused_with_the_way_out(loud):
    values = json.dumps({"batch": [generation(odd=[[]] * 1_500_000)]}).encode()
    answers = [
        capture(loud, gzip.compress(batch(60, 1_000_000), 1), **{"content-encoding": "gzip"}),
        capture(loud, values),
        *(loud.http.post(path, content=values) for path in ("/api/projects/1/imports/", "/mcp")),
    ]
    for answer in answers:
        assert (answer.status_code, answer.json()["code"]) == (413, "beyond_memory_budget")
        assert "ASSAY_MEMORY_MB" in answer.json()["detail"]


def test_stalled_uploads_hold_no_memory_that_others_need(loud, quiet, monkeypatch):
    monkeypatch.setattr(bodies, "BUFFERED_BODIES", 100_000)
    with ExitStack() as stalled:
        for token in [loud.token, "none"] * 4:
            stalled.enter_context(unanswered(loud, "/batch/", token, b" " * 50_000, length=60_000_000))
        assert capture(quiet, batch(30, 100_000, api_key=quiet.token), **NO_BEARER).status_code == 200
        quiet.send(generation())


def test_senders_take_turns_for_memory():
    allowance = Allowance(800)
    holds = [allowance.request(700, sender) for sender in ("loud", "loud", "loud", "loud", "quiet")]
    holds[0].release()
    holds[1].release()
    assert [hold.granted.done() for hold in holds[2:]] == [False, False, True]


@pytest.mark.parametrize("compress", [False, True])
def test_the_token_is_found_wherever_a_client_puts_it(quiet, compress):
    filler = [generation("x" * 100_000, token="not ours") for _ in range(25)]
    first = generation("x" * 100_000, token=quiet.token)
    for document in (
        {"api_key": quiet.token, "batch": filler},
        {"batch": filler, "api_key": quiet.token},
        {"batch": [first, *filler]},
        [generation() | {"$token": quiet.token}, *filler],
        first,
    ):
        body = json.dumps(document).encode()
        headers = NO_BEARER | ({"content-encoding": "gzip"} if compress else {})
        assert capture(quiet, gzip.compress(body, 1) if compress else body, **headers).status_code == 200


def test_a_token_that_a_body_only_mentions_opens_no_project(quiet):
    body = json.dumps({"api_key": "phc_unknown", "batch": [generation(odd={"token": quiet.token})]})
    assert capture(quiet, body, **NO_BEARER).status_code == 401


def test_strangers_are_refused_unparsed_and_share_their_look_ups(small, quiet, monkeypatch):
    accounts, reads = small.services.store.accounts, []
    read = accounts.project_ids_by_token
    monkeypatch.setattr(accounts, "project_ids_by_token", lambda: reads.append(1) or read())
    monkeypatch.setattr(capture_routes, "prepare", None)  # parsing would be a 500
    body = gzip.compress(batch(3, 100_000, api_key="phc_unknown"))

    def send(number):
        return capture(quiet, body, authorization=f"Bearer phc_{number}", **{"content-encoding": "gzip"})

    with ThreadPoolExecutor(40) as pool:
        assert {answer.status_code for answer in pool.map(send, range(40))} == {401}
    assert len(reads) < 40


def end_the_worker(*_):
    os._exit(1)


def test_a_body_that_ends_its_worker_every_time_gets_a_clear_error(assay, monkeypatch):
    monkeypatch.setattr(workers, "PATIENCE_SECONDS", workers.PATIENCE_SECONDS[-1:])
    monkeypatch.setattr(capture_routes, "prepare", end_the_worker)
    answer = capture(assay, batch(1, 100_000))
    assert (answer.status_code, answer.json()["code"]) == (413, "worker_died")
    monkeypatch.setattr(capture_routes, "prepare", capture_request.prepare)
    assay.send(generation("x" * 100_000))


@pytest.mark.parametrize("node_count", [1, 2])
def test_the_backlog_limit_refuses_the_flooding_project_alone(tmp_path, node_count):
    with ExitStack() as opened:
        database = opened.enter_context(closing(Database.at(tmp_path / "inbox.db")))
        inbox.create(database.engine)
        nodes = [
            opened.enter_context(closing(Appender(database, 100_000, lambda _: None)))
            for _ in range(node_count)
        ]
        piece = [Packed(bytes(2000), 1)]
        for node in nodes:
            flood = [node.append(1, piece) for _ in range(60)]
            assert isinstance(flood[-1].exception(), Unavailable)
        assert sum(node.answers["accepted"] for node in nodes) == 45

        nodes[0].append(2, [Packed(bytes(500_000), 1)]).result()  # one request takes all that was free
        for node in nodes:
            node.append(3, [Packed(bytes(100), 1)]).result()
        assert nodes[0].append(2, piece).exception().code == "backlog"


def test_a_slow_evaluations_backlog_holds_up_no_other_projects_traces(server, assay):
    neighbour = new_project(server.settings.url)
    slow = neighbour.hog("let n := 0 for (let i := 0; i < 600000; i := i + 1) { n := n + i } return true")
    neighbour.send(*(generation() for _ in range(1000)))
    quick = assay.hog("return true", target="trace", target_config={"window_seconds": 1})
    assay.send(*(generation() for _ in range(60)))

    assert assay.settled(quick)["counts"]["pass"] == 60
    summary = neighbour.summary(slow)
    assert (summary["status"], summary["coverage"]["queued"] > 500) == ("active", True)
    neighbour.edit(slow, enabled=False)


def test_the_results_of_many_evaluations_are_written_in_pieces_that_fit_the_budget(small, loud, monkeypatch):
    checks = [loud.hog("print(reply_text); return true") for _ in range(40)]
    inserts, sizes = small.services.results.inserts, []
    insert = inserts.insert

    def measured_insert(rows, **options):
        sizes.append(sum(map(len, rows)))
        insert(rows, **options)

    monkeypatch.setattr(inserts, "insert", measured_insert)
    loud.send(*(generation("word " * 400) for _ in range(1000)))
    assert [loud.settled(check)["counts"]["pass"] for check in checks] == [1000] * 40
    assert sum(sizes) > small.services.memory.ingest.most > 2 * max(sizes)


def test_large_events_are_read_within_the_smallest_budget(tmp_path):
    # A process of its own, since the servers of this one share the first one's ClickHouse.
    with ServerProcess(tmp_path / "data", ASSAY_MEMORY_MB="1024") as server:
        assay = server.client()
        for _ in range(20):
            image = os.urandom(1_500_000).hex()
            assay.send(generation(question=image, ago=timedelta(2), properties={"$ai_session_id": "s"}))
        each, whole = assay.hog("return true"), assay.hog("return true", target="session")
        assert assay.post(f"evaluations/{each['id']}/backfills/estimate/", {"window_start": "all"})
        assert [backfill(assay, check)["dispatched_count"] for check in (each, whole)] == [20, 1]
        assert assay.summary(whole)["counts"]["pass"] == 1


def test_a_slow_evaluation_stops_running_inline_for_longer_each_time(monkeypatch):
    clock = SimpleNamespace(monotonic=lambda: now)
    monkeypatch.setattr(compiled, "time", clock)
    now, rests = 0, []
    credit = compiled.InlineCredit()
    for excess in (1, 1, 1, -1, 1):
        began = now
        credit.charge(excess)
        credit.charge(excess)  # a second task was under way
        while credit.available() is None:
            now += 1
        rests.append(now - began)
    assert rests == [5, 10, 20, 0, 5]


def test_sixty_slow_queries_stop_neither_capture_nor_the_api_nor_quick_queries(small, loud, quiet):
    queries = small.services.store.clickhouse.user_queries
    body = json.dumps({"query": {"query": SLOW}}).encode()
    with ExitStack() as slow:
        for _ in range(60):
            slow.enter_context(unanswered(loud, f"/api/projects/{loud.project_id}/query/", loud.key, body))
        eventually(lambda: queries.waiting >= 57)
        for client in loud, quiet:
            client.send(generation())
            assert client.sql("SELECT count() FROM events") == [[1]]
        assert queries.waiting >= 57
    eventually(lambda: queries.waiting == 0)


def test_a_query_gets_more_memory_if_it_needs_it_up_to_a_limit(loud):
    collect = "SELECT length(groupArray(number)) FROM numbers({})"
    assert loud.sql(collect.format(2_000_000)) == [[2_000_000]]
    refused = loud.post("query/", {"query": {"query": collect.format(200_000_000)}}, 400)
    assert refused["code"] == "memory_limit_exceeded"
    loud.send(generation())


def test_a_result_that_python_could_not_hold_is_refused(loud):
    query = "SELECT arrayMap(x -> 1, range(1000)) FROM numbers(1000) LIMIT 1000"
    assert loud.post("query/", {"query": {"query": query}}, 413)["code"] == "beyond_memory_budget"


def test_running_out_of_memory_in_our_own_statement_is_an_outage(small):
    hungry = "SELECT length(groupArray(number)) FROM numbers(100000000) SETTINGS max_memory_usage = 10000000"
    with pytest.raises(Unavailable, match="ran out of memory"):
        small.services.store.clickhouse.execute(hungry)
