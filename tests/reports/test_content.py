from datetime import timedelta

import pytest

from assay.store.clickhouse.driver import ClickHouseError
from tests.support.agent import agent_of
from tests.support.client import eventually, generation
from tests.support.mail import body
from tests.support.reporting import PASSES_WHEN_OK, REPORTS, add_report, generate, replies, runs

SCORE = {"output_type": "numeric", "output_config": {"passing_rule": {"operator": "gte", "threshold": 5}}}


def section(run, title):
    return next(each["content"] for each in run["content"]["sections"] if each["title"] == title)


def test_nothing_is_reported_unasked_and_an_evaluation_can_have_several(assay, check):
    assert assay.get(REPORTS)["results"] == []
    weekly = add_report(assay, check, rrule="FREQ=WEEKLY")
    counted = add_report(assay, check, trigger_threshold=5)
    add_report(assay, assay.hog("return true"))
    assert (weekly["frequency"], counted["frequency"]) == ("scheduled", "every_n")
    assert weekly["next_delivery_date"] > weekly["created_at"]
    listed = assay.get(REPORTS, evaluation=check["id"])["results"]
    assert [each["id"] for each in listed] == [counted["id"], weekly["id"]]


def test_a_report_can_be_sent_back_whole_deleted_and_restored(assay, check):
    report = add_report(assay, check, rrule="FREQ=DAILY;BYHOUR=9", timezone_name="Asia/Tokyo")
    path = f"{REPORTS}{report['id']}/"
    assert "T00:00:00" in report["next_delivery_date"]
    assert assay.request("PUT", path, json=report) | {"updated_at": ""} == report | {"updated_at": ""}
    assay.patch(path, {"deleted": True})
    assert "restore" in assay.get(path, 404)["detail"]
    assert assay.get(REPORTS)["count"] == 0
    assert assay.patch(path, {"deleted": False})["next_delivery_date"] == report["next_delivery_date"]


def test_a_report_cannot_move_to_another_evaluation(assay, check):
    path = f"{REPORTS}{add_report(assay, check)['id']}/"
    assert assay.patch(path, {"evaluation": assay.hog("return true")["id"]}, 400)["attr"] == "evaluation"


def test_reports_stay_in_their_project_and_need_a_scope(assay, check, reporting_server):
    report = add_report(assay, check)
    assay.get(f"/api/projects/1/{REPORTS}{report['id']}/runs/", 404)
    assay.post(f"/api/projects/1/{REPORTS}", {"evaluation": check["id"]}, 404)
    reader = assay.with_scopes("evaluation:read")
    assert runs(reader, report) == []
    reader.post(f"{REPORTS}{report['id']}/generate/", status=403)


@pytest.mark.parametrize(
    ("fields", "attr"),
    [
        ({"frequency": "scheduled"}, "rrule"),
        ({"rrule": "FREQ=SECONDLY"}, "rrule"),
        ({"rrule": "FREQ=YEARLY;BYMONTH=2;BYMONTHDAY=30"}, "rrule"),
        ({"rrule": "FREQ=DAILY", "starts_at": "0001-01-01T00:00:00Z"}, "starts_at"),
        ({"timezone_name": "Tokyo"}, "timezone_name"),
        ({"trigger_threshold": 0}, "trigger_threshold"),
        ({"threshold": 3}, "threshold"),
        ({"model_configuration": {"provider": "opnai", "model": "m"}}, "model_configuration__provider"),
    ],
)
def test_bad_settings_are_refused_by_name(assay, check, fields, attr):
    assert add_report(assay, check, status=400, **fields)["attr"] == attr


def test_a_run_has_figures_coverage_and_grouped_failures(assay):
    source = (
        "if (reply_text == 'na') return null; if (reply_text == 'odd') throw Error('x');" + PASSES_WHEN_OK
    )
    check = assay.hog(source, output_config={"allows_na": True})
    long = [generation(f"Too long by {n} words") for n in (12, 40, 7)]
    assay.send(*replies(ok=6, bad=1, saying="No source"), *long, generation("na"), generation("odd"))
    assay.send(*replies(ok=4, ago=timedelta(days=8)))
    run = generate(assay, add_report(assay, check))
    figures, content = run["metadata"], run["content"]
    assert figures == content["metrics"]
    assert (figures["result_counts"], figures["total_runs"]) == ({"pass": 6, "fail": 4, "na": 1}, 11)
    assert (figures["pass_rate"], figures["previous_pass_rate"], figures["skipped"]) == (60, 100, 1)
    assert figures["interval"] == assay.summary(check)["interval"]
    assert content["coverage"]["seen"] == 12
    assert sum(content["skip_reasons"].values()) == 1
    groups = [(each["pattern"], each["count"], len(each["examples"])) for each in content["failure_groups"]]
    assert groups == [("Too long by <n> words", 3, 2), ("No source", 1, 1)]
    assert {each["generation_id"] for each in content["citations"]} & {each["uuid"] for each in long}
    assert content["title"] == "Pass rate 60.0%"
    assert "no narrative: no model is chosen" in section(run, "Coverage")
    assert run["delivery_status"] == "generated"


def test_the_title_tells_of_a_move_that_is_more_than_chance(assay, check):
    assay.send(*replies(ok=6, bad=4), *replies(ok=40, ago=timedelta(days=8)))
    title = generate(assay, add_report(assay, check))["content"]["title"]
    assert title == "Pass rate 60.0%, down 40.0 points"


def test_an_agent_sets_up_generates_and_reads_a_report(assay, check, mail, address):
    assay.send(*replies(ok=1, bad=1))
    with agent_of(assay) as agent:
        targets = [{"type": "email", "value": address}]
        id = agent.call("llma-evaluation-report-create", evaluation=check["id"], delivery_targets=targets)[
            "id"
        ]
        agent.call("llma-evaluation-report-update", id=id, rrule="FREQ=WEEKLY")
        assert agent.call("llma-evaluation-report-get", id=id)["frequency"] == "scheduled"
        assert agent.call("llma-evaluation-report-list", evaluation=check["id"])["count"] == 1
        agent.call("llma-evaluation-report-generate", id=id, date_from="all")
        [run] = eventually(lambda: agent.call("llma-evaluation-report-run-list", id=id)["results"])
    assert run["content"]["metrics"]["pass_rate"] == 50
    assert "everything up to" in body(eventually(lambda: mail.to(address))[0])


def test_a_report_leads_with_the_diagnosis(assay, check):
    events = [
        generation(
            "Made up a policy" if model == "new" and hour < 30 and turn % 2 else "ok",
            ago=timedelta(hours=hour, minutes=turn),
            properties={"$ai_model": model},
        )
        | {"distinct_id": f"{hour}-{turn}"}
        for hour in range(0, 100, 2)
        for turn in range(6)
        for model in ("old", "new")
    ]
    assay.send(*events)
    content = generate(assay, add_report(assay, check, rrule="FREQ=DAILY"))["content"]
    assert content["sections"][0]["title"] == "What changed"
    assert "$ai_model = new" in content["sections"][0]["content"]
    assert content["diagnosis"]["cause"] == "segment"


def test_generating_covers_backfilled_results_however_old(assay):
    assay.send(*replies(ok=3, bad=1, ago=timedelta(days=40)))
    check = assay.hog(PASSES_WHEN_OK)
    assay.post(f"evaluations/{check['id']}/backfills/", {"window_start": "all"})
    eventually(lambda: assay.summary(check, date_from="all")["total"] == 4)
    report = add_report(assay, check, rrule="FREQ=DAILY")
    assert generate(assay, report)["metadata"]["pass_rate"] == 75
    empty = generate(assay, report, date_from="-2d")
    assert (empty["metadata"]["pass_rate"], empty["content"]["title"]) == (None, "No results in this period")
    after = assay.get(f"{REPORTS}{report['id']}/")
    assert (after["covered_until"], after["next_delivery_date"]) == (None, report["next_delivery_date"])
    assert after["generated_report_count"] == 2


def test_a_saved_run_keeps_its_rule_and_the_next_uses_the_new_one(assay):
    scored = assay.hog("return length(reply_text)", **SCORE)
    assay.send(*(generation("x" * length) for length in (2, 4, 6, 8)))
    report = add_report(assay, scored)
    first = generate(assay, report)
    assay.edit(scored, output_config={"passing_rule": {"operator": "gte", "threshold": 3}})
    second = generate(assay, report)
    assert runs(assay, report) == [second, first]
    assert (first["metadata"]["pass_rate"], second["metadata"]["pass_rate"]) == (50, 75)
    assert first["metadata"]["output_config"]["passing_rule"]["threshold"] == 5
    assert "3 or more passes" in section(second, "Results")
    assert "Mean 5," in section(first, "Scores")

    assay.edit(scored, output_config={"passing_rule": None})
    assert assay.post(f"{REPORTS}{report['id']}/generate/", status=400)["attr"] == "evaluation"
    assert add_report(assay, scored, status=400)["code"] == "no_passing_rule"
    assert runs(assay, report) == [second, first]


def test_categories_are_counted_under_their_labels(assay):
    options = [{"key": "fine", "label": "Fine"}, {"key": "rude", "label": "Rude tone"}]
    config = {"options": options, "passing_rule": {"categories": ["fine"]}}
    tone = assay.hog("return reply_text", output_type="categorical", output_config=config)
    assay.send(generation("fine"), generation("rude"), generation("rude"), generation("rude"))
    run = generate(assay, add_report(assay, tone))
    assert "Rude tone: **3** (75.0%)" in section(run, "Categories")
    assert run["content"]["failure_groups"][0]["pattern"] == "rude"


def test_a_sentiment_report_has_the_mix_and_no_pass_rate(assay):
    mood = assay.post("evaluations/", {"name": "Mood", "evaluation_type": "sentiment", "enabled": True})
    assay.send(generation(question="I love it, thanks!"), generation(question="Awful, I hate this."))
    assay.settled(mood)
    run = generate(assay, add_report(assay, mood))
    assert run["metadata"]["result_counts"] == {"positive": 1, "neutral": 0, "negative": 1}
    assert (run["metadata"]["pass_rate"], run["content"]["title"]) == (None, "Negative share 50.0%")


def test_a_failed_query_is_never_zero_failures(assay, check, monkeypatch):
    def broken(_):
        raise ClickHouseError("(MEMORY_LIMIT_EXCEEDED)")

    report = add_report(assay, check, trigger_threshold=2, cooldown_minutes=60)
    with monkeypatch.context() as patch:
        patch.setattr("assay.reports.writer.RETRY_SECONDS", (0,))
        patch.setattr("assay.reports.figures.Figures.metrics", broken)
        assay.send(*replies(bad=2))
        [run] = eventually(lambda: runs(assay, report))
    assert (run["content"]["generation_status"], run["metadata"]) == ("metrics_unavailable", None)
    assay.patch(f"{REPORTS}{report['id']}/", {"cooldown_minutes": 0})
    eventually(lambda: len(runs(assay, report)) == 2)
    assert runs(assay, report)[0]["metadata"]["result_counts"]["fail"] == 2
