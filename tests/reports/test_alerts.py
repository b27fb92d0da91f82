from datetime import timedelta

import pytest

from assay.reports.alerts.watch import Watch
from assay.reports.watermark import Pacer
from assay.scoring.score_job import SCORE
from assay.store.tables.queues import jobs
from assay.times import now
from tests.support.client import eventually, generation
from tests.support.mail import body
from tests.support.reporting import ALERTS, PASSES_WHEN_OK, replies


@pytest.fixture
def look(services, assay, monkeypatch):
    """Has a watch of its own look at this project's alerts, and gives their states."""
    reporting = services.reporting
    # The server's own watch reads the real clock, and would get in between.
    monkeypatch.setattr(reporting.watch, "_read", lambda alert, closed: None)

    queued = jobs.select().where(jobs.c.project_id == assay.project_id, jobs.c.kind == SCORE)

    class OfProject:
        update_if_unchanged = reporting.alerts.update_if_unchanged

        def enabled(self):
            return reporting.alerts.all(assay.project_id)

    def look(later=timedelta(seconds=1)):
        # Hog that overruns its time share is finished from the queue, after `send` has returned.
        eventually(lambda: not services.store.database.first(queued))
        Watch(services.store, services.evaluations, OfProject(), reporting.messages).tick(now() + later)
        return [alert["state"] for alert in assay.get(ALERTS)["results"]]

    return look


def add_alert(assay, evaluation, status=201, **fields):
    return assay.post(ALERTS, {"evaluation": evaluation["id"]} | fields, status)


def events(assay, alert, count):
    def listed():
        found = assay.get(f"{ALERTS}{alert['id']}/events/")["results"][::-1]
        return len(found) >= count and found

    return eventually(listed)


def usual_days(hours=48, **fields):
    return [
        event
        for hour in range(2, hours)
        for event in replies(9, hour % 2, ago=timedelta(hours=hour), **fields)
    ]


def test_a_drop_is_told_once_with_its_diagnosis_and_so_is_the_recovery(assay, check, look, mail, address):
    assert assay.get(ALERTS)["results"] == []
    assay.send(*usual_days())
    alert = add_alert(assay, check, delivery_targets=[{"type": "email", "value": address}])
    assert look() == ["ok"]
    assay.send(*replies(ok=30), *replies(bad=50, saying="Made up a policy", properties={"$ai_model": "new"}))
    assert look() == ["firing"]
    [fired] = events(assay, alert, 1)
    assert fired["content"]["title"] == "Pass rate is down to 37.5%"
    assert fired["content"]["diagnosis"]["changed"]
    assert fired["content"]["failure_groups"][0]["pattern"].startswith("Made up a policy")

    assay.send(*replies(ok=300))
    assert look() == ["ok"]
    assert [event["kind"] for event in events(assay, alert, 2)] == ["alert", "recovery"]
    eventually(lambda: len(mail.to(address)) == 2)
    assert any(fired["content"]["diagnosis"]["headline"] in body(message) for message in mail.to(address))


def test_an_incident_that_goes_on_is_not_told_again(assay, check, look):
    alert = add_alert(assay, check, kind="below", threshold=90)
    for _ in range(3):
        assay.send(*replies(ok=20, bad=40))
        assert look() == ["firing"]
    assert look(timedelta(hours=2)) == ["firing"]
    [fired] = events(assay, alert, 1)
    assert "threshold of 90%" in fired["content"]["lead"]


def test_a_mild_drop_waits_for_finished_hours(assay, check, look):
    add_alert(assay, check, kind="below", threshold=90)
    assert look() == ["ok"]
    assay.send(*replies(bad=22))
    assert look() == ["ok"]
    assert look(timedelta(minutes=61)) == ["firing"]


def test_one_failing_conversation_and_backfills_raise_no_alarm(assay, look):
    assay.send(*replies(bad=100, ago=timedelta(minutes=5)))
    check = assay.hog(PASSES_WHEN_OK)
    add_alert(assay, check, kind="below", threshold=90)
    assay.post(f"evaluations/{check['id']}/backfills/", {"window_start": "-1d"})
    eventually(lambda: assay.summary(check)["total"] == 100)
    assay.send(*replies(ok=30), *replies(bad=100, properties={"$ai_session_id": "one"}))
    assert look() == look(timedelta(hours=2)) == ["ok"]


def test_a_new_rule_is_not_taken_for_a_drop(assay, check, look):
    assay.send(*usual_days())
    add_alert(assay, check)
    assert look() == ["ok"]
    assay.edit(check, output_config={"true_is_failure": True})
    assay.send(*replies(ok=95, bad=5))
    assert look() == ["ok"]


def test_rising_skips_are_told_with_their_reason(assay, look):
    check = assay.hog("if (reply_text == 'odd') throw Error('x');" + PASSES_WHEN_OK)
    alert = add_alert(assay, check, kind="skips")
    assay.send(*replies(ok=300))
    assert look() == ["ok"]
    assay.send(*replies(ok=10, bad=60, saying="odd"))
    assert look() == ["firing"]
    assert sum(events(assay, alert, 1)[0]["content"]["skip_reasons"].values()) == 60


def test_silence_is_told_and_so_is_its_end(assay, check, look, monkeypatch):
    alert = add_alert(assay, check, kind="silence", silence_minutes=30)
    assert look(timedelta(minutes=29)) == ["ok"]
    assert look(timedelta(minutes=30, seconds=1.01)) == look(timedelta(hours=5)) == ["firing"]
    [fired] = events(assay, alert, 1)
    assert (fired["content"]["title"], fired["content"]["coverage"]["seen"]) == (
        "No results for 30 minutes",
        0,
    )
    assay.send(generation())
    assert look() == ["ok"]
    assert sorted(event["kind"] for event in events(assay, alert, 2)) == ["alert", "recovery"]
    assay.edit(check, enabled=False)
    assert look(timedelta(days=1)) == ["ok"]


def test_an_alert_without_traffic_writes_nothing(assay, check, look, services):
    id = add_alert(assay, check)["id"]
    look()
    before = services.reporting.alerts.get(assay.project_id, id)
    look(timedelta(days=30))
    assert services.reporting.alerts.get(assay.project_id, id) == before


def test_an_alert_is_checked_edited_and_deleted(assay, check, hook):
    assert "threshold" in add_alert(assay, check, 400, kind="below")["detail"]
    assert "Did you mean 90?" in add_alert(assay, check, 400, kind="below", threshold=0.9)["detail"]
    assert add_alert(assay, assay.hog("return 1", output_type="numeric"), 400)["code"] == "no_passing_rule"
    alert = add_alert(assay, check, kind="silence", delivery_targets=[{"type": "webhook", "url": hook.url}])
    path = f"{ALERTS}{alert['id']}/"
    assert assay.patch(path, assay.get(path) | {"enabled": False})["state"] == "off"
    assert assay.patch(path, {"kind": "drop", "silence_minutes": None}, 400)["attr"] == "kind"
    assert assay.post(f"{path}test/")["results"][0]["status"] == "delivered"
    assay.delete(path, 204)
    assay.get(path, 404)


def test_a_rate_is_watched_again_after_a_clock_that_was_ahead_is_corrected(assay, check, look):
    add_alert(assay, check, kind="below", threshold=90)
    assert look(timedelta(days=365)) == ["ok"]
    assay.send(*replies(bad=50))
    assert look() == ["firing"]


def test_a_silence_that_a_wrong_clock_saw_ends_with_the_next_result(assay, check, look):
    add_alert(assay, check, kind="silence")
    assert look(timedelta(days=365)) == ["firing"]
    assay.send(*replies(ok=1))
    assert look() == ["ok"]


def test_a_watch_whose_clock_is_set_back_looks_again(assay, services, check):
    alert = services.reporting.alerts.get(assay.project_id, add_alert(assay, check)["id"])
    pacer, ahead = Pacer(services.store), now() + timedelta(days=365)
    pacer.note_arrivals(ahead)
    with pacer.look(alert, ahead + timedelta(seconds=5)):
        pass
    assert not pacer.is_worth_a_look(alert)
    pacer.note_arrivals(now())
    assert pacer.is_worth_a_look(alert)


def test_time_on_standby_is_no_silence(assay, services, check, look):
    reporting = services.reporting
    alert = reporting.alerts.get(assay.project_id, add_alert(assay, check, kind="silence")["id"])
    watch = Watch(services.store, services.evaluations, reporting.alerts, reporting.messages)
    went_live = now() + timedelta(days=3)
    watch.stand_by(went_live)
    assert watch._read(alert, went_live + timedelta(minutes=59)) is None
    assert watch._read(alert, went_live + timedelta(minutes=61)).firing
