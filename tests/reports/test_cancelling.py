"""What is still to be sent follows the report or alert as it is now."""

from datetime import timedelta

import pytest

from assay.reports.messages import DELIVER
from assay.scoring.notices import notice_job
from assay.store.tables.queues import jobs
from assay.store.tables.reports import messages
from assay.times import now, now_micros
from tests.support.client import eventually
from tests.support.reporting import ALERTS, REPORTS, add_report, generate, read_run, replies

BUSY = (503, "Busy", {"Retry-After": 3600})


def webhook(hook, path="/"):
    return {"type": "webhook", "url": hook.url + path}


@pytest.fixture
def retry_now(assay, services):
    """Makes the project's retries due, and waits until none is left."""
    database, its_jobs = (
        services.store.database,
        (jobs.c.kind == DELIVER) & (jobs.c.project_id == assay.project_id),
    )

    def none_left():
        database.change(jobs.update().where(its_jobs, jobs.c.lease.is_(None)).values(run_at=now_micros()))
        return not database.first(jobs.select().where(its_jobs))

    return lambda: eventually(none_left)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"deleted": True}, "The report was deleted."),
        ({"enabled": False}, "The report was switched off."),
        ({"delivery_targets": []}, "This target was removed."),
    ],
)
def test_an_edit_cancels_the_retries_at_once_and_for_good(assay, check, hook, retry_now, change, reason):
    hook.answers["/"] = [BUSY]
    report = add_report(assay, check, webhook(hook))
    run = generate(assay, report)
    assay.patch(f"{REPORTS}{report['id']}/", change)
    run = read_run(assay, run)
    assert (run["delivery_status"], run["deliveries"][0]["error"]) == ("cancelled", reason)
    undone = {"deleted": False, "enabled": True, "delivery_targets": [webhook(hook)]}
    assay.patch(f"{REPORTS}{report['id']}/", undone)
    retry_now()
    assert len(hook.requests) == 1


def test_replacing_one_target_leaves_the_others_retrying(assay, check, hook, retry_now):
    hook.answers["/wrong"], hook.answers["/kept"] = [BUSY], [BUSY]
    report = add_report(assay, check, webhook(hook, "/wrong"), webhook(hook, "/kept"))
    run, (wrong, kept) = generate(assay, report), report["delivery_targets"]
    assay.patch(f"{REPORTS}{report['id']}/", {"delivery_targets": [wrong | webhook(hook, "/right"), kept]})
    retry_now()
    assert [each["status"] for each in read_run(assay, run)["deliveries"]] == ["cancelled", "delivered"]
    assert sorted(request.path for request in hook.requests) == ["/kept", "/kept", "/wrong"]


def test_deleting_the_evaluation_stops_the_retries(assay, check, hook, retry_now):
    hook.answers["/"] = [BUSY]
    run = generate(assay, add_report(assay, check, webhook(hook)))
    assay.edit(check, deleted=True)
    retry_now()
    assert (read_run(assay, run)["delivery_status"], len(hook.requests)) == ("cancelled", 1)


def test_a_report_that_is_off_can_still_be_sent_by_hand(assay, check, hook):
    report = add_report(assay, check, webhook(hook), enabled=False)
    assert generate(assay, report)["delivery_status"] == "delivered"


@pytest.mark.parametrize(("change", "reached"), [({}, ["/right"]), ({"deleted": True}, [])])
def test_an_edit_reaches_a_message_that_is_being_written(assay, check, hook, monkeypatch, change, reached):
    report = add_report(assay, check, webhook(hook, "/wrong"))

    async def edit_meanwhile(*_):
        assay.patch(f"{REPORTS}{report['id']}/", change | {"delivery_targets": [webhook(hook, "/right")]})
        return []

    monkeypatch.setattr("assay.reports.writer.add_narrative", edit_meanwhile)
    generate(assay, report)
    assert [request.path for request in hook.requests] == reached


def test_deleting_an_alert_stops_its_messages_and_notices(assay, services, check, hook, retry_now):
    hook.answers["/"] = [BUSY, BUSY]
    body = {"evaluation": check["id"], "kind": "below", "threshold": 90, "delivery_targets": [webhook(hook)]}
    assay.send(*replies(bad=50))
    alert = assay.post(ALERTS, body)
    evaluation = services.evaluations.get(assay.project_id, check["id"])
    services.store.jobs.add([notice_job(evaluation, "daily_cost_cap_reached", "The cap is spent.", 1)])
    eventually(lambda: len(hook.requests) == 2)
    assay.delete(f"{ALERTS}{alert['id']}/")
    retry_now()
    assert sorted(request.json["type"] for request in hook.requests) == ["alert", "notice"]


def test_of_a_pile_of_old_messages_only_the_last_is_sent(assay, services, check, hook, retry_now):
    hook.answers["/"] = [BUSY, BUSY]
    report = add_report(assay, check, webhook(hook))
    pile = [generate(assay, report), generate(assay, report)]
    for run, days in zip(pile, (9, 8), strict=True):
        aged = messages.update().where(messages.c.id == run["id"])
        services.store.database.change(aged.values(created_at=now() - timedelta(days=days)))
    retry_now()
    assert [read_run(assay, run)["delivery_status"] for run in pile] == ["cancelled", "delivered"]
