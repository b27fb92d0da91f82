import uuid
from datetime import timedelta

import pytest

from tests.support.client import eventually, generation

ENDLESS = "while (true) {}"


def where(key, value, operator="exact", **condition):
    return {"properties": [{"key": key, "operator": operator, "value": value}], **condition}


def gate(evaluation, value="pass"):
    return {"properties": [{"type": "evaluation", "key": evaluation["id"], "value": value}]}


def test_every_generation_is_accounted_for(assay):
    assay.send(generation(team="a"))
    conditions = [where("team", "a"), where("team", "b", rollout_percentage=0)]
    source = "if (reply_text == 'odd') { throw Error('odd one') } return reply_text == 'good'"
    check = assay.hog(source, conditions=conditions)
    events = [generation(reply, team="a") for reply in ("good", "good", "bad", "odd")]
    events += [generation(team="b"), generation(team="c"), generation()]
    assay.send(*events, {"event": "$pageview", "distinct_id": "someone"})

    summary = assay.summary(check)
    assert summary["counts"] == {"pass": 2, "fail": 1, "na": 0, "skipped": 1}
    assert summary["pass_rate"] == 66.67
    assert summary["skip_reasons"] == {"hog_input_error": 1}
    assert summary["backfill_offer"] is not None
    assert summary["coverage"] == {
        "seen": 8,
        "not_attempted": 1,
        "filtered_out": 2,
        "sampled_out": 1,
        "queued": 0,
        "scored": 3,
        "skipped": 1,
    }
    fates = [assay.get(f"generations/{event['uuid']}/evaluations/")["evaluations"][0] for event in events]
    assert [fate["status"] for fate in fates[2:6]] == ["scored", "skipped", "sampled_out", "filtered_out"]
    assert "odd one" in fates[3]["result"]["reasoning"]


def test_a_repeated_uuid_is_stored_and_scored_once(assay):
    check = assay.hog("return true")
    event, untimed = generation(), generation() | {"timestamp": None}
    assay.send(event, event, untimed)
    assay.send(event, untimed, generation(ago=timedelta(hours=1)) | {"uuid": event["uuid"]})
    assert assay.summary(check)["coverage"]["seen"] == assay.summary(check)["total"] == 2


def test_a_result_has_the_time_of_its_generation(assay):
    check = assay.hog("return true")
    assay.send(generation(ago=timedelta(days=20)))
    assert assay.summary(check)["total"] == 0
    assert assay.summary(check, date_from="-30d")["total"] == 1
    assert len(assay.results(check, by="created_at", date_from="-1h")) == 1


@pytest.mark.parametrize(
    ("source", "fields", "reason"),
    [
        ("return 1", {}, "invalid_result"),
        ("return 'true'", {}, "invalid_result"),
        ("return null", {}, "invalid_result"),
        ("return nan", {"output_type": "numeric"}, "invalid_result"),
        ("return 11", {"output_type": "numeric", "output_config": {"max": 10}}, "score_out_of_bounds"),
        ("return 1 / 0", {"output_config": {"allows_na": True}}, "hog_input_error"),
    ],
)
def test_an_error_is_never_a_verdict(assay, source, fields, reason):
    check = assay.hog(source, **fields)
    assay.send(generation())
    summary = assay.summary(check)
    assert (summary["skip_reasons"], summary["pass_rate"], summary["status"]) == ({reason: 1}, None, "active")
    stored = assay.sql("""
        SELECT properties.$ai_evaluation_result, properties.$ai_evaluation_numeric_result,
            properties.$ai_evaluation_applicable, properties.$ai_evaluation_skipped
        FROM events WHERE event = '$ai_evaluation'
    """)
    assert stored == [[None, None, None, True]]


def test_sampling_is_stable_and_differs_between_evaluations(assay):
    first, second = (assay.hog("return true", conditions=[{"rollout_percentage": 30}]) for _ in range(2))
    assay.send(*(generation() | {"uuid": str(uuid.UUID(int=n + 1))} for n in range(1000)))
    picked = [{each["target_id"] for each in assay.results(check, limit=1000)} for check in (first, second)]
    assert all(210 < len(ids) < 390 for ids in picked)
    assert len(picked[0] & picked[1]) < 170


def test_rates_are_weighted_where_conditions_sample_differently(assay):
    conditions = [where("kind", "error"), {"rollout_percentage": 20}]
    check = assay.hog("return properties.kind != 'error'", conditions=conditions)
    assay.send(*(generation(kind="error" if n < 100 else "fine") for n in range(2000)))
    summary = assay.summary(check)
    assert summary["weighted"]
    assert summary["counts"]["fail"] == 100
    assert 93 < summary["pass_rate"] < 97


def test_a_gate_lets_through_only_what_passed(assay):
    short = assay.hog("return length(reply_text) < 5")
    after_pass = assay.hog("return true", conditions=[gate(short)])
    after_fail = assay.hog("return true", conditions=[gate(short, "fail")])
    assay.send(generation("ok"), generation("fine"), generation("much too long"))
    assert assay.settled(after_pass)["coverage"]["scored"] == 2
    assert assay.settled(after_fail)["coverage"]["filtered_out"] == 2


def test_what_waits_for_a_queued_gate_is_queued_and_then_decided(assay):
    stuck = assay.hog("let s := reply_text while (reply_text == 'loop') { s := s || s } return true")
    assay.send(*(generation("loop") for _ in range(5)))
    gated = assay.hog("return true", conditions=[gate(stuck)])
    eventually(lambda: assay.summary(stuck)["status"] == "error")
    assay.send(generation("yes"), generation("no"))
    assert assay.summary(gated)["coverage"]["queued"] == 2

    assay.edit(stuck, evaluation_config={"source": "return reply_text == 'yes'"})
    coverage = assay.settled(gated)["coverage"]
    assert (coverage["scored"], coverage["filtered_out"], coverage["seen"]) == (1, 1, 7)


def test_gates_that_cannot_work_are_refused(assay):
    first = assay.hog("return true", name="First")
    second = assay.hog("return true", name="Second", conditions=[gate(first)])
    assert "cycle" in assay.edit(first, 400, conditions=[gate(second)])["detail"]
    assert "cycle" in assay.edit(first, 400, conditions=[gate(first)])["detail"]
    assert "does not exist" in assay.hog("return true", 400, conditions=[gate({"id": "nope"})])["detail"]
    unruled = assay.hog("return 1", output_type="numeric")
    assert "no passing rule" in assay.hog("return true", 400, conditions=[gate(unruled)])["detail"]


def test_an_endless_loop_pauses_only_its_own_evaluation_which_then_catches_up(assay):
    endless, healthy = assay.hog(ENDLESS), assay.hog("return true")
    assay.send(*(generation() for _ in range(200)))
    assert assay.summary(healthy)["counts"]["pass"] == 200

    eventually(lambda: assay.summary(endless)["status"] == "error")
    paused = assay.get(f"evaluations/{endless['id']}/")
    assert (paused["enabled"], paused["status_reason"]) == (True, "hog_error")
    assert "line 1" in paused["status_reason_detail"]

    assay.send(generation())
    assert assay.edit(endless, evaluation_config={"source": "return true"})["status"] == "active"
    coverage = assay.settled(endless)["coverage"]
    assert (coverage["scored"], coverage["skipped"]) == (196, 5)


def test_a_slow_evaluation_finishes_from_the_queue(assay):
    slow = assay.hog("let n := 0 for (let i := 0; i < 100000; i := i + 1) { n := n + i } return n > 0")
    assay.send(*(generation() for _ in range(60)))
    assert assay.settled(slow)["counts"]["pass"] == 60


def test_switching_off_calls_off_what_is_queued(assay):
    check = assay.hog("return true", target="trace", target_config={"window_seconds": 3600})
    assay.send(generation(), generation())
    assert assay.summary(check)["coverage"]["queued"] == 2
    assay.edit(check, enabled=False)
    assert assay.settled(check)["coverage"]["not_attempted"] == 2
    assert assay.results(check) == []


@pytest.mark.parametrize(
    ("change", "cause"),
    [({"enabled": False}, "switched off"), ({"deleted": True}, "deleted"), ({"target": "trace"}, "a trace")],
)
def test_a_gate_that_gives_no_outcome_holds_nothing_up_and_is_named(assay, change, cause):
    first = assay.hog("return true", name="Format")
    second = assay.hog("return true", conditions=[gate(first)])
    assert assay.summary(second)["gate_warning"] is None
    assay.edit(first, **change)
    assay.send(event := generation())

    summary = assay.settled(second)
    assert summary["coverage"]["filtered_out"] == 1
    assert cause in summary["gate_warning"]
    fate = assay.get(f"generations/{event['uuid']}/evaluations/")["evaluations"][0]
    assert "'Format'" in fate["explanation"]
