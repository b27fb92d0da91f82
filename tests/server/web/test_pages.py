"""What the pages show and do, without scripts."""

import csv
import io
import uuid
from datetime import timedelta
from urllib.parse import quote, urlencode

import pytest

from assay.server.web.pages.sql import EXAMPLES
from tests.ingest.test_live import gate
from tests.server.web.reader import EVALUATIONS, home_of
from tests.support.client import eventually, generation
from tests.support.providers import Provider, add_key, approved, create_judge
from tests.support.receivers import Receiver
from tests.support.reporting import ALERTS, PASSES_WHEN_OK, REPORTS, replies

TRACES = "/ai-observability/traces"


def test_a_new_project_opens_on_how_to_connect_and_later_on_its_evaluations(assay, reader):
    assert assay.token in reader.open("/").text and "Waiting for the first generation" in reader.text
    assay.send(generation(question="最初の質問"), generation() | {"event": "$ai_evaluation"})
    assert "最初の質問" in reader.open("/start").text and "Refused in the last 30 days" in reader.text
    assert "No evaluations yet" in reader.open("/").text


def test_the_list_gives_rates_and_switches_searches_and_restores(assay, reader):
    evaluation = assay.hog(PASSES_WHEN_OK, name="Tone")
    assay.hog("return true", name="Other")
    assay.send(*replies(ok=3, bad=1))
    assert "75.0%" in reader.open(f"{EVALUATIONS}?search=tone").text and "Other" not in reader.text
    assert "Tone is off." in reader.press("Score live traffic with Tone").text
    assert not assay.get(f"evaluations/{evaluation['id']}/")["enabled"]
    reader.follow("Tone").press("Delete").follow("1 deleted").press("Restore")
    assert assay.get("evaluations/")["count"] == 2


def test_a_judge_that_cannot_run_says_why(assay, reader):
    with Provider() as provider:
        with approved(assay):
            judge = create_judge(assay, add_key(assay, provider))
        assay.send(generation())
        eventually(lambda: "Paused itself" in reader.open(EVALUATIONS).text)
        assert "has paused itself" in reader.open(home_of(judge)).text
        reader.press("Score live traffic").press("Switch it on", 400)
        assert "approv" in next(reader.page.all(id="refusal")).text


def test_a_bad_period_is_explained_on_the_page(assay, reader):
    evaluation = assay.hog("return true")
    for path in (EVALUATIONS, TRACES, *(home_of(evaluation) + tab for tab in ("", "/results", "/labels"))):
        assert "'soon' is not a time" in reader.open(f"{path}?date_from=soon", 400).text


def test_results_are_filtered_and_paged_by_the_address(assay, reader):
    evaluation = assay.hog(PASSES_WHEN_OK)
    assay.send(*replies(ok=2, bad=51), *replies(bad=1, saying="Rude", plan="pro"))
    assert "1 to 50 of 52" in reader.open(f"{home_of(evaluation)}/results").follow("Fail").text
    assert "51 to 52 of 52" in reader.follow("Older").text
    assert "1 to 1 of 1" in reader.press("Add filter", key="plan", value="pro").text and "Rude" in reader.text
    assert "of 52" in reader.follow("Remove the filter").text


def test_a_filtered_count_that_stopped_early_says_so(assay, reader, monkeypatch):
    monkeypatch.setattr("assay.server.web.pages.evaluations._COUNT_UP_TO", 55)
    evaluation = assay.hog("return true")
    assay.send(*replies(ok=60, plan="pro"))
    assert "1 to 50 of 55 or more" in reader.open(f"{home_of(evaluation)}/results?key=plan&value=pro").text
    assert "51 to 60 of 60 Newer" in reader.follow("Older").text


@pytest.mark.parametrize(
    "worse", ["b", "Be brief.\n" * 50, ["b", "c"], {"b": 1}], ids=["short", "long", "list", "object"]
)
def test_the_diagnosis_links_to_the_failures_of_its_segment(assay, reader, worse):
    evaluation = assay.hog(PASSES_WHEN_OK)
    events = [
        generation(
            "Off topic" if prompt == worse and hours < 40 else "ok",
            ago=timedelta(hours=hours),
            prompt=prompt,
        )
        | {"distinct_id": str(uuid.uuid4())}
        for hours in range(100)
        for prompt in ("a", "a", worse)
    ]
    assay.send(*events)
    assert "prompt = " in reader.open(home_of(evaluation)).follow("Looking for a change").text
    assert "1 to 40 of 40" in reader.follow("See failures").text


def test_versions_show_their_diff_and_roll_back(assay, reader):
    evaluation = assay.hog("let a := 1\nreturn true")
    assay.edit(evaluation, evaluation_config={"source": "let a := 1\nreturn false"})
    page = reader.open(f"{home_of(evaluation)}/versions").page
    assert [(line.tag, line.text) for line in page.all("ins", "del")] == [
        ("del", "return true"),
        ("ins", "return false"),
    ]
    assert "Version 1 is back, as version 3." in reader.press("Roll back").text


def test_unscored_traffic_is_offered_a_backfill(assay, reader):
    assay.send(*replies(ok=2, bad=1))
    evaluation = assay.hog(PASSES_WHEN_OK)
    assert "To score3" in reader.open(home_of(evaluation)).follow("Estimate a backfill").text
    reader.press("Start the backfill")
    eventually(lambda: "3 of 3 generations scored" in reader.open(f"{home_of(evaluation)}/backfills").text)
    assert "Estimate a backfill" not in reader.open(home_of(evaluation)).text


def test_the_queue_hides_the_verdict_and_disagreements_can_be_reviewed(assay, reader):
    evaluation = assay.hog("print('Secret reasoning'); return false")
    assay.send(generation())
    labels = f"{home_of(evaluation)}/labels"
    assert "Secret reasoning" not in reader.open(labels).follow("Label a random sample").text
    assert "Nothing is left" in reader.press("Fail").text
    reader.press("Undo").press("Pass", note="Looks fine")
    assert "Secret reasoning" in reader.open(labels).text and "Looks fine" in reader.text
    assert "agrees with 100%" in reader.press("The evaluator is right").text
    assert "It agrees with every label" in reader.follow("Edit").press("On labels").text


def test_labels_are_imported_from_a_spreadsheet(assay, reader):
    evaluation, event = assay.hog("return true"), generation()
    assay.send(event)
    reader.open(f"{home_of(evaluation)}/labels").press(
        "Import", 400, {"csv": ("l.csv", "備考".encode("shift_jis"))}
    )
    assert "not UTF-8" in reader.error("csv")
    sheet = f"target_id,label\n{event['uuid']},pass\n{uuid.uuid4()},fail\n".encode("utf-8-sig")
    reader.press("Import", files={"csv": ("l.csv", sheet)})
    assert "Labels imported: 1. Not found in this project: 1" in reader.text


def test_a_report_keeps_its_webhook_through_an_edit_and_shows_the_secret_once(assay, reader):
    evaluation, row = assay.hog(PASSES_WHEN_OK), "delivery_targets__0__"
    assay.send(*replies(ok=1, bad=1))
    with Receiver() as receiver:
        reader.open(f"{home_of(evaluation)}/reports").follow("New report").press(
            "Add a target", when="custom"
        )
        reader.press("Create report", 400, rrule="FREQ=DAILY", **{f"{row}address": "nobody"})
        assert "is not an e-mail address" in reader.text and reader.value("rrule") == "FREQ=DAILY"
        reader.press("Create report", **{f"{row}kind": "webhook", f"{row}address": f"{receiver.url}/hook"})
        assert "whsec_" in reader.text
        [report] = assay.get(REPORTS)["results"]
        reader.open(f"{home_of(evaluation)}/reports/{report['id']}").press("Save", name="Daily")
        assert "whsec_" not in reader.text and "Daily" in reader.text
        assert "reached every target" in reader.press("Send a test").text
        assert [request.path for request in receiver.requests] == ["/hook"]
        run = reader.press("Generate now").response.url.path
        eventually(lambda: "Delivered" in reader.open(run).text)
    assert "Pass rate 50.0%" in reader.text


def test_an_alert_is_created_edited_and_deleted(assay, reader):
    home = home_of(assay.hog("return true"))
    reader.open(f"{home}/alerts/new").press("Create alert", 400, kind="below", threshold="0.9")
    assert "Did you mean 90?" in reader.text
    assert "Under 90%" in reader.press("Create alert", threshold="90").text
    [alert] = assay.get(ALERTS)["results"]
    assert "Off" in reader.open(f"{home}/alerts/{alert['id']}").press("Save", enabled=None).text
    reader.open(f"{home}/alerts/{alert['id']}").press("Delete alert")
    assert assay.get(ALERTS)["count"] == 0


@pytest.mark.parametrize("trace_id", ["a/b/../c/", "100% 完了?#", "a%2Fb", "two\nlines"])
def test_any_trace_id_opens_by_each_kind_of_link(assay, reader, trace_id):
    evaluation = assay.hog("return true")
    event = generation("The reply", properties={"$ai_trace_id": trace_id, "$ai_session_id": trace_id})
    assay.send(event)
    encoded = quote(trace_id, safe="")
    for path in (
        assay.results(evaluation)[0]["url"].removeprefix(assay.url),
        f"/llm-analytics/traces/{quote(encoded, safe='')}?timestamp=2027-01-01T00%3A00%3A00Z",
        f"{TRACES}?id={event['uuid']}",
    ):
        assert "The reply" in reader.open(path).text
    assert "Open trace" in reader.open(f"/ai-observability/sessions/{encoded}").text


def test_an_evaluation_is_run_on_a_generation_from_its_trace(assay, reader):
    evaluation, event = assay.hog("print('Too curt'); return false", enabled=False), generation()
    assay.send(event)
    assert "Not attempted" in reader.open(f"{TRACES}/{event['uuid']}").text
    assert "Too curt" in reader.press("Run on this").text
    assert [result["trigger"] for result in assay.results(evaluation)] == ["manual"]


def test_traces_are_filtered_by_error_and_by_user(assay, reader):
    failed = generation(properties={"$ai_is_error": True, "$ai_span_name": "broken"})
    assay.send(failed, generation(properties={"$ai_span_name": "sound"}) | {"distinct_id": "42"})
    assert "broken" in reader.open(TRACES).follow("With errors").text and "sound" not in reader.text
    reader.open(TRACES).press("Add filter", key="distinct_id", value="42")
    assert "sound" in reader.text and "broken" not in reader.text


def test_every_sql_example_gives_rows(assay, reader):
    assay.hog("return false")
    assay.send(generation())
    for name in EXAMPLES:
        assert "1 row in" in reader.open("/sql").follow(name).text


def test_an_sql_error_stands_under_the_query(reader):
    reader.open(f"/sql?{urlencode({'query': 'SELECT nope FROM events'})}", 400)
    assert "line 1, column 8" in reader.error("query") and reader.value("query") == "SELECT nope FROM events"
    assert "line 1, column 8" in reader.press("Download CSV", 400).error("query")


def test_a_csv_download_holds_no_formula(reader):
    query = "SELECT '=1+1' AS `@a`, ' -2' AS b, -3 AS c, '中,\"文' AS d, NULL AS e, [1] AS f"
    content = reader.open("/sql").press("Download CSV", query=query).response.content
    assert content.startswith("\ufeff".encode())
    assert list(csv.reader(io.StringIO(content.decode("utf-8-sig")))) == [
        ["'@a", "b", "c", "d", "e", "f"],
        ["'=1+1", "' -2", "-3", '中,"文', "", "[1]"],
    ]


def test_a_result_shows_the_start_of_what_was_said(assay, reader):
    check = assay.hog("return false")
    assay.send(generation("No refunds." + "!" * 500, question="Where is my <b>money</b>?"))
    [result] = assay.results(check)
    assert (result["input_preview"], len(result["output_preview"])) == ("Where is my <b>money</b>?", 200)
    assert "Where is my <b>money</b>?" in reader.open(f"{home_of(check)}/results").text


def test_the_overview_names_a_gate_that_is_off(assay, reader):
    first = assay.hog("return true", name="Format", enabled=False)
    second = assay.hog("return true", conditions=[gate(first)])
    assert "'Format' is switched off" in reader.open(home_of(second)).text
