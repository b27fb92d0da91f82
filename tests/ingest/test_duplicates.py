"""A uuid is one event, whatever timestamp and name it comes back with."""

import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest

from assay.errors import Unavailable
from assay.events.arrival import Arrival
from assay.events.event import Event
from assay.ingest import claims, recent_uuids
from assay.ingest.duplicates import Duplicates
from assay.ingest.fingerprints import Fingerprints
from assay.ingest.recent_uuids import HOUR, RecentUuids
from assay.settings import Settings
from assay.store.clickhouse.events import UNDECIDED, encode_events
from assay.store.store import Store
from assay.store.tables.nodes import uuid_claims
from assay.times import DAY, now_micros
from tests.support.client import Client, generation
from tests.support.servers import API_KEY, serving

COUNT = "SELECT count() FROM events WHERE event != '$ai_evaluation'"


def resent(event, /, **changes):
    return event | {"timestamp": (datetime.now(UTC) - timedelta(days=400)).isoformat()} | changes


def arrivals(count, ago=0):
    at = now_micros() - ago
    return [Arrival(str(uuid.uuid4()), "e", at, at, "sdk", False) for _ in range(count)]


def copies(originals, origin="sdk"):
    """As they arrive now, with another timestamp."""
    return [Arrival(each.uuid, "e", each.timestamp - DAY, now_micros(), origin, False) for each in originals]


def insert(store, project_id, new):
    events = [Event(each.uuid, each.event, "", each.timestamp, {}, each.received_at) for each in new]
    store.clickhouse.insert("events", [encode_events(project_id, events, [UNDECIDED] * len(events))])


def uuids(some):
    return {each.uuid for each in some}


def set_clocks(monkeypatch, module, *, passed=0, jumped=0):
    """`passed` moves both clocks, as time does. `jumped` moves only the one that can be set."""
    monkeypatch.setattr(module, "now_micros", lambda: now_micros() + passed + jumped)
    monkeypatch.setattr(module, "time", SimpleNamespace(monotonic=lambda: time.monotonic() + passed / 1e6))


@pytest.fixture
def store(server):
    return server.services.store


@pytest.fixture
def searches(store, monkeypatch):
    """How many uuids each search of ClickHouse asked for."""
    counts, uuid_in = [], recent_uuids.uuid_in
    monkeypatch.setattr(recent_uuids, "uuid_in", lambda some: counts.append(len(some)) or uuid_in(some))
    return counts


def loaded(store):
    recent = RecentUuids(store.clickhouse)
    recent.loading.result()
    recent.close()
    return recent


def test_a_copy_with_another_timestamp_or_name_adds_nothing(assay):
    check, first, second = assay.hog("return true"), generation(), generation()
    assay.send(first, resent(first))
    assay.send(resent(first, event="$ai_span"), second, resent(first, timestamp=None))
    assert assay.sql(COUNT) == [[2]]
    coverage = assay.summary(check, date_from="-2y")["coverage"]
    assert (coverage["seen"], coverage["scored"]) == (2, 2)


def test_a_copy_is_known_after_a_restart(tmp_path):
    events = [generation(), generation()]
    for requests in ([events], [[resent(events[0])], [resent(events[1], event="$ai_span")]]):
        with serving(tmp_path) as server:
            client = Client(server.settings.url, API_KEY)
            for request in requests:
                client.send(*request)
            assert client.sql(COUNT) == [[2]]


def test_a_copy_that_overtakes_a_half_written_event_gives_way(assay, store, monkeypatch):
    check, event, write = assay.hog("return true"), generation(), store.clickhouse.insert

    def failing_once(table, rows):
        if table != "events":
            return write(table, rows)
        monkeypatch.undo()
        assay.post("/batch/", {"api_key": assay.token, "batch": [resent(event)]})
        raise Unavailable("The disk is full.")

    monkeypatch.setattr(store.clickhouse, "insert", failing_once)
    assay.send(event)
    assert assay.sql("SELECT count(), uniqExact(timestamp) FROM events") == [[2, 1]]  # it and its result
    assert assay.summary(check)["coverage"]["scored"] == 1


def test_the_claimed_copy_is_stored_in_whatever_group_it_is_tried_again(assay, store):
    [first] = arrivals(1)
    [copy] = copies([first])
    with closing(Duplicates(store)) as duplicates:
        assert duplicates.new_among(assay.project_id, [first]) == [first]
        assert duplicates.new_among(assay.project_id, [copy]) == []
        assert duplicates.new_among(assay.project_id, [copy, first, first]) == [first]


def test_another_project_and_an_import_are_not_held_to_the_window(assay, store):
    with closing(Duplicates(store)) as duplicates:
        first = duplicates.new_among(assay.project_id, arrivals(1))
        insert(store, assay.project_id, first)
        duplicates.stored(assay.project_id, first)
        assert len(duplicates.new_among(assay.project_id, copies(first))) == 0
        assert len(duplicates.new_among(assay.project_id, copies(first, "import"))) == 1
        assert len(duplicates.new_among(assay.project_id + 10**6, copies(first))) == 1


def test_new_uuids_cost_no_search_and_only_clickhouse_calls_one_stored(assay, store, searches):
    stored, never_inserted = arrivals(50, ago=23 * HOUR) + arrivals(50), arrivals(3)
    insert(store, assay.project_id, stored)
    recent = loaded(store)
    recent.add(assay.project_id, never_inserted)
    assert (recent.stored(assay.project_id, arrivals(1000)), searches) == (set(), [])
    assert recent.stored(assay.project_id, copies(stored + never_inserted) + arrivals(9)) == uuids(stored)
    assert searches == [103]


def test_copies_are_found_before_the_uuids_are_read_and_after_that_failed(assay, store, monkeypatch):
    stored = arrivals(2, ago=23 * HOUR)
    insert(store, assay.project_id, stored)
    monkeypatch.setattr(Fingerprints, "sql", "throwIf(1)")
    with closing(RecentUuids(store.clickhouse)) as recent:
        assert recent.loading.exception()
        monkeypatch.undo()
        for _ in range(2):
            assert recent.stored(assay.project_id, copies(stored) + arrivals(1)) == uuids(stored)
            recent.loading.result()


def test_what_does_not_fit_in_memory_is_still_found(assay, store, monkeypatch):
    monkeypatch.setattr(recent_uuids, "MAX_REMEMBERED", 30)
    earlier = arrivals(20, ago=20 * HOUR) + arrivals(20, ago=10 * HOUR)
    insert(store, assay.project_id, earlier)
    recent = loaded(store)
    for _ in range(3):
        assert recent.stored(assay.project_id, copies(earlier) + arrivals(5)) == uuids(earlier)
        assert len(recent._fingerprints) <= 30
        new = arrivals(20)
        recent.add(assay.project_id, new)
        insert(store, assay.project_id, new)
        earlier += new


def test_a_uuid_leaves_memory_by_the_hours_that_pass_and_not_by_the_clock(assay, store, monkeypatch):
    stored = arrivals(1)
    insert(store, assay.project_id, stored)
    set_clocks(monkeypatch, recent_uuids, jumped=365 * DAY)
    recent = loaded(store)
    [copy] = copies(stored)
    copy.received_at += 365 * DAY
    known = []
    for hours in range(1, 29):
        set_clocks(monkeypatch, recent_uuids, passed=hours * HOUR, jumped=365 * DAY)
        known.append(bool(recent.stored(assay.project_id, [copy])))
    assert all(known[:25])
    assert len(recent._fingerprints) == 0


@pytest.fixture(scope="module")
def nodes(stores, tmp_path_factory):
    settings = stores.new()
    with ExitStack() as opened:
        folders = [tmp_path_factory.mktemp("node") for _ in range(2)]
        yield [opened.enter_context(closing(Store(Settings(data=data, **settings)))) for data in folders]


def test_of_two_copies_at_two_nodes_at_once_one_is_stored(nodes):
    with ThreadPoolExecutor() as pool, ExitStack() as opened:
        checks = [opened.enter_context(closing(Duplicates(node))) for node in nodes]
        for _ in range(3):
            first = arrivals(500)
            batches = [first, copies(first)[::-1]]
            here, there = pool.map(lambda check, batch: check.new_among(1, batch), checks, batches)
            assert sorted(each.uuid for each in here + there) == sorted(uuids(first))
            # Whichever node takes the batches over comes to the same answer.
            assert [checks[1].new_among(1, batches[0]), checks[0].new_among(1, batches[1])] == [here, there]


def test_nodes_know_events_that_were_stored_without_a_claim(nodes):
    restored = arrivals(3, ago=23 * HOUR)
    insert(nodes[0], 1, restored)
    for node, original in zip(nodes, restored, strict=False):
        with closing(Duplicates(node)) as duplicates:
            duplicates.recent.loading.result()
            new = arrivals(1)
            assert duplicates.new_among(1, copies([original]) + new) == new


def test_claims_expire_as_time_passes_and_not_when_the_clock_jumps(nodes, monkeypatch):
    node = nodes[0]
    shared, first = claims.SharedClaims(node.database, node.inbox), arrivals(1)
    shared.claim(1, first)
    for passed, jumped, is_kept in ((HOUR, 365 * DAY, True), (25 * HOUR, 0, True), (27 * HOUR, 0, False)):
        set_clocks(monkeypatch, claims, passed=passed, jumped=jumped)
        shared.release(1, first)
        assert bool(node.database.all(uuid_claims.select())) == is_kept
