"""What "queued" means, and that neither bad luck nor a wrong clock strands a target."""

import threading
import uuid
from datetime import timedelta

import msgspec
import pytest

from assay.errors import Unavailable
from assay.insights import coverage
from assay.results.writing import Results
from assay.scoring.queue.clock_repair import ClockRepair
from assay.scoring.queue.triage import Triage
from assay.scoring.score_job import SCORE, read_score_job
from assay.store import consumer
from assay.store.jobs import LEASE
from assay.store.new_job import NewJob
from assay.store.tables.queues import jobs
from assay.times import DAY, MINUTE, from_micros, now_micros
from tests.scoring.backfill.test_backfill import backfill, finished, start
from tests.scoring.queue.test_traces_and_sessions import COUNTS_EVENTS, step
from tests.server.web.reader import Reader, home_of
from tests.support.client import eventually, generation
from tests.support.commands import commands_of
from tests.support.providers import Provider, add_key, approved, create_judge

HOUR = 60 * MINUTE


@pytest.fixture
def store(server):
    return server.services.store


def buckets(assay, check, **period):
    counts = assay.summary(check, **period)["coverage"]
    return {name: total for name, total in counts.items() if total and name != "seen"}


def status_of(assay, check, event):
    explained = assay.get(f"generations/{event['uuid']}/evaluations/")["evaluations"]
    return next(each["status"] for each in explained if each["evaluation_id"] == check["id"])


def jobs_of(store, check):
    return store.database.all(jobs.select().where(jobs.c.kind == SCORE, jobs.c.subject == check["id"]))


def lose_job(store, check, target_id):
    [job] = [job for job in jobs_of(store, check) if target_id in (job.key, job.long_key)]
    store.database.change(jobs.delete().where(jobs.c.id == job.id))


def hold(server, assay, check, retry_at=None):
    """Pauses it, so that its targets stay queued."""
    saved = server.services.evaluations
    saved.pause(saved.get(assay.project_id, check["id"]), "held", "For a test.", retry_at, lambda _: None)


def test_a_generation_that_lost_its_job_is_not_attempted_until_a_backfill_scores_it(assay, server, store):
    check = assay.hog("return true")
    hold(server, assay, check)
    lost, waiting, older = generation(), generation(), generation(ago=timedelta(days=10))
    assay.send(lost, waiting, older)
    assert buckets(assay, check) == {"queued": 2}

    lose_job(store, check, lost["uuid"])
    assert buckets(assay, check) == {"queued": 1, "not_attempted": 1}
    assert buckets(assay, check, date_from="-11d", date_to="-9d") == {"queued": 1}
    assert [status_of(assay, check, event) for event in (lost, waiting)] == ["not_attempted", "queued"]
    assert backfill(assay, check)["dispatched_count"] == 1
    assert [each["target_id"] for each in assay.results(check)] == [lost["uuid"]]


@pytest.mark.parametrize(("target", "few"), [("trace", 1000), ("session", 0)])
def test_a_trace_or_session_that_lost_its_job_shows_beside_a_standing_queue(
    assay, server, store, monkeypatch, target, few
):
    monkeypatch.setattr(coverage, "_FEW", few)
    settling = {"strategy": "fixed_window", "window_seconds": 600}
    check = assay.hog("return true", target=target, target_config=settling)
    hold(server, assay, check)
    ids = ["lost", "waiting", "long" * 105, "run by hand"]
    lost, _, long, by_hand = events = [step(id, timedelta(hours=1), session_id=id) for id in ids]
    assay.send(*events)
    assay.run(check, by_hand)  # it has a result, and still a job

    lose_job(store, check, "lost")
    assert buckets(assay, check) == {"queued": 2, "not_attempted": 1, "scored": 1}
    assert [status_of(assay, check, event) for event in (lost, long)] == ["not_attempted", "queued"]
    backfill(assay, check)
    assert buckets(assay, check) == {"queued": 2, "scored": 2}


@pytest.mark.parametrize("target", ["generation", "trace"])
def test_a_job_that_finishes_while_coverage_is_read_is_not_taken_for_lost(
    assay, server, store, monkeypatch, target
):
    check = assay.hog(
        "return true", target=target, target_config={"window_seconds": 1} if target == "trace" else {}
    )
    hold(server, assay, check)
    assay.send(generation())

    def after_the_jobs_are_done(ask):
        def asking(*arguments):
            server.services.evaluations.resume(server.services.evaluations.get(assay.project_id, check["id"]))
            eventually(lambda: not jobs_of(store, check))
            return ask(*arguments)

        return asking

    for name in ("count_queued", "queued_among"):
        monkeypatch.setattr(coverage, name, after_the_jobs_are_done(getattr(coverage, name)))
    assert buckets(assay, check) in ({"queued": 1}, {"scored": 1})


def test_nothing_waits_for_a_gate_that_lost_its_job(assay, server, store):
    gate = assay.hog("return true")
    hold(server, assay, gate)
    passed = {"type": "evaluation", "key": gate["id"], "value": "pass"}
    check = assay.hog("return true", conditions=[{"properties": [passed]}])
    assay.send(event := generation())
    assert buckets(assay, check) == {"queued": 1}
    lose_job(store, gate, event["uuid"])
    assert assay.settled(check)["coverage"]["filtered_out"] == 1


def test_a_job_whose_request_is_passed_over_is_dropped_and_returns_with_the_request(
    assay, server, store, monkeypatch
):
    check = assay.hog("return true", target="trace", target_config={"window_seconds": 1})
    insert = store.clickhouse.insert

    def refuse_events(table, rows):
        if table == "events":
            raise Unavailable("Not now.")
        insert(table, rows)

    monkeypatch.setattr(store.clickhouse, "insert", refuse_events)
    assay.post("/batch/", {"api_key": assay.token, "batch": [generation()]})
    eventually(lambda: jobs_of(store, check))
    monkeypatch.setattr(store.inbox.leases, "claim", lambda *_: [])
    monkeypatch.setattr(store.inbox, "oldest", lambda *_: None)
    eventually(lambda: not jobs_of(store, check))
    assert buckets(assay, check) == {}

    monkeypatch.undo()
    eventually(lambda: buckets(assay, check) == {"scored": 1})


def test_a_backfill_waits_for_events_that_were_accepted_before_it(assay, store, monkeypatch):
    monkeypatch.setattr(store.inbox.leases, "claim", lambda *_: [])
    monkeypatch.setattr(store.inbox, "catch_up", lambda *_: None)
    batch = [generation(ago=timedelta(hours=1)) for _ in range(3)]
    assay.post("/batch/", {"api_key": assay.token, "batch": batch})
    check = assay.hog("return true")
    path = f"evaluations/{check['id']}/backfills/"

    estimate = assay.post(f"{path}estimate/", {"window_start": "-1d"})
    assert (estimate["total_units"], estimate["unstored_events"]) == (0, 3)
    assert "Not stored yet: 3 accepted events" in commands_of(assay)("backfills", "estimate", check["id"]).out
    assert "Not stored yet" in Reader(assay).open(f"{home_of(check)}/backfills?window_start=-1d").text
    running = start(assay, check)
    detail = eventually(lambda: assay.get(f"{path}{running['id']}/")["status_detail"])
    assert detail == "It waits for 3 accepted events to be stored."
    monkeypatch.undo()
    assert finished(assay, check, running)["dispatched_count"] == 3


def test_a_uuid_a_trace_id_and_a_session_id_that_are_equal_are_three_targets(assay):
    same, settling = str(uuid.uuid4()), {"strategy": "fixed_window", "window_seconds": 1}
    only_marked = [{"properties": [{"key": "marked", "operator": "is_set"}]}]
    checks = {
        kind: assay.hog(
            "return false",
            name=f"Of the {kind}",
            target=kind,
            target_config={} if kind == "generation" else settling,
            conditions=only_marked,
        )
        for kind in ("generation", "trace", "session")
    }
    unmarked = step("other", session_id="other") | {"uuid": same}
    marked = generation(marked=True, properties={"$ai_trace_id": same, "$ai_session_id": same})
    assay.send(unmarked, marked)
    for check in checks.values():
        assay.settled(check)

    assert {status_of(assay, check, unmarked) for check in checks.values()} == {"filtered_out"}
    assert {status_of(assay, check, marked) for check in checks.values()} == {"scored"}
    assert {each["target"] for each in assay.get(f"traces/{same}/")["evaluations"]} == {"generation", "trace"}
    session = Reader(assay).open(f"/ai-observability/sessions/{same}").text
    assert "Of the session" in session
    assert "Of the trace" not in session


def test_a_generation_that_arrives_while_its_trace_is_judged_marks_the_result_partial(assay):
    arrived = threading.Event()
    with Provider(lambda call: arrived.wait(50) and None) as provider, approved(assay):
        key = add_key(assay, provider)
        judge = create_judge(assay, key, target="trace", target_config={"window_seconds": 1})
        assay.send(step("t"))
        eventually(lambda: provider.calls)
        assay.send(step("t"))
        arrived.set()
        eventually(lambda: [each["partial"] for each in assay.results(judge)] == [True])
        assert len(provider.calls) == 1


@pytest.mark.parametrize("ahead", [HOUR, 365 * DAY])
def test_work_that_a_fast_clock_put_off_runs_once_the_clock_is_right(assay, server, store, ahead):
    wrong_now = now_micros() + ahead
    check = assay.hog(**COUNTS_EVENTS, target="trace", target_config={"window_seconds": 1})
    hold(server, assay, check)
    assay.send(step("t"))
    [job] = jobs_of(store, check)
    payload = msgspec.json.encode(msgspec.structs.replace(read_score_job(job.payload), received_at=wrong_now))
    store.database.change(jobs.update().where(jobs.c.id == job.id).values(run_at=wrong_now, payload=payload))
    hold(server, assay, check, retry_at=from_micros(wrong_now))
    kind = f"kind of {check['id']}"
    leased = jobs.c.kind == kind
    store.jobs.add([NewJob(kind, "", "leased", assay.project_id, b"", wrong_now)])
    store.database.change(jobs.update().where(leased).values(lease="of a dead node", attempts=1))

    ClockRepair(store.database, server.services.evaluations).run()
    lease_ends = store.database.first(jobs.select().where(leased)).run_at
    store.database.change(jobs.delete().where(leased))
    assert lease_ends <= now_micros() + LEASE
    assert assay.settled(check)["coverage"]["scored"] == 1


def test_conditions_that_were_narrowed_apply_to_a_job_from_a_fast_clock(assay, server, store):
    check = assay.hog("return true")
    hold(server, assay, check)
    assay.send(generation())
    [job] = jobs_of(store, check)
    work = msgspec.structs.replace(read_score_job(job.payload), received_at=now_micros() + HOUR)
    store.database.change(jobs.update().where(jobs.c.id == job.id).values(payload=msgspec.json.encode(work)))
    assay.edit(check, conditions=[{"properties": [{"key": "plan", "value": "pro"}]}], enabled=True)
    assert assay.settled(check)["coverage"]["filtered_out"] == 1


@pytest.mark.parametrize(("owner", "method"), [(Triage, "sort"), (Results, "store")])
def test_leases_are_renewed_during_a_slow_step(assay, server, store, monkeypatch, owner, method):
    check = assay.hog("return true")
    hold(server, assay, check)
    assay.send(generation())
    step_itself, renewed = getattr(owner, method), threading.Event()

    def slow(self, of, items):
        if items and of.id == check["id"]:
            [before] = jobs_of(store, check)
            eventually(lambda: jobs_of(store, check)[0].run_at > before.run_at)
            assert store.jobs.held_since(SCORE, check["id"]) <= before.run_at - LEASE  # reports wait for it
            renewed.set()
        return step_itself(self, of, items)

    monkeypatch.setattr(consumer, "RENEW_SECONDS", 0.05)
    monkeypatch.setattr(owner, method, slow)
    assay.edit(check, enabled=True)
    assert assay.settled(check)["coverage"]["scored"] == 1
    assert renewed.is_set()


def test_an_evaluation_whose_targets_cannot_be_read_says_so_and_catches_up(assay, monkeypatch):
    def fail(*_):
        raise Unavailable("ClickHouse ran out of memory.")

    check = assay.hog("return true", target="trace", target_config={"window_seconds": 1})
    path = f"evaluations/{check['id']}/"
    with monkeypatch.context() as failing:
        failing.setattr(Triage, "read", fail)
        assay.send(generation())
        paused = eventually(lambda: (now := assay.get(path))["status"] == "error" and now)
    assert paused["status_reason"] == "store_unavailable"
    assert "out of memory" in paused["status_reason_detail"]
    assert assay.settled(check)["counts"]["pass"] == 1
    eventually(lambda: assay.get(path)["status"] == "active")
