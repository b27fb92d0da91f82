import uuid

from tests.ingest.test_live import gate
from tests.support.client import eventually, generation
from tests.support.providers import HANG, Provider, add_key, approved, create_judge


def try_hog(assay, source, status=200, **fields):
    return assay.post("evaluations/test_hog/", {"source": source} | fields, status)


def test_only_an_evaluator_without_a_model_is_tried_by_its_type(assay):
    assay.send(generation())
    hog = {"evaluation_type": "hog", "evaluation_config": {"source": "return true"}}
    assert [row["outcome"] for row in assay.post("evaluations/test_evaluator/", hog)["results"]] == ["pass"]
    judge = {"evaluation_type": "llm_judge", "evaluation_config": {"prompt": "Polite?"}}
    for body in (judge, {"evaluation_type": "sentiment", "evaluation_config": {}}):
        assert assay.post("evaluations/test_evaluator/", body, 400)["attr"] == "evaluation_type"


def test_a_manual_run_answers_with_the_verdict_and_moves_no_rate(assay):
    check = assay.hog("print('saw', reply_text) return reply_text == 'good'", enabled=False)
    assay.send(event := generation("bad"))
    for _ in range(3):
        run = assay.run(check, event)
    assert (run["result"]["outcome"], run["result"]["reasoning"], run["counted"]) == (
        "fail",
        "saw bad",
        False,
    )

    summary = assay.summary(check)
    assert (summary["pass_rate"], summary["total"], summary["manual_runs"]) == (None, 0, 1)
    assert (summary["coverage"]["seen"], summary["coverage"]["scored"]) == (1, 1)
    assert [(each["trigger"], each["outcome"]) for each in assay.results(check)] == [("manual", "fail")]


def test_scoring_again_supersedes_and_keeps_the_history(assay):
    check = assay.hog("return false")
    assay.send(event := generation())
    assay.edit(check, evaluation_config={"source": "return true"})
    assert assay.run(check, event)["counted"] is True

    assert assay.summary(check)["counts"] == {"pass": 1, "fail": 0, "na": 0, "skipped": 0}
    versions = "SELECT properties.$ai_evaluation_version FROM {} WHERE event = '$ai_evaluation'"
    assert assay.sql(versions.format("events")) == [[2]]
    assert assay.sql(versions.format("superseded_results")) == [[1]]


def test_a_skip_never_replaces_a_verdict(assay):
    check = assay.hog("return true")
    assay.send(event := generation())
    assay.edit(check, evaluation_config={"source": "return 1 / 0"})
    assert assay.run(check, event)["result"]["outcome"] == "skipped"
    assert [each["outcome"] for each in assay.results(check)] == ["pass"]


def test_an_unknown_generation_is_not_found(assay):
    check = assay.hog("return true")
    for id in (str(uuid.uuid4()), "it's no uuid"):
        error = assay.post("evaluation_runs/", {"evaluationId": check["id"], "target_event_id": id}, 404)
        assert error["attr"] == "target_event_id"


def test_a_dry_run_takes_the_newest_generations_and_stores_nothing(assay):
    assay.send(*(generation(f"reply {n}") for n in range(8)))
    rows = try_hog(assay, "return reply_text != 'reply 6'", sample_count=3)["results"]
    assert [(row["output_preview"], row["result"]) for row in rows] == [
        ("reply 7", True),
        ("reply 6", False),
        ("reply 5", True),
    ]
    assert assay.sql("SELECT count() FROM events WHERE event = '$ai_evaluation'") == [[0]]


def test_a_dry_run_finds_a_rare_match_behind_many_others(assay):
    assay.send(rare := generation(team="billing"), *(generation() for _ in range(300)))
    conditions = [{"properties": [{"key": "team", "value": "billing"}]}]
    rows = try_hog(assay, "return true", conditions=conditions)["results"]
    assert [row["event_uuid"] for row in rows] == [rare["uuid"]]


def test_a_dry_run_takes_named_and_given_events(assay):
    assay.send(first := generation("one"), generation("two"))
    named = try_hog(assay, "return true", sample_ids=[first["uuid"].upper(), "gone"])
    assert [row["output_preview"] for row in named["results"]] == ["one"]
    assert "gone" in named["message"]

    given = [{"properties": {"$ai_output_choices": "four"}}]
    [row] = try_hog(assay, "return length(reply_text)", events=given, output_type="numeric")["results"]
    assert (row["score"], row["outcome"]) == (4, None)


def test_a_dry_run_shows_errors_per_row_and_refuses_bad_syntax(assay):
    assay.send(generation())
    [row] = try_hog(assay, "\nreturn jsonParse(reply_text)")["results"]
    assert (row["outcome"], row["result"]) == ("skipped", None)
    assert "line 2" in row["error"]
    assert try_hog(assay, "return (", 400)["code"] == "hog_compile_error"


def test_a_dry_run_without_traffic_says_so(assay):
    assert "no generations" in try_hog(assay, "return true")["message"]


def test_a_manual_run_does_not_stand_in_for_a_trace_that_is_still_growing(assay):
    check = assay.hog(
        "return length(evaluation_events) > 1", target="trace", target_config={"window_seconds": 3600}
    )
    assay.send(first := generation())
    assert assay.run(check, first)["counted"] is False
    assert assay.summary(check)["pass_rate"] is None


def test_a_manual_run_of_a_queued_generation_keeps_to_its_gate_and_sampling_rate(assay):
    with Provider(lambda call: HANG if "slow" in call.user else None) as provider, approved(assay):
        key = add_key(assay, provider)
        judge = create_judge(assay, key, conditions=[{"rollout_percentage": 99.9999}])
        gated = assay.hog("return true", conditions=[gate(judge)])
        assay.send(event := generation("slow"))
        assert assay.run(gated, event)["counted"] is False
        eventually(lambda: provider.running)

        provider.answer = None
        assert assay.run(judge, event)["counted"] is True
        rate = "SELECT properties.$ai_evaluation_sampling_rate FROM events WHERE properties.$ai_evaluation_id"
        assert assay.sql(f"{rate} = {{id}}", id=judge["id"]) == [[99.9999]]
        eventually(lambda: assay.summary(gated)["pass_rate"] == 100)
        assay.edit(judge, enabled=False)
