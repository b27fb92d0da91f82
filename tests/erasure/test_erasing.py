import threading
from datetime import timedelta

import httpx2
import pytest

from assay.erasure.stored_rows import StoredRows
from assay.errors import Unavailable
from assay.ingest.intake import Intake
from assay.store.tables.queues import jobs
from tests.support.client import Client, eventually
from tests.support.commands import commands_of
from tests.support.erasing import QUOTES, coverage, erase, said_by, users
from tests.support.files import files_holding
from tests.support.providers import HANG, Provider, add_key, approved, create_judge
from tests.support.reporting import add_report, generate, read_run
from tests.support.servers import API_KEY, new_project, serving


def backfill(assay, evaluation):
    path = f"evaluations/{evaluation['id']}/backfills/"
    started = assay.post(path, {"window_start": "all"})
    eventually(lambda: assay.get(f"{path}{started['id']}/")["status"] == "completed")


@pytest.mark.one_machine
def test_erased_text_is_gone_from_every_file(server, assay, secret):
    evaluation = assay.hog(QUOTES)
    theirs, kept = said_by(f"{secret}@example.com", secret), said_by("bob")
    assay.send(theirs, kept)
    assay.run(evaluation, theirs)
    labels = [{"target_id": e["uuid"], "label": "pass", "note": n} for e, n in [(theirs, secret), (kept, "")]]
    assay.post(f"evaluations/{evaluation['id']}/labels/", {"labels": labels})
    assert files_holding(server, secret) >= {"data.bin", "inbox.db-wal", "assay.db-wal"}

    counts = {"events": 1, "results": 1, "queued": 0, "labels": 1, "notes": []}
    assert erase(assay, distinct_id=theirs["distinct_id"], dry_run=True) == counts | {"reports": None}
    assert len(users(assay)) == 2
    assert erase(assay, distinct_id=theirs["distinct_id"]) == counts | {"reports": 0}

    assert files_holding(server, secret) == set()
    assert (users(assay), users(assay, "superseded_results")) == ({"bob"}, set())
    assert assay.get(f"evaluations/{evaluation['id']}/labels/")["count"] == 1
    assert coverage(assay, evaluation) == {"seen": 1, "scored": 1}


def test_another_project_keeps_the_same_user(assay):
    other, event = new_project(assay.url), said_by("o'brien\\")
    evaluations = [project.hog(QUOTES) for project in (assay, other)]
    for project, evaluation in zip((assay, other), evaluations, strict=True):
        project.send(event)
        label = {"target_id": event["uuid"], "label": "pass"}
        project.post(f"evaluations/{evaluation['id']}/labels/", {"labels": [label]})

    erase(assay, distinct_id=event["distinct_id"])

    assert (users(assay), coverage(other, evaluations[1])) == (set(), {"seen": 1, "scored": 1})
    assert other.get(f"evaluations/{evaluations[1]['id']}/labels/")["count"] == 1


def test_events_in_the_inbox_are_never_stored(server, assay, secret, monkeypatch):
    with monkeypatch.context() as stalled:
        stalled.setattr(server.services.store.inbox.leases, "claim", lambda *_: [])
        assay.post("imports/", {"events": [said_by("ann", secret * 500), said_by("bob", "ann")]})
        assert erase(assay, distinct_id="ann")["events"] == 1
        assert files_holding(server, secret) == set()
    assay.wait_until_stored()
    assert users(assay) == {"bob"}


def test_a_batch_that_is_being_stored_is_waited_for(server, assay, monkeypatch):
    evaluation, clickhouse = assay.hog(QUOTES), server.services.store.clickhouse
    insert, reached, go_on = clickhouse.insert, threading.Event(), threading.Event()
    monkeypatch.setattr(clickhouse, "insert", lambda *rows: (reached.set(), go_on.wait(), insert(*rows)))
    httpx2.post(
        f"{assay.url}/batch/", json={"api_key": assay.token, "batch": [said_by("ann"), said_by("bob")]}
    )
    reached.wait()
    threading.Timer(0.5, go_on.set).start()

    assert erase(assay, distinct_id="ann")["events"] == 1
    assert (users(assay), coverage(assay, evaluation)) == ({"bob"}, {"seen": 1, "scored": 1})


def test_a_run_that_was_under_way_does_not_land(server, assay):
    evaluation, scoring = assay.hog(QUOTES), server.services.scoring
    assay.send(event := said_by("ann"))
    found = scoring.targets.one(assay.project_id, "generation", event["uuid"])

    erase(assay, distinct_id="ann")
    project = server.services.store.accounts.project(assay.project_id)
    saved = server.services.evaluations.get(assay.project_id, evaluation["id"])
    scoring.on_demand.manual_run(project, saved, found)

    assert users(assay) == set()


def test_a_judge_is_sent_no_more_of_an_erased_user(assay):
    with Provider(lambda call: HANG) as provider, approved(assay):
        judge = create_judge(assay, add_key(assay, provider, concurrency=1))
        assay.send(*[said_by("ann", "Private") for _ in range(5)])
        eventually(lambda: provider.calls)
        provider.answer = None

        assert erase(assay, distinct_id="ann")["queued"] == 5
        assay.send(said_by("bob"))

        assert assay.settled(judge)["coverage"]["scored"] == 1
        assert ["Private" in call.user for call in provider.calls] == [True, False]
    assert users(assay) == {"bob"}


def test_an_erased_user_can_come_back_and_be_imported_again(assay):
    evaluation = assay.hog(QUOTES)
    assay.send(event := said_by("ann"))
    erase(assay, distinct_id="ann")

    assay.send(later := said_by("ann"))
    assay.run(evaluation, later)
    assay.post("imports/", {"events": [event]})
    assay.wait_until_stored()

    assert coverage(assay, evaluation) == {"seen": 2, "scored": 1, "not_attempted": 1}
    assert users(assay, "superseded_results") == {"ann"}


def test_queued_work_is_called_off_unless_part_of_its_session_remains(server, assay):
    evaluation = assay.hog("return true", target="session")
    sessions = [("ann", "hers"), ("ann", "shared"), ("bob", "shared")]
    assay.send(*[said_by(user, properties={"$ai_session_id": id}) for user, id in sessions])

    assert erase(assay, distinct_id="ann")["queued"] == 1

    left = server.services.store.database.all(jobs.select().where(jobs.c.subject == evaluation["id"]))
    assert [job.key for job in left] == ["shared"]


def test_a_session_loses_the_result_that_quotes_an_erased_trace(server, assay, secret):
    evaluation = assay.hog("print(evaluation_events); return true", target="session")
    in_session = {"properties": {"$ai_session_id": "s"}}
    kept = said_by("ann", ago=timedelta(days=3), **in_session)
    erased = said_by("ann", secret, ago=timedelta(days=2), **in_session)
    assay.send(kept, erased)
    assay.run(evaluation, kept)
    assert secret in assay.results(evaluation)[0]["reasoning"]

    assert erase(assay, trace_id=erased["properties"]["$ai_trace_id"])["results"] == 1

    assert files_holding(server, secret) == set()
    assert coverage(assay, evaluation) == {"seen": 1, "queued": 1}  # what remains is graded once it is quiet


@pytest.mark.parametrize(
    "whose", [{}, {"trace_id": ""}, {"distinct_id": " "}, {"distinct_id": "a", "trace_id": "b"}]
)
def test_an_erasure_names_exactly_one_user_or_trace(assay, whose):
    assert "_id" in assay.post("erasures/", whose, 400)["detail"]


def test_erasing_needs_the_scope_to_change_the_project(assay):
    assay.with_scopes("evaluation:write", "llm_analytics:write").post("erasures/", {"distinct_id": "a"}, 403)


@pytest.mark.parametrize(
    ("answer", "code", "left"), [("", 1, {"ann"}), ("n\n", 1, {"ann"}), ("y\n", 0, set())]
)
def test_the_command_asks_before_it_erases(assay, answer, code, left):
    assay.send(said_by("ann"), said_by("ann"))
    ran = commands_of(assay)("erase", "--distinct-id", "ann", stdin=answer, code=code)
    assert "Erase 2 events?" in ran.err
    assert users(assay) == left


def test_a_batch_that_is_slow_to_score_stores_nothing_erased_meanwhile(server, assay, secret, monkeypatch):
    evaluation, confirmed = assay.hog(QUOTES), Intake.confirmed
    scored, go_on = threading.Event(), threading.Event()

    def slowly(*arguments):
        ready = confirmed(*arguments)
        scored.set()
        go_on.wait(60)
        return ready

    monkeypatch.setattr(Intake, "confirmed", slowly)
    assay.post("/batch/", {"api_key": assay.token, "batch": [said_by("ann", secret), said_by("bob")]})
    scored.wait()
    assert erase(assay, distinct_id="ann")["events"] == 1
    go_on.set()

    assay.wait_until_stored()
    assert (users(assay), coverage(assay, evaluation)) == ({"bob"}, {"seen": 1, "scored": 1})
    assert files_holding(server, secret) == set()


def test_a_retry_of_an_erased_event_is_not_stored(server, assay, monkeypatch):
    with monkeypatch.context() as stalled:
        stalled.setattr(server.services.store.inbox.leases, "claim", lambda *_: [])
        assay.post("/batch/", {"api_key": assay.token, "batch": [event := said_by("ann")]})
        erase(assay, distinct_id="ann")
    assay.send(event)
    assert users(assay) == set()


def test_a_trace_keeps_what_is_its_own_when_an_erased_session_has_its_id(assay):
    quick = assay.hog("print(target.id); return false", target="trace", target_config={"window_seconds": 1})
    slow = assay.hog("return true", target="trace", target_config={"window_seconds": 1000})
    assay.send(
        said_by("anna", properties={"$ai_trace_id": "1", "$ai_session_id": "2"}),
        said_by("bob", properties={"$ai_trace_id": "2", "$ai_session_id": "3"}),
    )
    assay.settled(quick)
    labels = f"evaluations/{quick['id']}/labels/"
    assay.post(labels, {"labels": [{"target_id": "2", "label": "pass"}]})
    run = generate(assay, add_report(assay, quick, max_sample_size=0))

    erased = erase(assay, distinct_id="anna")

    assert erased == {"events": 1, "results": 1, "queued": 1, "labels": 0, "reports": 1, "notes": []}
    assert (assay.get(labels)["count"], coverage(assay, slow)) == (1, {"seen": 1, "queued": 1})
    assert [each["trace_id"] for each in read_run(assay, run)["content"]["citations"]] == ["2"]


def test_a_result_goes_even_if_its_event_was_lost(server, assay):
    assay.hog(QUOTES)
    assay.send(said_by("ann"))
    lose = f"ALTER TABLE events DELETE WHERE project = {assay.project_id} SETTINGS mutations_sync = 2"
    server.services.store.clickhouse.execute(lose)
    assert erase(assay, distinct_id="ann")["results"] == 1
    assert users(assay) == set()


def test_without_room_it_says_so_and_finishes_when_there_is(server, assay, monkeypatch):
    evaluation = assay.hog(QUOTES)
    assay.send(said_by("ann"))
    with monkeypatch.context() as nearly_full:
        nearly_full.setattr(server.services.store.clickhouse, "free_bytes", lambda: 100)
        assert "MB of room" in assay.post("erasures/", {"distinct_id": "ann"}, 503)["detail"]
        assert coverage(assay, evaluation) == {"seen": 1, "scored": 1}
    eventually(lambda: not server.services.store.deletions.is_under_way(assay.project_id))
    assert users(assay) == set()


@pytest.mark.parametrize("broken_at", ["assay.erasure.sweep.plan_erasure", "results"])
def test_one_that_breaks_off_is_finished_after_a_restart(tmp_path, secret, monkeypatch, broken_at):
    delete = StoredRows._delete
    with serving(tmp_path) as server, monkeypatch.context() as broken:
        assay = Client(server.settings.url, API_KEY)
        evaluation = assay.hog(QUOTES)
        assay.send(said_by(secret, secret), said_by("bob"))
        if broken_at == "results":
            broken.setattr(
                StoredRows,
                "_delete",
                lambda rows, table, *rest: delete(rows, table, *rest) if table == "events" else 1 / 0,
            )
        else:
            broken.setattr(broken_at, lambda *_: 1 / 0)
        assert "goes on by itself" in assay.post("erasures/", {"distinct_id": secret}, 503)["detail"]
        server.stop()
        eventually(lambda: server.services.background.loop.is_closed())
    with serving(tmp_path) as server:
        assay = Client(server.settings.url, API_KEY)
        eventually(lambda: not server.services.store.deletions.is_requested(1, "user"))
        assert (users(assay), coverage(assay, evaluation)) == ({"bob"}, {"seen": 1, "scored": 1})
        assert files_holding(server, secret) == set()


def test_what_a_frozen_node_writes_behind_an_erasures_back_goes_too(server, assay, monkeypatch):
    """PostgreSQL ends a frozen node's transaction, and the node learns of it only after its insert."""
    store, evaluation = server.services.store, assay.hog(QUOTES)
    insert, frozen, thawed = store.clickhouse.insert, threading.Event(), threading.Event()

    def freezing(table, rows):
        if table != "events":
            return insert(table, rows)
        monkeypatch.undo()
        frozen.set()
        thawed.wait(60)
        insert(table, rows)
        raise Unavailable("The transaction has ended.")

    monkeypatch.setattr(store.clickhouse, "insert", freezing)
    assay.post("/batch/", {"api_key": assay.token, "batch": [said_by("ann"), said_by("bob")]})
    frozen.wait()
    with monkeypatch.context() as given_up:
        given_up.setattr(store.tombstones, "wait_for_writes", lambda: None)
        erase(assay, distinct_id="ann")
    thawed.set()

    assay.wait_until_stored()
    eventually(lambda: users(assay) == {"bob"})
    assert coverage(assay, evaluation) == {"seen": 1, "scored": 1}


@pytest.mark.parametrize("option", ["--dry-run", "--yes"])
def test_one_that_matches_nothing_says_where_it_looked(assay, option):
    told = commands_of(assay)("erase", "--distinct-id", "nobody", option)
    assert ": nothing." in told.out
    assert "holds nothing under that id" in told.err and "`enduser.id`" in told.err


def test_discarding_takes_the_results_of_lost_events_and_no_others(server, assay, secret, monkeypatch):
    store = server.services.store
    single = assay.hog(QUOTES)
    whole = assay.hog("return true", target="trace", target_config={"window_seconds": 1})
    in_trace = {"$ai_trace_id": "cut"}
    lost = said_by(None, secret, properties=in_trace | {"metadata": {"user_id": "ann"}})
    assay.send(lost, said_by("bob", properties=in_trace), said_by("bob", properties={"$ai_trace_id": "kept"}))
    assay.settled(whole)
    lose = f"ALTER TABLE events DELETE WHERE uuid = '{lost['uuid']}' SETTINGS mutations_sync = 2"
    store.clickhouse.execute(lose)

    def without_events(table, rows, insert=store.clickhouse.insert):
        if table == "events":
            raise Unavailable("Its result is stored, and it stays in the inbox.")
        insert(table, rows)

    with monkeypatch.context() as stalled:
        stalled.setattr(store.clickhouse, "insert", without_events)
        assay.post("/batch/", {"api_key": assay.token, "batch": [said_by("carl")]})
        eventually(lambda: "carl" in users(assay))
        assert assay.post("problems/discard/", {})["results"] == 2
    assay.wait_until_stored()

    assert coverage(assay, single) == {"seen": 3, "scored": 3}
    graded_traces = {result["target_id"] for result in assay.results(whole)}
    assert "kept" in graded_traces and "cut" not in graded_traces
    assert files_holding(server, secret) == set()


@pytest.mark.one_machine
@pytest.mark.parametrize("cause", ["no room for SQLite's copy", "full midway"])
def test_a_full_disk_is_answered_with_the_room_that_is_needed(server, assay, monkeypatch, cause):
    store = server.services.store
    assay.send(said_by("ann"))

    def fill_up(_):
        raise store.clickhouse.disk.error()

    with monkeypatch.context() as full:
        if cause == "full midway":
            full.setattr(StoredRows, "delete", fill_up)
        else:
            full.setattr("assay.erasure.room._free_bytes", lambda _: 1_500_000)
        assert "MB of room" in assay.post("erasures/", {"distinct_id": "ann"}, 503)["detail"]
    eventually(lambda: not store.deletions.is_under_way(assay.project_id))
    assert users(assay) == set()
