import threading
import time
from contextlib import closing
from datetime import timedelta
from types import SimpleNamespace

import pytest

from assay.erasure.clock import TrustedClock
from assay.erasure.retention import Retention
from assay.events.event import Event
from assay.store.clickhouse.events import UNDECIDED, encode_events
from assay.store.store import Store
from assay.store.tables.problems import problems
from assay.times import DAY, MINUTE, SECOND, now, now_micros
from tests.support.client import Client, eventually
from tests.support.erasing import QUOTES, coverage, said_by, users
from tests.support.files import files_holding
from tests.support.providers import Provider, add_key, approved, create_judge
from tests.support.servers import API_KEY, new_project, serving, settings_for

HOUR, YEAR = 60 * MINUTE, 365 * DAY


def test_it_deletes_what_is_older_soon_after_it_is_set(server, assay, secret):
    other, evaluation = new_project(assay.url), assay.hog(QUOTES)
    old = said_by("old", secret, ago=timedelta(days=30, hours=1))
    assay.send(old, said_by("new", ago=timedelta(29)))
    assay.run(evaluation, old)
    other.send(said_by("old", ago=timedelta(days=4000)))

    assay.patch("", {"retention_days": 30})

    eventually(lambda: users(assay) == {"new"} and not files_holding(server, secret))
    assert coverage(assay, evaluation) == {"seen": 1, "scored": 1}
    assert users(other) == {"old"}


def test_a_backfill_that_it_overtakes_stores_no_result_for_what_is_gone(server, assay):
    assay.send(said_by("old", ago=timedelta(40)), said_by("new"))
    deleted = threading.Event()

    def answer_afterwards(call):
        deleted.wait(60)

    with Provider(answer_afterwards) as provider, approved(assay):
        judge = create_judge(assay, add_key(assay, provider))
        path = f"evaluations/{judge['id']}/backfills/"
        started = assay.post(path, {"window_start": "all"})
        eventually(lambda: provider.calls)
        assay.patch("", {"retention_days": 30})
        eventually(lambda: users(assay) == {"new"})
        eventually(lambda: not server.services.store.deletions.is_requested(assay.project_id, "retention"))
        deleted.set()
        eventually(lambda: assay.get(f"{path}{started['id']}/")["status"] == "completed")

    assert users(assay) == {"new"}
    assert coverage(assay, judge) == {"seen": 1, "scored": 1}


def test_an_old_session_takes_no_label_from_a_new_trace_with_its_id(assay):
    evaluation = assay.hog("return true", target="trace", target_config={"window_seconds": 1})
    old = said_by("old", ago=timedelta(40), properties={"$ai_trace_id": "1", "$ai_session_id": "2"})
    assay.send(old, said_by("new", properties={"$ai_trace_id": "2"}))
    assay.settled(evaluation, date_from="all")
    path = f"evaluations/{evaluation['id']}/labels/"
    assay.post(path, {"labels": [{"target_id": id, "label": "pass"} for id in "12"]})

    assay.patch("", {"retention_days": 30})

    eventually(lambda: users(assay) == {"new"})
    assert [label["target_id"] for label in assay.get(path)["results"]] == ["2"]


def test_without_room_it_deletes_nothing_says_so_and_goes_on_later(server, assay, monkeypatch):
    evaluation, store = assay.hog(QUOTES), server.services.store
    assay.send(said_by("old", ago=timedelta(40)))

    def told():
        return store.database.all(problems.select().where(problems.c.project_id == assay.project_id))

    with monkeypatch.context() as nearly_full:
        nearly_full.setattr(store.clickhouse, "free_bytes", lambda: 100)
        assay.patch("", {"retention_days": 30})
        assert "MB of room" in eventually(told)[0].detail
        assert coverage(assay, evaluation) == {"seen": 1, "scored": 1}
    eventually(lambda: not told())
    assert users(assay) == set()


class Machine:
    """A project that keeps 30 days and holds an event of 29 days and 23 hours, under clocks that we set."""

    def __init__(self, store):
        self.store, self.system, self.running = store, now_micros(), 0
        project = store.accounts.project(1)
        store.accounts.save_project(1, project.model_copy(update={"retention_days": 30}), {"retention_days"})
        event = Event("0" * 32, "$ai_generation", "ann", self.system - 30 * DAY + HOUR, {}, self.system)
        store.clickhouse.insert("events", [encode_events(1, [event], [UNDECIDED])])
        self.restart()

    def restart(self):
        self.clock = TrustedClock(self.store, lambda: self.system, lambda: self.running)
        self.retention = Retention(self.store, self.clock, lambda: None)

    def wants_to_delete(self, *, after=0, jump=0):
        self.running += after
        self.system += after + jump
        self.retention.check()
        return self.store.deletions.is_requested(1, "retention")


@pytest.fixture
def machine(tmp_path):
    with closing(Store(settings_for(tmp_path))) as store:
        yield Machine(store)


def test_it_rewrites_files_only_once_something_is_a_day_overdue(machine):
    assert [machine.wants_to_delete(after=each) for each in (0, 2 * HOUR, DAY)] == [False, False, True]


@pytest.mark.parametrize("when", ["while running", "while stopped", "before the first look"])
def test_a_clock_that_is_a_year_ahead_deletes_nothing(machine, when):
    if when != "before the first look":
        machine.wants_to_delete()
    machine.system += YEAR
    if when == "while stopped":
        machine.restart()
    assert not any(machine.wants_to_delete(after=each) for each in (0, 12 * SECOND, 20 * HOUR))
    assert "365 days ahead" in machine.store.problems.get("clock_jump").detail

    assert not machine.wants_to_delete(jump=-YEAR)
    assert machine.store.problems.get("clock_jump") is None


def test_a_jump_is_believed_once_it_has_lasted(machine):
    assert not machine.wants_to_delete() and not machine.wants_to_delete(jump=3 * DAY)
    assert [machine.wants_to_delete(after=each) for each in (2 * HOUR, 2 * HOUR)] == [False, True]


def test_a_long_jump_is_believed_once_an_operator_acknowledges_it(machine):
    assert not machine.wants_to_delete() and not machine.wants_to_delete(jump=YEAR)
    machine.store.database.change(problems.update().values(acknowledged_at=now()))
    assert machine.wants_to_delete()


@pytest.mark.parametrize("restarts", [False, True])
def test_a_clock_that_is_behind_is_shown_and_dates_nothing_until_it_is_acknowledged(machine, restarts):
    machine.wants_to_delete()
    true_time = machine.system
    machine.system -= 400 * DAY
    if restarts:
        machine.restart()
    assert machine.clock.time_of_arrival() == true_time
    machine.wants_to_delete(after=HOUR)
    assert machine.clock.time_of_arrival() == true_time + HOUR
    assert "400 days back" in machine.store.problems.get("clock_jump").detail

    machine.store.problems.acknowledge("clock_jump")
    machine.wants_to_delete()
    assert machine.clock.time_of_arrival() == machine.system


def test_what_arrives_under_a_slow_clock_outlasts_setting_it_right(tmp_path, monkeypatch):
    with serving(tmp_path) as server:
        assay = Client(server.settings.url, API_KEY)
        assay.patch("", {"retention_days": 80})
        assay.send(said_by("earlier"))
    events = [said_by("dated", ago=timedelta(hours=5)), said_by("undated") | {"timestamp": None}]
    with monkeypatch.context() as slow:
        slow.setattr("assay.times.time", SimpleNamespace(time_ns=lambda: time.time_ns() - 400 * DAY * 1000))
        with serving(tmp_path) as server:
            Client(server.settings.url, API_KEY).send(*events)
    with serving(tmp_path) as server:
        hours_old = "SELECT distinct_id, intDiv(dateDiff('second', timestamp, now()) + 60, 3600) FROM events"
        found = Client(server.settings.url, API_KEY).sql(hours_old)
        assert dict(found) == {"earlier": 0, "dated": 5, "undated": 0}
