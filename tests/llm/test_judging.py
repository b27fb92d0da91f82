"""A judge from its author's side: creating, trying, gating and pricing it."""

import itertools
from datetime import timedelta

import pytest

from tests.support.client import generation
from tests.support.providers import MODEL, Failure, Reply, add_key, approve, create_judge

SCORE = {"output_type": "numeric", "output_config": {"min": 0, "max": 10}}


def stored(assay, *names):
    columns = ", ".join(f"properties.{name}" for name in names)
    return assay.sql(f"SELECT {columns} FROM events WHERE event = '$ai_evaluation'")


@pytest.fixture
def run(assay, key):
    def run_once(event=None, **fields):
        assay.send(event := event or generation())
        return assay.run(create_judge(assay, key, enabled=False, **fields), event)["result"]

    return run_once


def test_the_guides_workflow_from_a_disabled_draft_to_live_scoring(assay, provider):
    provider.answer = lambda call: {
        "reasoning": "Compared with the question.",
        "verdict": None if "Thanks" in call.user else "Paris" in call.user,
    }
    add_key(assay, provider, provider="openai", api_key="sk-0123")
    good, bad = (generation(reply, "Capital of France?") for reply in ("Paris.", "I like trains."))
    assay.send(good, bad)
    judge = assay.post(
        "evaluations/",
        {
            "name": "Response stays on-topic",
            "evaluation_type": "llm_judge",
            "evaluation_config": {"prompt": "Is it on topic? Return N/A if there was no question."},
            "output_type": "boolean",
            "output_config": {"allows_na": True},
            "model_configuration": {"provider": "openai", "model": "gpt-5-mini"},
            "enabled": False,
        },
    )

    assert [assay.run(judge, event)["result"]["outcome"] for event in (good, bad)] == ["pass", "fail"]
    assert assay.edit(judge, evaluation_config={"prompt": "Is it really on topic?"})["version"] == 2
    assay.edit(judge, enabled=True)
    assay.send(generation("Paris."), generation("You're welcome.", "Thanks"))

    assert assay.settled(judge)["counts"] == {"pass": 1, "fail": 0, "na": 1, "skipped": 0}
    assert "really" in provider.calls[-1].system
    names = ("$ai_evaluation_model", "$ai_input_tokens", "$ai_output_tokens", "$ai_total_cost_usd")
    for model, read, written, cost in stored(assay, *names):
        assert (model, float(written)) == ("gpt-5-mini", 20)
        assert float(cost) == pytest.approx((float(read) * 0.25 + 20 * 2) / 1e6)


def test_without_approval_a_judge_is_saved_disabled_but_not_enabled_run_or_tried(assay, provider, key):
    approve(assay, False)
    assay.send(event := generation())
    judge = create_judge(assay, key, enabled=False)
    trial = {name: judge[name] for name in ("evaluation_config", "model_configuration")}

    errors = [
        create_judge(assay, key, status=400),
        assay.edit(judge, 400, enabled=True),
        assay.post("evaluation_runs/", {"id": judge["id"], "target_event_id": event["uuid"]}, 400),
        assay.post("evaluations/test_on_sample/", trial, 400),
    ]

    assert all("is_ai_data_processing_approved" in error["detail"] for error in errors)
    assert not provider.calls


def test_enabling_needs_a_model_and_a_key_but_switching_off_needs_nothing(assay, key):
    draft = create_judge(assay, key, enabled=False, model_configuration=None)
    assert assay.edit(draft, 400, enabled=True)["attr"] == "model_configuration"
    assert create_judge(assay, {"provider": "anthropic"}, 400)["code"] == "provider_key_required"
    assert "openai_compatible" in create_judge(assay, {"provider": "olama"}, 400, enabled=False)["detail"]

    judge = create_judge(assay, key)
    approve(assay, False)
    assay.delete(f"llm_analytics/provider_keys/{key['id']}/")
    assert assay.edit(judge, name="Renamed", enabled=True)["name"] == "Renamed"
    assert assay.edit(judge, enabled=False)["status"] == "paused"


def test_a_bad_reply_is_asked_for_once_more_and_both_are_paid_for(run, provider):
    replies = iter([{"reasoning": "Superb.", "score": 11}, {"reasoning": "Superb.", "score": 10}])
    provider.answer = lambda call: Reply(next(replies), input_tokens=1000, output_tokens=0)

    result = run(**SCORE)

    assert result["score"] == 10
    assert result["cost_usd"] > 2 * 1000 * 0.15e-6
    assert "could not be used" in provider.calls[1].system


@pytest.mark.parametrize(
    ("reply", "reason"),
    [({"reasoning": "fine"}, "unparsable_response"), ({"score": 11}, "score_out_of_bounds")],
)
def test_a_second_bad_reply_is_a_skip_and_never_a_guess(run, provider, reply, reason):
    provider.answer = lambda call: reply

    result = run(**SCORE)

    assert (result["outcome"], result["score"], result["skip_reason"]) == ("skipped", None, reason)
    assert len(provider.calls) == 2


def test_a_prompt_that_overflows_is_cut_until_it_fits_and_flagged(assay, run, provider):
    overflow = Failure(400, "the request exceeds the available context size, try increasing it")
    provider.answer = lambda call: overflow if len(call.user) > 10_000 else None

    assert run(generation("The answer.", "word " * 80_000))["outcome"] == "pass"
    assert "The answer." in provider.calls[-1].user
    assert stored(assay, "$ai_evaluation_truncated_by") == [["assay"]]


def test_a_context_that_holds_nothing_is_a_skip(run, provider):
    provider.answer = lambda call: Failure(400, "Too long.", "context_length_exceeded")

    assert run(generation("word " * 5000))["skip_reason"] == "context_window_exceeded"
    assert len(provider.calls) < 8


def test_a_server_that_cuts_the_prompt_silently_is_flagged(assay, run, provider):
    provider.answer = lambda call: Reply(input_tokens=4096)
    run(generation("Short."))
    run(generation("Fine.", "word " * 8000))

    assert sorted(stored(assay, "$ai_evaluation_truncated_by"), key=str) == [["provider"], [None]]


def test_the_prompt_shown_is_the_one_sent_after_redaction(assay, provider, key):
    assay.patch("", {"redaction_patterns": [r"\d{4}-\d{4}"]})
    assay.send(event := generation("Card 1234-5678 is blocked.", "Mine is 1234-5678"))
    judge = create_judge(assay, key, enabled=False)

    shown = assay.get(f"evaluations/{judge['id']}/judge_prompt/", target_event_id=event["uuid"])
    assert not provider.calls
    assay.run(judge, event)

    [call] = provider.calls
    assert (shown["system"], shown["user"]) == (call.system, call.user)
    assert call.user.count("[redacted]") == 2 and "1234-5678" not in str(call.body)


def test_our_own_call_logged_back_is_evaluated_by_nothing(assay, provider, key):
    judge = create_judge(assay, key)
    assay.send(generation())
    assay.settled(judge)
    others = [assay.hog("return true"), assay.post("evaluation_templates/sentiment/use/", {"enabled": True})]

    assay.send(generation(properties={"$ai_input": provider.calls[0].body["messages"]}))

    for evaluation in (judge, *others):
        assay.settled(evaluation)
        assert assay.results(evaluation)[0]["skip_reason"] == "own_call"
    assert len(provider.calls) == 1


def test_a_judge_runs_only_on_what_passed_a_hog_check(assay, provider, key):
    gate = assay.hog("return length(reply_text) < 10")
    passed = {"type": "evaluation", "key": gate["id"], "operator": "exact", "value": "pass"}
    judge = create_judge(assay, key, conditions=[{"properties": [passed]}])
    assay.send(generation("Short"), generation("Far too long to be judged"))

    coverage = assay.settled(judge)["coverage"]
    assert (coverage["scored"], coverage["filtered_out"], len(provider.calls)) == (1, 1, 1)


def test_a_judge_can_gate_another(assay, provider, key):
    provider.answer = lambda call: {"reasoning": "", "verdict": "kind" in call.user}
    gate = create_judge(assay, key)
    failed = {"type": "evaluation", "key": gate["id"], "operator": "exact", "value": "fail"}
    second = create_judge(assay, key, conditions=[{"properties": [failed]}])
    assay.send(generation("kind"), generation("rude"))

    coverage = assay.settled(second)["coverage"]
    assert (coverage["scored"], coverage["filtered_out"], len(provider.calls)) == (1, 1, 3)


def test_a_dry_run_stores_nothing_and_reports_flips(assay, provider):
    add_key(assay, provider, default_model=MODEL)
    coin = itertools.cycle([True, True, True, False])
    provider.answer = lambda call: {"reasoning": "", "verdict": "steady" in call.user or next(coin)}
    assay.send(generation("steady"), generation("shaky"))

    trial = assay.post(
        "evaluations/test_on_sample/", {"evaluation_config": {"prompt": "Good?"}, "repeats": 4}
    )

    rows = {
        row["output_preview"]: (row["outcome"], row["flips"], len(row["repeats"])) for row in trial["results"]
    }
    assert rows == {"steady": ("pass", 0, 4), "shaky": ("pass", 1, 4)}
    assert trial["flip_rate"] == 25  # 3 of 12 pairs
    assert trial["cost_usd"] == pytest.approx(
        sum(run["cost_usd"] for row in trial["results"] for run in row["repeats"])
    )
    assert stored(assay, "$ai_evaluation_id") == []


def test_the_estimate_follows_recent_traffic_and_warns_of_the_cap(assay, provider, key):
    assay.send(*(generation("word " * 800, ago=timedelta(hours=hour + 1)) for hour in range(48)))
    judge = create_judge(assay, key, enabled=False, daily_call_cap=10)

    estimate = assay.get(f"evaluations/{judge['id']}/cost_estimate/")

    assert (estimate["units_per_day"], estimate["based_on_days"]) == (24, 2)
    assert estimate["cost_per_unit_usd"] == pytest.approx((1200 * 0.15 + 300 * 0.6) / 1e6, rel=0.1)
    assert not estimate["fits_caps"] and "daily_call_cap" in estimate["message"]
    unpriced = create_judge(assay, key, enabled=False, model="my-own-model")
    assert assay.get(f"evaluations/{unpriced['id']}/cost_estimate/")["cost_per_day_usd"] is None
    assert not provider.calls


def test_a_model_with_a_low_output_limit_still_sees_the_whole_prompt(assay, run, provider):
    too_many = Failure(400, "max_tokens is too large: 4096. This model supports at most 2048.")
    provider.answer = lambda call: too_many if call.body["max_tokens"] > 2048 else None

    assert run(generation("word " * 5000))["outcome"] == "pass"
    assert provider.calls[0].user == provider.calls[1].user


def test_a_trace_is_judged_whole_with_one_call(assay, provider, key):
    trace = {"$ai_trace_id": "t1"}
    events = [generation(reply, properties=trace) for reply in ("First step.", "Last step.")]

    result = assay.post(
        "evaluations/test_on_sample/",
        {
            "evaluation_config": {"prompt": "Good?"},
            "model_configuration": {"provider": key["provider"], "model": MODEL},
            "target": "trace",
            "events": events,
        },
    )

    [call] = provider.calls
    assert [row["outcome"] for row in result["results"]] == ["pass"]
    assert "First step." in call.user and "Last step." in call.user.rpartition("<output-")[2]
