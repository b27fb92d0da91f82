import random
import re
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from uuid import UUID

import pytest

from assay.insights.diagnosis import failure_groups, reading
from tests.support.client import generation

START = datetime.now(UTC).replace(microsecond=0) - timedelta(days=6)
CHANGE = START + timedelta(days=3)
CHECK = """
if (reply_text contains 'Sorry') { print(f'Refused order {properties.order}'); return false }
if (length(reply_text) < 3) { print(f'Too short: {length(reply_text)} characters'); return false }
return true
"""


def traffic(reply, count=900, **fixed):
    """`reply(properties, after, dice)` gives each generation's answer, and may change its properties."""
    dice = random.Random(7)
    for number in range(count):
        at = START + timedelta(days=6) * number / count
        properties = {
            "$ai_model": dice.choice(["small", "medium", "large"]),
            "$ai_latency": dice.random(),
            "region": dice.choice(["eu", "us"]),
            "order": number,
            **fixed,
        }
        text = reply(properties, at >= CHANGE, dice) or ("ok" if dice.random() < 0.05 else "Here you are")
        yield generation(text, at=at, properties=properties)


def small_model_refuses(properties, after, dice):
    return "Sorry" if after and properties["$ai_model"] == "small" and dice.random() < 0.5 else None


def steady(properties, after, dice):
    return None


def diagnose(assay, evaluation, **params):
    assay.settled(evaluation)
    return assay.get(f"evaluations/{evaluation['id']}/diagnosis/", **params)


def send_around_an_edit(assay, evaluation, events, **edit):
    events = list(events)
    assay.send(*events[: len(events) // 2])
    assay.edit(evaluation, **edit)
    assay.send(*events[len(events) // 2 :])


def test_a_planted_regression_is_found_with_its_time_size_and_failures(assay):
    evaluation = assay.hog(CHECK)
    events = {event["uuid"]: event for event in traffic(small_model_refuses)}
    assay.send(*events.values())

    found = diagnose(assay, evaluation)

    assert next(iter(found)) == "headline"
    assert found["headline"].startswith("The pass rate of traffic with $ai_model = small fell from 9")
    assert (found["changed"], found["cause"], found["direction"]) == (True, "segment", "worse")
    earliest, latest = map(datetime.fromisoformat, found["changed_between"])
    assert earliest <= CHANGE <= latest
    assert abs(datetime.fromisoformat(found["changed_at"]) - CHANGE) < timedelta(hours=8)
    [segment] = found["segments"]
    assert segment["filters"] == {"$ai_model": "small"}
    small = [id for id, event in events.items() if event["properties"]["$ai_model"] == "small"]
    assert segment["example_id"] == small[-1]
    assert segment["interval"][0] < -47.5 < segment["interval"][1] < 0
    assert abs(segment["rest"]["change"]) < 5
    assert set(found["properties_examined"]) == {"$ai_model", "$ai_provider", "region"}
    assert found["value"] == assay.summary(evaluation)["pass_rate"]
    assert sum(point["total"] for point in found["series"]) == found["graded"] == 900

    refused, short = found["failure_groups"]
    assert (refused["pattern"], short["pattern"]) == ("Refused order <n>", "Too short: <n> characters")
    assert (refused["trend"], short["trend"]) in {("new", "steady"), ("growing", "steady")}
    assert refused["count"] + short["count"] == assay.summary(evaluation)["counts"]["fail"]
    for example in refused["examples"]:
        sent = events[example["target_id"]]["properties"]
        assert example["reasoning"] == f"Refused order {sent['order']}"
        assert sent["$ai_trace_id"] in example["url"]

    assert not diagnose(assay, evaluation, date_to=(CHANGE - timedelta(hours=1)).isoformat())["changed"]


def test_steady_traffic_is_unchanged_whatever_is_run_by_hand(assay):
    unselected = [generation("Sorry") for _ in range(15)]
    assay.send(*unselected)
    evaluation = assay.hog(CHECK)
    assay.send(*traffic(steady))
    for event in unselected:
        assay.run(evaluation, event)
    found = diagnose(assay, evaluation)
    assert found["headline"].startswith("Nothing changed: the pass rate is 9")
    assert (found["changed"], found["changed_at"], found["cause"], found["segments"]) == (
        False,
        None,
        None,
        [],
    )
    assert 3 < found["detectable_change"] < 12
    assert found["graded"] == 900


@pytest.mark.parametrize("count", [0, 1, 40])
def test_few_results_are_too_little_data(assay, count):
    evaluation = assay.hog(CHECK)
    if count:
        assay.send(*traffic(steady, count))
    found = diagnose(assay, evaluation, date_from="all")
    assert (found["status"], found["changed"], found["cause"]) == ("too_little_data", False, None)
    assert "too little data" in found["headline"]


def test_an_edit_is_proved_by_running_both_versions(assay):
    evaluation = assay.hog(CHECK)
    events = traffic(lambda _, __, dice: "Yes!" if dice.random() < 0.25 else None, 600)
    send_around_an_edit(assay, evaluation, events, evaluation_config={"source": CHECK.replace("< 3", "< 5")})
    found = diagnose(assay, evaluation)
    assert found["cause"] == "evaluator"
    assert datetime.fromisoformat(found["changed_at"]) == CHANGE
    edit = found["edit"]
    assert (edit["from_version"], edit["to_version"], edit["replay"]["confirms"]) == (1, 2, True)
    assert edit["replay"]["old"] == pytest.approx(96, abs=3)
    assert edit["replay"]["new"] == pytest.approx(found["overall"]["after"], abs=0.01)
    assert "because the evaluator was edited (version 1 to 2)" in found["headline"]
    assert [mark["version"] for mark in found["versions"]] == [1, 2]


def test_an_edit_that_changed_nothing_is_cleared_even_at_the_moment_of_the_change(assay):
    evaluation = assay.hog(CHECK)
    edit = {"source": "// Tidied\n" + CHECK}
    send_around_an_edit(assay, evaluation, traffic(small_model_refuses), evaluation_config=edit)
    found = diagnose(assay, evaluation)
    assert (found["cause"], found["segments"][0]["filters"]) == ("segment", {"$ai_model": "small"})
    assert (found["edit"]["replay"]["differing"], found["edit"]["replay"]["confirms"]) == (0, False)


def test_an_edit_does_not_hide_the_model_that_came_with_it(assay):
    def swap(properties, after, dice):
        properties["$ai_model"] = "new" if after else "old"
        return "Sorry" if after and dice.random() < 0.4 else "Yes!" if dice.random() < 0.35 else None

    evaluation = assay.hog(CHECK)
    edit = {"source": CHECK.replace("< 3", "< 5")}
    send_around_an_edit(assay, evaluation, traffic(swap, 600), evaluation_config=edit)
    headline = diagnose(assay, evaluation)["headline"]
    assert "only partly because the evaluator was edited" in headline
    assert "traffic with $ai_model = new appeared then too" in headline


def test_a_model_is_new_though_it_had_a_few_trial_calls(assay):
    def swap(properties, after, dice):
        properties["$ai_model"] = "new" if after or properties["order"] in (3, 90) else "old"
        return "Sorry" if after and dice.random() < 0.3 else None

    evaluation = assay.hog(CHECK)
    assay.send(*traffic(swap, 400))
    found = diagnose(assay, evaluation)
    assert found["headline"].startswith("Traffic with $ai_model = new appeared")
    assert datetime.fromisoformat(found["changed_at"]) == CHANGE


def test_a_long_value_is_named_by_its_opening_words(assay):
    def new_prompt(properties, after, dice):
        properties["prompt"] = 'Say "hello".\n' * 30 + str(after)
        return "Sorry" if after and dice.random() < 0.5 else None

    evaluation = assay.hog(CHECK)
    assay.send(*traffic(new_prompt, 200))
    assert 'with prompt = Say "hello". Say "hello". ' in diagnose(assay, evaluation)["headline"]


def test_a_segment_that_got_better_does_not_hide_one_that_got_worse(assay):
    def diverge(properties, after, dice):
        failing = {"small": 0, "large": 0.8}.get(properties["$ai_model"], 0.4) if after else 0.4
        return "Sorry" if dice.random() < failing else "Fine"

    evaluation = assay.hog(CHECK)
    assay.send(*traffic(diverge))
    assert re.search("small rose .* large it fell", diagnose(assay, evaluation)["headline"])


def test_a_new_prompt_version_is_named_and_not_the_flag_that_the_evaluator_reads(assay):
    def rollout(properties, after, dice):
        properties |= {"$ai_prompt_version": 2 if after else 1, "release": "b" if after else "a"}
        properties["fine"] = dice.random() > (0.4 if after else 0.03)

    evaluation = assay.hog("return properties.fine")
    assay.send(*traffic(rollout, 400))
    found = diagnose(assay, evaluation)
    [segment] = found["segments"]
    assert (found["cause"], segment["filters"], segment["is_new"]) == (
        "segment",
        {"$ai_prompt_version": 2},
        True,
    )
    assert segment["same_as"] == {"release": "b"}
    assert found["headline"].startswith("Traffic with $ai_prompt_version = 2 appeared")


def test_more_of_a_hard_kind_of_traffic_is_a_mix_shift_whatever_the_property_is_called(assay):
    name = "it's a `topic`\\"

    def refunds_grow(properties, after, dice):
        properties[name] = "返金 '%s'" if dice.random() < (0.6 if after else 0.1) else None
        return "Sorry" if properties[name] and dice.random() < 0.5 else None

    evaluation = assay.hog(CHECK)
    assay.send(*traffic(refunds_grow))
    found = diagnose(assay, evaluation)
    assert (found["cause"], found["segments"][0]["filters"]) == ("traffic_mix", {name: "返金 '%s'"})
    assert found["segments"][0]["share_after"] == pytest.approx(60, abs=8)


def test_scores_without_a_rule_are_diagnosed_on_their_mean_and_with_one_on_their_pass_rate(assay):
    evaluation = assay.hog("return length(reply_text)", output_type="numeric")
    assay.send(*traffic(lambda _, after, dice: "x" * dice.randint(10, 80 if after else 50), 400))
    found = diagnose(assay, evaluation)
    assert (found["metric"], found["cause"], found["direction"]) == ("mean_score", "broad", "up")
    assert found["overall"]["interval"][0] < 15 < found["overall"]["interval"][1]

    assay.edit(evaluation, output_config={"passing_rule": {"operator": "gte", "threshold": 40}})
    found = diagnose(assay, evaluation)
    assert (found["metric"], found["cause"], found["direction"]) == ("pass_rate", "broad", "better")


def test_categories_without_a_rule_are_diagnosed_on_the_commonest(assay):
    options = [{"key": key, "label": key} for key in ("answer", "refusal")]
    source = "return reply_text contains 'Sorry' ? 'refusal' : 'answer'"
    evaluation = assay.hog(source, output_type="categorical", output_config={"options": options})
    assay.send(*traffic(small_model_refuses, 400))
    found = diagnose(assay, evaluation)
    assert found["headline"].startswith("The answer share of traffic with $ai_model = small fell from 100")


def test_a_shift_among_rarer_categories_is_found(assay):
    def handoffs_become_refusals(properties, after, dice):
        return "answer" if dice.random() < 0.7 else "refusal" if after else "handoff"

    config = {"options": [{"key": key, "label": key} for key in ("answer", "refusal", "handoff")]}
    evaluation = assay.hog("return reply_text", output_type="categorical", output_config=config)
    assay.send(*traffic(handoffs_become_refusals, 400))
    assert re.match("The (refusal share rose|handoff share fell)", diagnose(assay, evaluation)["headline"])


@pytest.mark.parametrize(
    ("is_bad", "over", "ending"),
    [
        (lambda n: not 100 < n < 520, False, "accounts for it."),
        (lambda n: 250 < n < 350, True, "that ended around"),
        (lambda n: 250 < n < 400 or n > 560, False, "it was also worse from"),
    ],
)
def test_a_drop_that_is_still_going_on_comes_first(assay, is_bad, over, ending):
    evaluation = assay.hog(CHECK)
    assay.send(*traffic(lambda each, _, dice: is_bad(each["order"]) and dice.random() < 0.6 and "Sorry", 600))
    found = diagnose(assay, evaluation)
    assert (found["direction"], bool(found["ended_at"]), found["graded"]) == ("worse", over, 600)
    assert ending in found["headline"]


def test_trouble_that_keeps_coming_back_is_not_called_steady(assay):
    evaluation = assay.hog(CHECK)
    assay.send(*traffic(lambda each, _, __: "Sorry" if each["order"] % 90 < 30 else None, 540))
    assert diagnose(assay, evaluation)["headline"].endswith("swings far more than chance explains.")


def test_an_outage_that_only_makes_skips_is_not_passed_over(assay):
    evaluation = assay.hog("return jsonParse(reply_text)")
    assay.send(*traffic(lambda _, after, dice: "{" if after else "true", 240))
    assert re.search(
        "nothing has been graded since .* 120 skipped results", diagnose(assay, evaluation)["headline"]
    )


def test_a_gap_in_traffic_leaves_the_start_open(assay):
    evaluation = assay.hog(CHECK)
    events = list(traffic(lambda _, after, dice: "Sorry" if after else None, 120))
    assay.send(*events[:40], *events[80:])
    assert "at some time between" in diagnose(assay, evaluation)["headline"]


def test_one_customer_among_hundreds_is_named(assay):
    def a_customer_joins(properties, after, dice):
        joined = after and dice.random() < 0.025
        properties["customer"] = "new" if joined else dice.randrange(300)
        return "Sorry" if joined else None

    evaluation = assay.hog(CHECK)
    assay.send(*traffic(a_customer_joins, 1500))
    assert diagnose(assay, evaluation)["segments"][0]["filters"] == {"customer": "new"}


def test_sentiment_is_diagnosed_on_the_negative_share(assay):
    evaluation = assay.post("evaluations/", {"name": "Mood", "evaluation_type": "sentiment", "enabled": True})
    angry, glad = "This is terrible, I hate it!", "Great, thank you so much!"
    times = [START + timedelta(hours=hour) for hour in range(120)]
    assay.send(*(generation(question=angry if at >= CHANGE else glad, at=at) for at in times))
    found = diagnose(assay, evaluation)
    assert (found["metric"], found["direction"]) == ("negative_share", "worse")
    assert (found["overall"]["before"], found["overall"]["after"]) == (0, 100)


def test_a_trace_is_segmented_by_the_values_of_all_its_generations(assay):
    source = "return not arrayExists(e -> e.properties.refused, events)"
    evaluation = assay.hog(source, target="trace", target_config={"window_seconds": 1})
    events = []
    for answer in traffic(steady, 200):
        properties, at = answer["properties"], datetime.fromisoformat(answer["timestamp"])
        properties["refused"] = at >= CHANGE and properties["$ai_model"] == "small"
        routing = {"$ai_model": "router", "$ai_trace_id": properties["$ai_trace_id"]}
        events += [generation(at=at - timedelta(seconds=1), properties=routing), answer]
    assay.send(*events)
    assert diagnose(assay, evaluation)["segments"][0]["filters"] == {"$ai_model": ["router", "small"]}


def test_a_long_period_is_sampled_and_rare_wordings_stand_for_the_unread(assay, monkeypatch):
    monkeypatch.setattr(reading, "MOST_EXAMINED", 600)
    monkeypatch.setattr(failure_groups, "MOST_WORDINGS", 80)
    evaluation = assay.hog("""print(f'Refused "{event.uuid}"'); return not (reply_text contains 'Sorry')""")
    # The sample is drawn by uuid, and an unlucky one would miss the cause.
    events = enumerate(traffic(small_model_refuses, 1500), start=1)
    assay.send(*(event | {"uuid": str(UUID(int=number))} for number, event in events))
    failures = assay.settled(evaluation)["counts"]["fail"]
    found = diagnose(assay, evaluation)
    assert (found["graded"], found["examined"]) == (1500, pytest.approx(600, abs=90))
    assert found["segments"][0]["filters"]["$ai_model"] == "small"
    assert [group["count"] for group in found["failure_groups"]] == [pytest.approx(failures, rel=0.35)]


def test_the_server_starts_without_numpy():
    loading = "from assay.operations.operation import all_operations; all_operations()"
    code = f"{loading}; import sys; print([name for name in ('numpy', 'scipy') if name in sys.modules])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
