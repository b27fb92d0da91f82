import gzip
import json
import shlex
import threading
from datetime import timedelta

import pytest

from assay import cli
from assay.erasure.clock import TrustedClock
from assay.operations import importing
from assay.times import DAY, now_micros
from tests.support.client import generation
from tests.support.commands import commands_of
from tests.support.servers import new_project

COUNT = "SELECT count() FROM events WHERE event = '$ai_generation'"


@pytest.fixture
def run(assay):
    return commands_of(assay)


def write(path, *rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def test_imported_events_wait_for_the_backfill_that_is_offered(assay, run, tmp_path):
    evaluation = assay.hog("return reply_text = 'Yes'")
    assay.hog("return true", name="Off", enabled=False)
    events = [generation(reply, ago=timedelta(days=days)) for reply, days in [("Yes", 400), ("No", 2)]]

    out = run("import", write(tmp_path / "events.jsonl", *events)).out

    assert "2 new, 0 stored before, 0 refused" in out
    assert "A check: 2 generations, cost $0.00" in out and "Off" not in out
    assert assay.summary(evaluation, date_from="all")["coverage"]["not_attempted"] == 2
    run(*shlex.split(out.splitlines()[-1])[1:])
    assert assay.summary(evaluation, date_from="all")["pass_rate"] == 50


def test_importing_again_a_month_later_adds_nothing(assay, run, tmp_path, monkeypatch):
    (file := tmp_path / "chats.csv").write_text("input,output\nHi,Hello\nHi,Hello\n")
    with monkeypatch.context() as earlier:
        earlier.setattr(TrustedClock, "time_of_arrival", lambda _: now_micros() - 31 * DAY)
        out = run("import", file, file).out
    assert "2 new, 2 stored before" in out and "had no timestamp" in out
    assert "0 new, 2 stored before" in run("import", file).out
    assert assay.sql(COUNT) == [[2]]


def test_rows_that_the_server_refuses_are_named_by_line(assay, run, tmp_path):
    assay.patch("", {"retention_days": 30})
    rows = [
        generation(),
        generation() | {"event": "$ai_evaluation"},
        generation(ago=timedelta(days=-3)),
        generation(ago=timedelta(days=31)),
        generation() | {"properties": "{broken"},
        generation("x" * 16_000_001),
    ]
    ran = run("import", file := write(tmp_path / "events.jsonl", *rows), code=1)

    assert "1 new, 0 stored before, 5 refused" in ran.out
    causes = ["Only Assay writes", "between 1970 and tomorrow", "30 days", "JSON object", "the limit"]
    for number, (line, cause) in enumerate(zip(sorted(ran.err.splitlines()), causes, strict=True), start=2):
        assert line.startswith(f"{file}, line {number}: ") and cause in line


def test_a_posthog_export_has_its_properties_as_text(assay, run, tmp_path):
    event = generation(topic="refunds")
    exported = {"properties": json.dumps(event["properties"]), "timestamp": "2026-01-05 10:00:00.123000"}
    run("import", write(tmp_path / "export.jsonl", event | exported | {"team_id": 2}))
    assert assay.sql("SELECT uuid, properties.topic, toUnixTimestamp(timestamp) FROM events") == [
        [event["uuid"], "refunds", 1767607200]
    ]


def test_a_missing_file_stops_the_import_before_it_starts(assay, run, tmp_path):
    files = write(tmp_path / "events.jsonl", generation()), tmp_path / "typo.csv"
    assert "typo.csv" in run("import", *files, code=cli.BAD_INPUT).err
    assert assay.sql(COUNT) == [[0]]


def test_an_import_waits_while_the_server_is_behind(assay, run, tmp_path, monkeypatch):
    monkeypatch.setattr(importing, "_WAIT_SECONDS", 0)
    monkeypatch.setattr(importing, "_MAX_BACKLOG", -1)
    assay.post("imports/", {"events": [generation()]}, 503)
    threading.Timer(1, setattr, [importing, "_MAX_BACKLOG", 1 << 20]).start()
    assert "1 new" in run("import", write(tmp_path / "events.jsonl", generation())).out


def test_importing_needs_a_key_that_may_write(assay):
    body = {"events": [generation(), 7]}
    assay.request("POST", "imports/", 401, json=body, headers={"Authorization": f"Bearer {assay.token}"})
    assay.with_scopes("llm_analytics:read").post("imports/", body, 403)
    reply = assay.with_scopes("llm_analytics:write").post("imports/", body)
    assert (reply["accepted"], [each["index"] for each in reply["refused"]]) == (1, [1])


def test_a_dump_of_events_imports_again_whole(assay, run, tmp_path):
    odd = {"$ai_input_tokens": 5, "$ai_output_state": None, "deep": {"ü": [1.5, None, 2**63, "\u2028\n"]}}
    span = {"event": "$ai_span", "distinct_id": "'", "properties": {}}
    assay.send(generation(properties=odd), generation(ago=timedelta(days=90)), span)
    other = new_project(assay.url)

    assert run("dump", "-o", file := tmp_path / "events.jsonl.gz").err == f"Wrote 3 events to {file}.\n"
    assert "0 new, 3 stored before" in run("import", file).out
    assert "3 new" in commands_of(other)("import", file).out

    commands_of(other)("dump", "-o", copy := tmp_path / "copy.jsonl")
    copied = copy.read_text()
    assert copied == gzip.decompress(file.read_bytes()).decode()
    assert json.loads(copied.split("\n")[1])["properties"]["deep"] == odd["deep"]


def test_pages_hold_every_event_and_result_once(assay):
    first, _ = assay.hog("return true"), assay.hog("return false")
    at = generation()["timestamp"]
    events = [generation() | {"timestamp": at} for _ in range(7)] + [generation(ago=timedelta(days=40))]
    assay.send(*events, generation() | {"event": "$ai_span"})

    def uuids(what, **query):
        found, page = [], {"next_cursor": ""}
        while page["next_cursor"] is not None:
            page = assay.get(f"dump/{what}/", limit=3, cursor=page["next_cursor"], **query)
            found += [each["uuid"] for each in page["results"]]
        return sorted(found)

    everything = sorted(uuid for (uuid,) in assay.sql("SELECT uuid FROM events"))
    assert len(everything) == 25 and sorted(uuids("events") + uuids("results")) == everything
    assert len(uuids("results", evaluation_id=first["id"], date_from="-7d")) == 7
    assert assay.get("dump/events/", 400, cursor="nonsense")["attr"] == "cursor"


def test_a_dump_of_results_holds_their_properties(assay, capsys, monkeypatch):
    assay.hog("print('Too short'); return false")
    assay.send(event := generation())
    monkeypatch.setenv("ASSAY_API_KEY", assay.key)
    cli.run(
        ["dump", "results", "--evaluation", "A check", "--url", assay.url, f"--project={assay.project_id}"]
    )
    result = json.loads(capsys.readouterr().out)
    assert (result["event"], result["distinct_id"]) == ("$ai_evaluation", "user-1")
    assert result["properties"].items() >= {
        ("$ai_evaluation_result", False),
        ("$ai_evaluation_reasoning", "Too short"),
        ("$ai_target_event_id", event["uuid"]),
    }
