"""Requests that are slow to store, or cannot be stored at all."""

from contextlib import closing

import pytest

from assay.events.event import Event
from assay.events.packing import pack
from assay.ingest.held_entries import HeldEntries
from assay.store.inbox.leases import BatchLimit
from assay.store.store import Store
from assay.store.tables.queues import inbox
from assay.times import DAY, SECOND, now_micros
from tests.support.client import eventually, generation
from tests.support.commands import commands_of
from tests.support.erasing import erase, said_by, users
from tests.support.servers import settings_for

ONE = BatchLimit(size=1, events=1)


@pytest.fixture
def poisoned(server, monkeypatch):
    """ClickHouse refuses every insert that holds the word `poison`."""
    clickhouse = server.services.store.clickhouse
    insert = clickhouse.insert

    def refusing(table, rows):
        if any(b"poison" in piece for piece in rows):
            raise ValueError("poison")
        insert(table, rows)

    monkeypatch.setattr(clickhouse, "insert", refusing)
    monkeypatch.setattr("assay.ingest.held_entries.FAILURES_TO_SET_ASIDE", 2)
    return monkeypatch


def test_a_request_that_always_fails_is_set_aside_shown_and_tried_again(server, assay, poisoned):
    traces = assay.hog("return true", target="trace", target_config={"window_seconds": 1})
    store, run = server.services.store, commands_of(assay)
    with pytest.MonkeyPatch.context() as stalled:  # so that they all land in one batch
        stalled.setattr(store.inbox.leases, "claim", lambda *_: [])
        for reply in ("a", "b", "poison", "c", "d"):
            assay.post("/batch/", {"api_key": assay.token, "batch": [generation(reply)]})
    assay.wait_until_stored()

    assert assay.get("capture_status/")["set_aside_events"] == 1
    assert assay.settled(traces)["coverage"]["scored"] == 4
    assert [each["events"] for each in run("set-aside", "list", "--json").json["results"]] == [1]
    problem = store.problems.get(f"set_aside/{assay.project_id}")
    assert "ValueError" in problem.detail and "poison" not in problem.detail

    poisoned.undo()
    run("set-aside", "retry")
    assay.wait_until_stored()
    assert assay.settled(traces)["coverage"]["scored"] == 5
    eventually(lambda: not store.problems.get(problem.key))


def test_what_is_set_aside_can_be_erased_or_discarded(server, assay, poisoned):
    for user in ("ann", "bob"):
        assay.post("imports/", {"events": [said_by(user, "poison")]})
    assay.wait_until_stored()
    assert erase(assay, distinct_id="ann")["events"] == 1
    [left] = assay.get("set_aside/")["results"]
    commands_of(assay)("set-aside", "discard", left["id"], "--yes")
    assert (assay.get("set_aside/")["count"], users(assay)) == (0, set())
    assert server.services.store.problems.get(f"set_aside/{assay.project_id}") is None


@pytest.fixture
def store(tmp_path):
    with closing(Store(settings_for(tmp_path))) as opened:
        opened.inbox.appender.append(1, [pack([Event("0" * 32, "e", "ann", 1, {}, 1)])]).result()
        yield opened


def test_the_lease_on_a_slow_batch_is_renewed(store):
    with closing(HeldEntries(store)) as held:
        assert held.next_batch(1, ONE)
        store.inbox.database.change(inbox.update().values(available_at=now_micros() - SECOND))
        held.renew()
        assert store.inbox.leases.claim(1, ONE) == []


@pytest.mark.parametrize("leased", [False, True])
def test_a_request_from_when_the_clock_was_ahead_is_not_left_waiting(store, leased):
    ahead = now_micros() + 365 * DAY
    store.inbox.database.change(inbox.update().values(received_at=ahead, available_at=ahead + leased))
    assert [entry.retried for entry in store.inbox.leases.claim(1, ONE)] == [leased]
