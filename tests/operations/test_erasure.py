import os
import re
import threading
import uuid
from contextlib import suppress
from datetime import timedelta
from pathlib import Path

import httpx2
import pytest

from assay.capture.encoding import zstd
from assay.scoring.retention import Retention
from assay.store.database import Database
from assay.store.tables.queues import jobs
from assay.times import DAY, MINUTE, now_micros
from tests.support.client import eventually, generation
from tests.support.commands import commands_of
from tests.support.providers import HANG, Provider, add_key, approved, create_judge
from tests.support.servers import new_project

ZSTD_FRAME = rb"\x28\xb5\x2f\xfd"
QUOTES = "print(input_text); return true"


@pytest.fixture
def secret():
    return f"secret-{uuid.uuid4().hex}"


def said_by(user, text="Hi", **options):
    return generation(question=text, **options) | {"distinct_id": user}


def files_holding(server, text):
    """Also looks inside the compressed blocks of ClickHouse's parts."""
    found = set()
    tree = os.walk(server.services.store.folder.path)
    for file in (Path(folder, name) for folder, _, names in tree for name in names):
        with suppress(FileNotFoundError):  # merged away meanwhile
            blocks = [raw := file.read_bytes()]
            for frame in re.finditer(ZSTD_FRAME, raw):
                with suppress(zstd.ZstdError):
                    blocks.append(zstd.ZstdDecompressor().decompress(memoryview(raw)[frame.start() :]))
            if any(text.encode() in block for block in blocks):
                found.add(file.name)
    return found


def erase(assay, **whose):
    return assay.post("erasures/", whose)


def users(assay, table="events"):
    return {user for (user,) in assay.sql(f"SELECT distinct_id FROM {table}")}


def coverage(assay, evaluation):
    return {name: n for name, n in assay.summary(evaluation, date_from="all")["coverage"].items() if n}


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

    counts = {"events": 1, "results": 1, "queued": 0, "labels": 1}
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
        stalled.setattr(server.services.store.inbox, "claim", lambda _: [])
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
    found = scoring.targets.load(assay.project_id, "generation", [event["uuid"]])[event["uuid"]]

    erase(assay, distinct_id="ann")
    selection = scoring.selection(server.services.store.accounts.project(assay.project_id), "generation", [])
    saved = server.services.evaluations.get(assay.project_id, evaluation["id"])
    scoring.on_demand.manual_run(saved, found, selection)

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
    assert coverage(assay, evaluation) == {"seen": 1, "not_attempted": 1}
    backfill(assay, evaluation)
    assert coverage(assay, evaluation) == {"seen": 1, "scored": 1}


@pytest.mark.parametrize("whose", [{}, {"trace_id": ""}, {"distinct_id": "a", "trace_id": "b"}])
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


@pytest.mark.one_machine
def test_the_command_finishes_an_erasure_that_broke_off_after_the_rows(server, assay, secret, monkeypatch):
    assay.send(said_by("ann", secret))
    with monkeypatch.context() as broken:
        broken.setattr(Database, "scrub", lambda _: 1 / 0)
        commands_of(assay)("erase", "--distinct-id", "ann", "--yes", code=3)
    assert (users(assay), bool(files_holding(server, secret))) == (set(), True)
    commands_of(assay)("erase", "--distinct-id", "ann", stdin="y\n")
    assert files_holding(server, secret) == set()


def test_retention_deletes_what_is_older_soon_after_it_is_set(server, assay, secret):
    other, evaluation = new_project(assay.url), assay.hog(QUOTES)
    assay.send(
        old := said_by("old", secret, ago=timedelta(days=30, hours=1)), said_by("new", ago=timedelta(29))
    )
    assay.run(evaluation, old)
    other.send(said_by("old", ago=timedelta(days=4000)))

    assay.patch("", {"retention_days": 30})

    eventually(lambda: users(assay) == {"new"} and not files_holding(server, secret))
    assert coverage(assay, evaluation) == {"seen": 1, "scored": 1}
    assert users(other) == {"old"}


def test_retention_writes_only_once_something_is_a_day_overdue(server, assay, monkeypatch):
    services, deletions = server.services, []
    assay.send(said_by("ann", ago=timedelta(days=29, hours=23)))
    project = assay.patch("", {"retention_days": 30})
    retention = Retention(
        services.store, services.results, services.evaluations, lambda *_: deletions.append(1)
    )
    monkeypatch.setattr(
        services.store.accounts, "projects", lambda: [services.store.accounts.project(project["id"])]
    )

    for later in (0, 120 * MINUTE):
        retention.check(now_micros() + later)
    assert (deletions, users(assay)) == ([], {"ann"})

    retention.check(now_micros() + 2 * DAY)
    assert (deletions, users(assay)) == ([1], set())
