import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from zoneinfo import ZoneInfo

import pytest

from assay.evaluations.definition import Definition
from assay.operations.services import Services
from assay.reports.clock import recall_jobs
from assay.reports.configuration import ReportDefinition
from assay.reports.scheduler import Scheduler
from assay.reports.watermark import closed_until
from assay.settings import Settings
from assay.store.tables.queues import jobs
from assay.store.tables.reports import messages
from assay.store.tables.reports import reports as reports_table
from assay.times import now, to_micros
from tests.support.client import eventually, generation
from tests.support.reporting import ALERTS, PASSES_WHEN_OK, REPORTS, add_report, generate, replies, runs
from tests.support.servers import new_project, serving
from tests.support.stores import Stores

AT_ONCE = {"trigger_threshold": 1, "cooldown_minutes": 0, "daily_run_cap": 1000}


def automatic(assay, report):
    return [run for run in reversed(runs(assay, report)) if run["trigger"] != "manual"]


def reported(assay, report):
    return sum(run["metadata"]["total_runs"] for run in automatic(assay, report))


def scheduler_of(services):
    reporting = services.reporting
    return Scheduler(services.store, services.evaluations, reporting.reports, reporting.messages)


def is_due(services, assay, report, later=timedelta(seconds=2)):
    """Whether a scheduler, a little later, has closed a further period of this report."""
    reports = services.reporting.reports
    before = assay.get(f"{REPORTS}{report['id']}/")["covered_until"]
    scheduler_of(services)._by_count(reports.get(assay.project_id, report["id"]), now() + later)
    return assay.get(f"{REPORTS}{report['id']}/")["covered_until"] != before


def test_each_live_result_falls_in_exactly_one_report(assay, check):
    report = add_report(assay, check, **AT_ONCE)
    sent = 0
    while len(automatic(assay, report)) < 3:
        assay.send(*replies(ok=2, bad=1, ago=timedelta(days=sent)))
        sent += 3
    generate(assay, report)
    eventually(lambda: reported(assay, report) >= sent)
    assert reported(assay, report) == sent
    assert all(a["period_end"] == b["period_start"] for a, b in pairwise(automatic(assay, report)))


@pytest.mark.parametrize("target", ["generation", "trace"])
def test_a_period_waits_for_a_slow_insert(assay, services, monkeypatch, target):
    """Hog on a generation is stored from the inbox, and on a trace from a job."""
    settling = {"window_seconds": 1} if target == "trace" else None
    check = assay.hog("return true", target=target, target_config=settling)
    report = add_report(assay, check, rrule="FREQ=DAILY")
    insert, horizons = services.results.inserts.insert, []

    def slow(rows, **options):
        saved = services.reporting.reports.get(assay.project_id, report["id"])
        horizons.append(closed_until(services.store, saved, now() + timedelta(minutes=5)))
        return insert(rows, **options)

    monkeypatch.setattr(services.results.inserts, "insert", slow)
    assay.send(generation("ok"))
    [result] = eventually(lambda: assay.results(check))
    assert horizons[0] < datetime.fromisoformat(result["created_at"])


def test_only_new_live_results_count_towards_the_threshold(assay, services):
    early = replies(ok=5, ago=timedelta(hours=1))
    assay.send(*early)
    check = assay.hog("if (reply_text == 'odd') throw Error('x');" + PASSES_WHEN_OK)
    report = add_report(assay, check, **AT_ONCE | {"trigger_threshold": 3})
    assay.run(check, early[0])
    assay.post(f"evaluations/{check['id']}/backfills/", {"window_start": "-1d", "window_end": "-30M"})
    eventually(lambda: assay.summary(check)["total"] == 5)
    live = replies(bad=2)
    assay.send(*live, generation("odd"))
    assay.run(check, live[0])
    assert not is_due(services, assay, report)
    assay.send(*replies(ok=1))
    [run] = eventually(lambda: runs(assay, report))
    assert (run["metadata"]["result_counts"], run["metadata"]["skipped"]) == (
        {"pass": 1, "fail": 2, "na": 0},
        1,
    )


@pytest.mark.parametrize(
    ("limit", "over_after"),
    [({"cooldown_minutes": 30}, timedelta(minutes=31)), ({"daily_run_cap": 1}, timedelta(days=1))],
)
def test_the_cooldown_and_the_daily_cap_hold_a_report_back(assay, services, check, limit, over_after):
    zone = "Asia/Tokyo" if now().hour > 20 else "UTC"  # far from midnight
    report = add_report(assay, check, **AT_ONCE | limit, timezone_name=zone)
    assay.send(*replies(ok=1))
    eventually(lambda: runs(assay, report))
    assay.send(*replies(bad=2))
    assert not is_due(services, assay, report)
    assert is_due(services, assay, report, over_after)
    eventually(lambda: reported(assay, report) == 3)


def test_a_schedule_fires_by_the_real_clock_and_looks_back_one_turn(assay, check, hook):
    assay.send(*replies(ok=1, bad=1))
    soon = now() + timedelta(seconds=2)
    target = {"type": "webhook", "url": hook.url}
    add_report(assay, check, target, rrule="FREQ=DAILY", starts_at=soon.isoformat())
    [request] = eventually(lambda: hook.requests)
    assert request.json["content"]["metrics"]["pass_rate"] == 50


def test_an_idle_server_neither_writes_nor_reads_results(tmp_path, monkeypatch):
    with closing(Services(Settings(data=tmp_path))) as services:
        report = daily_report(services, frequency="every_n")
        scheduler, at, queries = scheduler_of(services), now(), []
        for seconds in (0, 2):
            scheduler.tick(at + timedelta(seconds=seconds))
            eventually(lambda: time.monotonic() > scheduler._pacer._looks[report.id].rest_until)
        scheduler.tick(at + timedelta(seconds=3))
        rows = services.store.clickhouse.rows
        monkeypatch.setattr(
            services.store.clickhouse, "rows", lambda *call: queries.append(call[0]) or rows(*call)
        )
        monkeypatch.setattr(services.store.database, "write", lambda: queries.append("write"))
        for seconds in range(4, 40):
            scheduler.tick(at + timedelta(seconds=seconds))
        monkeypatch.undo()
    assert queries.count("SELECT count() FROM results") >= len(queries) - 2
    assert "write" not in queries


def daily_report(services, **fields):
    written = {"name": "Check", "evaluation_type": "hog", "evaluation_config": {"source": "return true"}}
    evaluation = services.evaluations.create(1, Definition.parse(written | {"enabled": True}), "test")
    daily = {"evaluation": evaluation.id, "rrule": "FREQ=DAILY;BYHOUR=9", "timezone_name": "America/New_York"}
    return services.reporting.reports.create(ReportDefinition.parse(daily | fields), evaluation, "test")


def test_a_daily_report_goes_out_once_across_a_clock_change_a_restart_and_two_schedulers(
    tmp_path, mail, address, monkeypatch
):
    # The server's own scheduler reads the real clock, and would take these dates for a wrong clock's.
    monkeypatch.setattr("assay.reports.engine.Reporting._tick_reports", lambda self: None)
    zone, settings = ZoneInfo("America/New_York"), Settings(data=tmp_path, smtp_url=mail.url)

    def march(day, hour=0):
        return datetime(2100, 3, day, hour, tzinfo=zone).astimezone(UTC)  # the clocks change on the 14th

    def live_through(services, start, end):
        schedulers = [scheduler_of(services), scheduler_of(services)]
        with ThreadPoolExecutor(2) as nodes:
            for step in range((end - start) // timedelta(minutes=30)):
                at = start + timedelta(minutes=30 * step, seconds=5)
                list(nodes.map(Scheduler.tick, schedulers, [at, at]))

    def delivered(services, count):
        def oldest_first():
            saved = services.reporting.messages.page(report.id, 100, 0)[1][::-1]
            return sum(run.delivery_status == "delivered" for run in saved) >= count and saved

        return eventually(oldest_first)

    with closing(Services(settings)) as services:
        targets = [{"type": "email", "value": address}]
        report = daily_report(services, starts_at=march(12), delivery_targets=targets)
        live_through(services, march(12), march(14, 10))
        delivered(services, 3)  # a message that is on its way at shutdown would be sent again
    with closing(Services(settings)) as services:
        live_through(services, march(14, 8), march(15, 12))
        live_through(services, march(19, 12), march(20, 12))  # after four days of downtime
        sent = delivered(services, 6)
    times = [f"{run.created_at.astimezone(zone):%d %H:%M}" for run in sent]
    assert times == ["12 09:00", "13 09:00", "14 09:00", "15 09:00", "19 12:00", "20 09:00"]
    assert all(a.period_end == b.period_start for a, b in pairwise(sent))
    assert sent[2].period_end - sent[2].period_start == timedelta(hours=23)
    assert len({message["Message-ID"] for message in mail.to(address)}) == len(mail.to(address)) == 6


def test_two_nodes_on_postgresql_send_each_message_once(tmp_path, hook):
    with Stores() as stores:
        settings = stores.new() | {"allow_private_webhooks": True}
        with serving(tmp_path / "a", **settings) as node, serving(tmp_path / "b", **settings):
            assay, targets = new_project(node.settings.url), [{"type": "webhook", "url": hook.url}]
            check = assay.hog(PASSES_WHEN_OK)
            report = add_report(assay, check, *targets, **AT_ONCE)
            alert = {"evaluation": check["id"], "kind": "below", "threshold": 90, "delivery_targets": targets}
            assay.post(ALERTS, alert)
            assay.send(*replies(bad=50))
            eventually(lambda: len(hook.requests) >= 2)
            assert reported(assay, report) == 50
            assert assay.post("erasures/", {"distinct_id": "user-1"})["reports"] == 2
    assert sorted(request.json["type"] for request in hook.requests) == ["alert", "report"]


def test_of_two_schedulers_that_read_the_same_row_one_acts(assay, services, check):
    report = services.reporting.reports.get(
        assay.project_id, add_report(assay, check, rrule="FREQ=DAILY")["id"]
    )
    at = report.next_delivery_date + timedelta(seconds=5)
    assert [scheduler_of(services)._by_schedule(report, at) for _ in range(2)] == [True, False]


def test_a_schedule_passes_over_an_evaluation_that_is_off(assay, services, check):
    reports = services.reporting.reports
    report = reports.get(assay.project_id, add_report(assay, check, rrule="FREQ=DAILY")["id"])
    assay.edit(check, enabled=False)
    assert not scheduler_of(services)._by_schedule(report, report.next_delivery_date + timedelta(seconds=5))
    after = reports.get(assay.project_id, report.id)
    assert (after.covered_until, after.next_delivery_date) == (
        None,
        report.next_delivery_date + timedelta(days=1),
    )


YEAR = timedelta(days=365)


def test_a_schedule_goes_on_after_a_clock_that_was_ahead_is_corrected(assay, services, check):
    reports = services.reporting.reports
    report = reports.get(assay.project_id, add_report(assay, check, rrule="FREQ=DAILY")["id"])
    tomorrow = report.next_delivery_date
    assert scheduler_of(services)._by_schedule(report, now() + YEAR)
    eventually(lambda: reports.get(assay.project_id, report.id).next_delivery_date == tomorrow)
    assert scheduler_of(services)._by_schedule(
        reports.get(assay.project_id, report.id), tomorrow + timedelta(seconds=5)
    )
    assert reports.get(assay.project_id, report.id).covered_until == tomorrow


def test_a_schedule_that_was_made_under_a_wrong_clock_starts_now(assay, services, check, monkeypatch):
    chosen = add_report(assay, check, rrule="FREQ=DAILY", starts_at=(now() + YEAR).isoformat())
    with monkeypatch.context() as patch:
        for module in ("configuration", "subscriptions"):
            patch.setattr(f"assay.reports.{module}.now", lambda: now() + YEAR)
        report = add_report(assay, check, rrule="FREQ=DAILY")

    def next_turn(report):
        return services.reporting.reports.get(assay.project_id, report["id"]).next_delivery_date

    eventually(lambda: next_turn(report) <= now() + timedelta(days=1))
    assert next_turn(chosen) > now() + YEAR - timedelta(days=1)


def test_a_count_goes_on_after_a_clock_that_was_ahead_is_corrected(assay, services, check):
    report = add_report(assay, check, **AT_ONCE | {"cooldown_minutes": 30, "trigger_threshold": 2})
    assay.send(*replies(ok=2))
    eventually(lambda: runs(assay, report))
    ahead = now() + YEAR
    for table, its_row, columns in (
        (messages, messages.c.source_id, {"created_at": ahead, "period_end": ahead}),
        (reports_table, reports_table.c.id, {"covered_until": ahead}),
    ):
        services.store.database.change(table.update().where(its_row == report["id"]).values(columns))
    assay.send(*replies(bad=3))
    eventually(lambda: any(run["metadata"]["result_counts"]["fail"] == 3 for run in runs(assay, report)))


def test_a_retry_that_a_wrong_clock_put_far_ahead_comes_back(assay, services, check, hook):
    hook.answers["/"] = [(503, "Busy", {"Retry-After": 3600})]
    run = generate(assay, add_report(assay, check, {"type": "webhook", "url": hook.url}))
    database, its_job = services.store.database, jobs.c.subject == run["id"]
    put_off = jobs.update().where(its_job, jobs.c.lease.is_(None)).values(run_at=to_micros(now() + YEAR))
    eventually(lambda: database.change(put_off))
    recall_jobs(database, now())
    eventually(lambda: len(hook.requests) == 2)
