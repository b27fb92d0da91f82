"""A restored server sends nothing until it is told that it is the live one."""

import httpx2

from assay.reports.messages import DELIVER
from assay.scoring.notices import notice_job
from assay.store.installation import mark_standby
from assay.store.tables.queues import jobs
from assay.store.tables.reports import messages
from assay.times import SECOND, now_micros
from tests.server.web.reader import Reader, home_of
from tests.support.client import eventually
from tests.support.reporting import ALERTS, PASSES_WHEN_OK, REPORTS, add_report, generate, replies
from tests.support.servers import new_project, serving


def test_messages_wait_on_standby_and_each_goes_out_once_afterwards(tmp_path, hook, monkeypatch):
    monkeypatch.setattr("assay.reports.standby.HOLD_SECONDS", 1)
    with serving(tmp_path, allow_private_webhooks=True) as server:
        assay, services = new_project(server.settings.url), server.services
        database, target = services.store.database, {"type": "webhook", "url": hook.url}
        check = assay.hog(PASSES_WHEN_OK)
        report = add_report(assay, check, target, trigger_threshold=1, cooldown_minutes=0)
        hook.answers["/"] = [(503, "Busy", {"Retry-After": 3600})]
        generate(assay, report)

        mark_standby(database, True)
        for action in ("generate", "test"):
            assert "assay go-live" in assay.post(f"{REPORTS}{report['id']}/{action}/", {}, 400)["detail"]
        alert = {"evaluation": check["id"], "kind": "below", "threshold": 90, "delivery_targets": [target]}
        assay.post(ALERTS, alert)
        assay.send(*replies(bad=50))
        evaluation = services.evaluations.get(assay.project_id, check["id"])
        for reason in ("standby", "hog_limit"):
            services.store.jobs.add([notice_job(evaluation, reason, "It has paused.", 1)])
        began = now_micros()
        database.change(jobs.update().where(jobs.c.kind == DELIVER).values(run_at=began, lease=None))

        def have_been_put_off():
            waiting = database.all(jobs.select().where(jobs.c.kind == DELIVER, jobs.c.lease.is_(None)))
            return len(waiting) == 2 and all(job.run_at > began + 3 * SECOND for job in waiting) and waiting

        assert sorted(job.attempts for job in eventually(have_been_put_off)) == [0, 1]
        assert sorted(row.kind for row in database.all(messages.select())) == ["notice", "report"]
        assert len(hook.requests) == 1 and httpx2.get(f"{assay.url}/healthz").is_success
        for tab in ("/reports", "/alerts"):
            assert "assay go-live" in Reader(assay).open(home_of(check) + tab).text

        mark_standby(database, False)
        services.reporting.check_alerts()
        eventually(lambda: len(hook.requests) >= 5)
    sent = [request.json["type"] for request in hook.requests[1:]]
    assert sorted(sent) == ["alert", "notice", "report", "report"]
