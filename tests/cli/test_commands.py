import json
import os
import subprocess
import sys
from datetime import timedelta
from pathlib import Path

import httpx2
import pytest

from assay.cli import app
from tests.support.client import generation
from tests.support.commands import command, commands_of
from tests.support.providers import Failure, Provider, add_key, approved, create_judge
from tests.support.servers import free_port

POLITE = "if (reply_text contains 'no') { print(reply_text); return false } return true"


@pytest.fixture
def polite(assay, cli):
    """An evaluation that has passed three generations and failed the one that is returned."""
    cli("evaluations", "create", "Polite", "--hog", POLITE, "--enabled")
    assay.send(refusal := generation("no way"), *(generation() for _ in range(3)))
    assay.settled(cli("evaluations", "show", "Polite", "--json").json)
    return refusal


def test_an_evaluation_is_created_edited_and_deleted_by_its_name(cli):
    Path("short.hog").write_text("return length(reply_text) < 10")
    where = ["--where", "$ai_model=gpt-4o", "--sample", "50", "--set", "output_config.allows_na=true"]
    saved = cli("evaluations", "create", "Short", "--hog", "short.hog", *where, "--json").json
    assert (saved["enabled"], saved["output_config"]["allows_na"]) == (False, True)
    assert "length(reply_text)" in cli("evaluations", "show", saved["id"][:8]).out
    assert "Short: on" in cli("evaluations", "enable", "short").out
    assert "version 2" in cli("evaluations", "update", "Short", "--hog", "-", stdin="return true").out
    assert "version 3" in cli("evaluations", "roll-back", "Short", "1").out
    assert "evaluation_config" in cli("evaluations", "activity", "Short").out

    for edit, expected in ((["--sample", "5"], "gpt-4o"), (["--where", "$ai_model=o3"], "o3")):
        [condition] = cli("evaluations", "update", "Short", *edit, "--json").json["conditions"]
        assert (condition["rollout_percentage"], condition["properties"][0]["value"]) == (5, expected)

    assert "Short: off" in cli("evaluations", "disable", "Short").out
    cli("evaluations", "delete", "Short")
    assert cli("evaluations", "list", "--json").json["results"] == []
    cli("evaluations", "restore", "Short")
    assert cli("evaluations", "list").out.splitlines()[1].split() == [
        "Short",
        "hog",
        "boolean",
        "off",
        saved["id"],
    ]


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ("$ai_model = gpt-4o", ("$ai_model", "exact", "gpt-4o")),
        ("$ai_model==gpt-4o", ("$ai_model", "exact", "gpt-4o")),
        ("$ai_model!=gpt-4o", ("$ai_model", "is_not", "gpt-4o")),
        ("$ai_latency>=2", ("$ai_latency", "gte", "2")),
        ("$ai_latency < 2", ("$ai_latency", "lt", "2")),
        ("page=/a?b!=c", ("page", "exact", "/a?b!=c")),
    ],
)
def test_a_filter_means_what_it_looks_like(cli, where, expected):
    saved = cli("evaluations", "create", "Mood", "--sentiment", "--where", where, "--json").json
    [filter] = saved["conditions"][0]["properties"]
    assert (filter["key"], filter["operator"], filter["value"]) == expected


def test_minutes_are_not_taken_for_months(assay, cli):
    saved = assay.hog("return true")
    assay.send(generation(), generation(ago=timedelta(hours=1)), generation(ago=timedelta(days=40)))
    assay.settled(saved, date_from="all")
    summary = ["evaluations", "summary", saved["id"], "--json", "--since"]
    assert "30min or 30mo" in cli(*summary, "30m", code=2).err
    assert [cli(*summary, since).json["total"] for since in ("30min", "2h", "2mo")] == [1, 2, 3]


def test_another_model_keeps_a_judges_options_and_its_providers_key(assay, cli):
    with Provider() as provider:
        key = add_key(assay, provider)
    create_judge(assay, key, enabled=False, options={"provider_key_id": key["id"], "temperature": 0.5})
    for model, key_id in ((f"{key['provider']}/judge-2", key["id"]), ("openai/gpt-4o", None)):
        saved = cli("evaluations", "update", "A judge", "--model", model, "--json").json[
            "model_configuration"
        ]
        assert (f"{saved['provider']}/{saved['model']}", saved["temperature"]) == (model, 0.5)
        assert saved["provider_key_id"] == key_id


def test_a_capture_token_is_replaced_only_after_a_yes(assay, cli):
    token = assay.token
    assert "--yes" in cli("projects", "reset-token", code=1).err
    assert assay.get("")["api_token"] == token
    assert cli("projects", "reset-token", "--json", stdin="y\n").json["api_token"] != token


def test_a_filter_takes_values_as_sql_and_python_spell_them(cli):
    where = ["--where", "a='pro'", "--where", "b=True", "--where", 'c="True"']
    [condition] = cli("evaluations", "create", "Mood", "--sentiment", *where, "--json").json["conditions"]
    assert [each["value"] for each in condition["properties"]] == ["pro", "true", "True"]


def test_a_prompt_is_read_from_a_file_of_any_name(cli):
    Path("rubric.prompt").write_text(prompt := "Is it polite? " * 30 + "Say so.")
    for given in ("rubric.prompt", prompt):
        saved = cli("evaluations", "create", "Polite", "--prompt", given, "--json").json
        assert saved["evaluation_config"]["prompt"] == prompt


def test_an_evaluation_that_cannot_fail_is_not_said_to_have_no_failures(cli):
    cli("templates", "use", "sentiment")
    assert "no passing rule" in cli("evaluations", "failures", "User sentiment", code=2).err


def test_results_are_shown_to_people(cli, polite):
    assert "75.0% (95% interval" in cli("evaluations", "summary", "Polite", "--since", "-24h").out
    assert cli("evaluations", "summary", "Polite", "--since", "24h", "--json").json["counts"]["fail"] == 1
    assert cli("evaluations", "failures", "Polite").out.splitlines()[1].split()[1:] == [
        polite["uuid"],
        "fail",
        "no",
        "way",
    ]
    assert "75.0%" in cli("status").out
    assert "│ no way" in cli("trace", polite["uuid"]).out
    assert polite["properties"]["$ai_trace_id"] in cli("trace").out
    assert cli("explain", polite["uuid"]).out.splitlines()[1].split() == ["Polite", "fail", "no", "way"]
    assert cli("diagnose", "Polite", "--json").json["headline"] in cli("diagnose", "Polite").out


def test_trying_code_saves_nothing(cli, polite):
    assert "no way" in cli("evaluations", "run", "Polite", polite["uuid"], code=1).out
    [row] = cli("evaluations", "test", "return true", "--id", polite["uuid"], "--json").json["results"]
    assert row["outcome"] == "pass"
    assert "line 1" in cli("evaluations", "test", "throw Error('x')", code=1).out
    assert "1 of 4 verdicts would flip" in cli("evaluations", "compare", "Polite", "return true").out
    assert cli("evaluations", "show", "Polite", "--json").json["version"] == 1


def test_check_gates_a_deployment(cli, polite):
    assert cli("check", "--min-pass-rate", "75", "--wait", "5", "--json").json["passed"]
    assert "under 75.1%" in cli("check", "Polite", "--min-pass-rate", "75.1", code=1).out
    assert "4 graded, and 5 needed" in cli("check", "--min-pass-rate", "50", "--min-graded", "5", code=1).out
    assert "as low as" in cli("check", "--min-pass-rate", "50", "--confident", code=1).out
    assert (
        "0 graded"
        in cli(
            "check", "--min-pass-rate", "0", "--since", "9d", "--until", "8d", "--min-graded", "0", code=1
        ).out
    )
    assert "Write 95" in cli("check", "--min-pass-rate", "0.95", code=2).err
    cli("evaluations", "disable", "Polite")
    assert "nothing to check" in cli("check", "--min-pass-rate", "50", code=2).err


def test_check_waits_for_what_was_just_sent_and_fails_on_what_stays_unscored(assay, cli):
    assay.hog("return true", name="Now")
    assay.hog("return true", name="Later", target="trace")
    httpx2.post(
        f"{assay.url}/batch/",
        json={"api_key": assay.token, "batch": [generation() for _ in range(500)]},
        timeout=60,
    )
    cli("check", "Now", "--min-pass-rate", "100", "--min-graded", "500")
    assert "500 still queued" in cli("check", "Later", "--min-pass-rate", "0", "--wait", "0.1", code=1).out


def test_sql_prints_a_table_json_or_csv(cli, polite):
    query = "SELECT count() AS total FROM events WHERE event = {name}"
    assert cli("sql", query, "--value", "name=$ai_generation").out.split() == ["total", "4"]
    assert cli("sql", "-", "--json", stdin="SELECT 1, NULL").json["results"] == [[1, None]]
    assert cli("sql", "SELECT '=1+1' AS a, -2 AS b, 'x,y' AS c", "--csv").out == 'a,b,c\n\'=1+1,-2,"x,y"\n'
    assert "ai_events" in cli("sql").out
    assert "line 1" in cli("sql", "SELECT nothing FROM events", code=2).err


def test_a_backfill_is_estimated_and_followed_to_its_end(assay, cli):
    assay.send(*(generation(ago=timedelta(days=1)) for _ in range(3)))
    cli("templates", "use", "valid-json", "--name", "JSON", "--enabled")
    assert "assay backfills start" in cli("evaluations", "summary", "JSON").out
    assert "To score: 3 generations" in cli("backfills", "estimate", "JSON").out
    assert cli("backfills", "start", "JSON", "--since", "2d").out == "Completed: 3 of 3 scored.\n"
    for action in ("list", "watch", "cancel"):
        assert "Completed" in cli("backfills", action, "JSON").out
    assert "valid-json" in cli("templates", "list").out
    assert "return" in cli("templates", "show", "valid-json").out


def test_a_judge_is_set_up_and_spends_only_when_told_to(assay, cli):
    assay.send(generation(ago=timedelta(hours=1)))
    judge = ["--prompt", "Is it polite?", "--model", "openai_compatible/gpt-4o-mini"]
    with Provider(secret="sk-loopback-secret") as provider:
        add = ["providers", "add", "openai_compatible", "--name", "Own", "--base-url", provider.url]
        cli(*add, stdin="wrong\n", code=2)
        assert "ok" in cli(*add, stdin="sk-loopback-secret\n").out
        assert "loopback" not in cli("providers", "list").out
        assert "openai_compatible/judge-1" in cli("providers", "models").out
        assert cli("providers", "update", "Own", "--set", "concurrency=2", "--json").json["concurrency"] == 2
        cli("providers", "use", "Own")
        cli("providers", "validate", "Own")
        assert "approv" in cli("evaluations", "create", "Judge", *judge, "--enabled", code=2).err
        with approved(assay):
            cli("approval", "withdraw")
            cli("approval", "status", code=1)
            cli("approval", "grant")
            cli("evaluations", "create", "Judge", *judge, "--enabled")
            assert "--yes" in cli("backfills", "start", "Judge", code=1).err
            assert provider.calls == []
            cli("backfills", "start", "Judge", stdin="y\n")
            assert "pass" in cli("evaluations", "test", *judge).out
    assert cli("spending").out.splitlines()[1].split()[:3] == ["Whole", "project", "2"]
    assert "a day" in cli("spending", "Judge").out
    cli("providers", "delete", "Own")
    assert cli("providers", "list", "--json").json["results"] == []


@pytest.mark.parametrize(
    ("content", "encoding"),
    [
        ("Target ID;Label\r\n{id};pass\r\n", "utf-8-sig"),
        ("target_id\tlabel\r\n{id}\tpass\r\n", "utf-16"),
        ('{{"target_id": "{id}", "label": true, "note": null}}\n\n', "utf-8"),
    ],
)
def test_labels_are_imported_from_a_sheet_or_json_lines(cli, polite, content, encoding):
    Path("labels").write_bytes(content.format(id=polite["uuid"]).encode(encoding))
    assert cli("labels", "import", "Polite", "labels").out == "Saved: 1.\n"
    assert polite["uuid"] in cli("labels", "disagreements", "Polite").out


def test_an_evaluator_is_measured_against_labels(cli, polite):
    assert "no way" in cli("labels", "queue", "Polite").out
    cli("labels", "set", "Polite", polite["uuid"], "fail", "--note", "Rude")
    assert "Rude" in cli("labels", "list", "Polite").out
    assert "100% (95% interval" in cli("labels", "calibration", "Polite").out
    assert cli("labels", "test", "Polite", "--hog", "return true").out.count("Broken") == 1
    cli("labels", "delete", "Polite", polite["uuid"])
    assert cli("labels", "list", "Polite", "--json").json["results"] == []


def test_reports_and_alerts_go_by_their_evaluations_name(cli, polite):
    assert "FREQ=WEEKLY" in cli("reports", "create", "Polite", "--schedule", "weekly").out
    assert "no way" in cli("reports", "generate", "Polite").out
    assert "no way" in cli("reports", "read", "Polite").out
    assert "generated" in cli("reports", "runs", "Polite").out
    assert " off" in cli("reports", "disable", "Polite").out
    cli("reports", "delete", "Polite")
    assert "-01T" in cli("reports", "create", "Polite", "--schedule", "Monthly").out
    cli("reports", "delete", "Polite")
    assert cli("reports", "list", "--json").json["results"] == []

    cli("alerts", "create", "Polite", "--kind", "silence", "--silence-minutes", "90", "--name", "Quiet")
    assert "silence 90 minutes" in cli("alerts", "list").out
    with Provider(lambda call: Failure(410)) as receiver:
        assert "shown only this once" in cli("alerts", "update", "Quiet", "--webhook", receiver.url).out
        assert "410" in cli("alerts", "test", "Quiet", code=1).out
    assert cli("alerts", "events", "Quiet", "--json").json["count"] == 0
    assert "0 are connected" in cli("alerts", "update", "Quiet", "--slack", "#quality", code=2).err
    cli("alerts", "delete", "Quiet")
    assert "No alert" in cli("alerts", "show", "Quiet", code=2).err


def test_a_new_key_only_reads_until_it_is_revoked(assay, cli, polite):
    key = cli("keys", "create", "viewer").out.strip()
    Path("new.yaml").write_text("{name: New, evaluation_type: sentiment}")
    before = assay.get("evaluations/")
    for change in (
        ["evaluations", "create", "New", "--sentiment"],
        ["evaluations", "delete", "Polite"],
        ["evaluations", "run", "Polite", polite["uuid"]],
        ["apply", "new.yaml", "--prune"],
        ["backfills", "start", "Polite"],
        ["labels", "set", "Polite", polite["uuid"], "pass"],
        ["reports", "create", "Polite", "--every", "5"],
        ["approval", "grant"],
        ["keys", "create", "more"],
        ["projects", "reset-token", "--yes"],
        ["erase", "--distinct-id", "user-1", "--yes"],
    ):
        assert "lacks the scope" in cli(*change, ASSAY_API_KEY=key, code=4).err
    assert assay.get("evaluations/") == before
    cli("export", ASSAY_API_KEY=key)
    cli("keys", "revoke", "viewer")
    assert "revoked" in cli("evaluations", "list", ASSAY_API_KEY=key, code=4).err
    assert key not in cli("keys", "list").out


def test_projects_are_created_and_chosen_by_number(cli):
    number = cli("projects", "create", "Staging", "--json").json["id"]
    cli("projects", "update", "--project", number, "--timezone", "Asia/Tokyo")
    assert "Asia/Tokyo" in cli("projects", "show", "--project", number).out
    assert "Asia/Tokyo" not in cli("projects", "show").out
    assert "Staging" in cli("projects", "list").out


def test_users_text_reaches_the_terminal_as_text(assay):
    text = "\x1b]0;title\x07\x9b2J\u202e[/bold][link=x] :smile: no"
    cli, saved = commands_of(assay), assay.hog(POLITE, name=text)
    assay.send(event := generation(text))
    assay.settled(saved)
    for arguments in (
        ["evaluations", "list"],
        ["evaluations", "show", text],
        ["evaluations", "failures", text],
        ["trace", event["uuid"]],
    ):
        shown = cli(*arguments).out
        assert "[/bold][link=x] :smile:" in shown
        assert set(shown).isdisjoint("\x1b\x07\x9b\u202e")
    printed = cli("evaluations", "list", "--json")
    assert (printed.json["results"][0]["name"], printed.out.isascii()) == (text, True)


def test_mistakes_get_a_message_and_their_exit_code(assay, cli):
    twins = [assay.hog("return true", name="Twin")["id"] for _ in range(2)]
    assert all(id in cli("evaluations", "show", "Twin", code=2).err for id in twins)
    assert "Did you mean `Twin`" in cli("evaluations", "show", "Twim", code=2).err
    assert "missing.hog: No such file" in cli("evaluations", "test", "missing.hog", code=2).err
    assert "Write it as http://" in command("status", "--url", "localhost:8000", code=2).err
    assert "ASSAY_API_KEY" in command("status", "--url", assay.url, code=4).err
    assert "Write it as http://" in command("status", "--url", "http://", code=2).err
    assert "cannot be sent" in cli("sql", "SELECT {a}", "--value", "a=1e999", code=2).err
    assert "cannot be sent" in cli("evaluations", "list", "\udcff", code=2).err
    assert "is empty" in cli("templates", "show", "", code=2).err
    assert "Nothing to change" in cli("projects", "update", code=2).err
    command("status", "--no-such-option", code=2)
    url = f"http://127.0.0.1:{free_port()}"
    assert f"No Assay server answers at {url}" in command("status", "--url", url, code=3).err


@pytest.mark.parametrize(("name", "value"), [("PUBLIC_URL", "evals.example.com"), ("MAX_BACKLOG_MB", "2GB")])
def test_a_bad_setting_is_named(name, value):
    assert f"ASSAY_{name}" in command("keys", "recover", code=2, **{f"ASSAY_{name}": value}).err


def test_hog_runs_without_a_server():
    Path("check.hog").write_text(
        "// Any line end will do.\rprint(user_text)\r\nreturn reply_text contains 'Hello'"
    )
    Path("events.jsonl").write_text(f"{json.dumps(generation())}\n{json.dumps(generation('Bye', 'So?'))}\n")
    assert command("hog", "run", "check.hog", "--events", "events.jsonl").out == "Hi\ntrue\nSo?\nfalse\n"
    whole = ["--events", "events.jsonl", "--target", "trace"]
    assert command("hog", "run", "-", *whole, stdin="return length(events)").out == "2\n"
    Path("globals.json").write_text('{\n  "a": [1, 2]\n}')
    assert (
        command("hog", "run", "-", "--globals", "globals.json", "--json", stdin="return a[2]").json["result"]
        == 2
    )

    assert "print(user_text)\n      ^" in command("hog", "run", "check.hog", code=2).err
    failed = command("hog", "run", "-", stdin="print('so far')\nthrow Error('Stop')", code=1)
    assert (failed.out, "line 2" in failed.err, "throw Error('Stop')\n" in failed.err) == (
        "so far\n",
        True,
        True,
    )


def test_output_is_utf_8_in_any_locale():
    ran = subprocess.run(
        [sys.executable, "-m", "assay", "hog", "run", "-"],
        input="return '抱歉'".encode(),
        env=os.environ | {"PYTHONIOENCODING": "ascii"},
        capture_output=True,
    )
    assert ran.stdout.decode() == '"抱歉"\n'


def test_completion_knows_every_command():
    script = command("completion", "bash").out
    assert all(name in script for name in ("backfills", "--min-pass-rate", "recover"))
    assert subprocess.run(["bash", "-n"], input=script, text=True).returncode == 0


def test_the_manual_names_every_command():
    manual = (Path(__file__).parents[2] / "docs/cli.md").read_text()
    assert [name for name in app if not name.startswith("-") and f"assay {name}" not in manual] == []


def test_help_imports_nothing_heavy():
    code = """
import sys
from assay.cli import app, run
for name in ["--help", *app]:
    run([name, "--help"])
sys.exit(" ".join({"pydantic", "httpx2", "sqlalchemy", "mcp", "yaml", "numpy"} & set(sys.modules)) or 0)
"""
    ran = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (ran.returncode, ran.stderr) == (0, "")
