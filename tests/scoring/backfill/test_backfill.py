from datetime import timedelta

from tests.support.client import eventually, generation

SOURCE = "return reply_text == 'good'"
SLOW = "let n := 0 for (let i := 0; i < 300000; i := i + 1) { n := n + i } return true"


def history(count, **properties):
    return [
        generation("bad" if n % 4 == 0 else "good", ago=timedelta(minutes=n + 1), **properties)
        for n in range(count)
    ]


def start(assay, check, status=201, **fields):
    return assay.post(f"evaluations/{check['id']}/backfills/", {"window_start": "-30d"} | fields, status)


def finished(assay, check, backfill):
    def ended():
        current = assay.get(f"evaluations/{check['id']}/backfills/{backfill['id']}/")
        return current["status"] != "running" and current

    return eventually(ended)


def backfill(assay, check, **fields):
    return finished(assay, check, start(assay, check, **fields))


def test_it_scores_history_on_its_own_days_and_passes_over_what_is_scored(assay):
    assay.send(*history(200))
    check = assay.hog(SOURCE)
    assay.send(generation("good"))
    estimate = assay.post(f"evaluations/{check['id']}/backfills/estimate/", {"window_start": "-1d"})
    assert (estimate["total_units"], estimate["already_evaluated_units"]) == (200, 1)
    assert (estimate["exact"], estimate["estimated_cost_usd"]) == (True, 0)

    done = backfill(assay, check)
    assert (done["status"], done["dispatched_count"], done["skipped_count"]) == ("completed", 200, 1)
    summary = assay.summary(check)
    assert (summary["counts"]["pass"], summary["counts"]["fail"], summary["backfill_offer"]) == (
        151,
        50,
        None,
    )
    assert len(assay.results(check, trigger="backfill", date_from="-1h", limit=1000)) == 59
    assert backfill(assay, check)["dispatched_count"] == 0


def test_it_selects_exactly_what_live_scoring_does(assay):
    filters = [{"key": "latency", "operator": "gt", "value": 2}]
    check = assay.hog(SOURCE, conditions=[{"rollout_percentage": 50, "properties": filters}])
    assay.send(*history(60, latency=2.5), *history(60, latency="2.5"), *history(60, latency=1), *history(9))
    live = {each["target_id"] for each in assay.results(check, limit=1000)}
    estimate = assay.post(
        f"evaluations/{check['id']}/backfills/estimate/", {"window_start": "all", "rerun_existing": True}
    )
    assert estimate["total_units"] == len(live)

    backfill(assay, check, rerun_existing=True)
    assert {each["target_id"] for each in assay.results(check, limit=1000, trigger="backfill")} == live
    assert assay.sql("SELECT count() FROM superseded_results") == [[len(live)]]


def test_scoring_the_rest_of_a_sample_ends_its_weighting(assay):
    check = assay.hog(SOURCE, conditions=[{"rollout_percentage": 20}])
    assay.send(*history(100))
    backfill(assay, check, conditions=[])
    summary = assay.summary(check)
    assert (summary["pass_rate"], summary["weighted"], summary["coverage"]["sampled_out"]) == (75, False, 0)


def test_a_hand_picked_generation_counts_once_a_backfill_selects_it(assay):
    assay.send(*(events := history(4)))
    check = assay.hog(SOURCE)
    assay.run(check, events[0])
    backfill(assay, check)
    summary = assay.summary(check)
    assert (summary["total"], summary["manual_runs"], summary["coverage"]["seen"]) == (4, 0, 4)


def test_it_can_be_cancelled_and_runs_one_at_a_time(assay):
    assay.send(*history(400))
    check = assay.hog(SLOW)
    running = start(assay, check)
    assert "still running" in start(assay, check, 400)["detail"]
    cancelled = assay.post(f"evaluations/{check['id']}/backfills/{running['id']}/cancel/")
    assert (cancelled["status"], cancelled["status_detail"]) == ("cancelled", "Cancelled by admin.")

    second = start(assay, check)
    assay.edit(check, enabled=False)
    assert finished(assay, check, second)["status"] == "cancelled"
    assert assay.summary(check)["total"] < 400


def test_a_runaway_source_fails_the_backfill(assay):
    assay.send(*history(40))
    check = assay.hog("let s := 'x' while (true) { s := s || s }")
    failed = backfill(assay, check)
    assert failed["status"] == "failed"
    assert "in a row" in failed["status_detail"]


def test_a_comparison_lists_the_verdicts_that_would_flip(assay):
    check = assay.hog(SOURCE)
    assay.send(*history(40))
    comparison = assay.post(f"evaluations/{check['id']}/compare/", {"source": "return true", "limit": 3})
    assert (comparison["compared"], comparison["flipped"], comparison["complete"]) == (40, 10, True)
    assert [(flip["saved"]["outcome"], flip["edited"]["outcome"]) for flip in comparison["flips"]] == [
        ("fail", "pass")
    ] * 3
    assert assay.summary(check)["counts"]["fail"] == 10


def test_it_sees_the_properties_in_the_order_that_live_scoring_saw(assay):
    check = assay.hog("print(jsonStringify(properties)); return true")
    assay.send(generation(plan="pro", properties={"$ai_tools": [], "$ai_output": None, "zone": "eu"}))
    [live] = assay.results(check)
    backfill(assay, check, rerun_existing=True)
    [again] = assay.results(check)
    assert (again["trigger"], again["reasoning"]) == ("backfill", live["reasoning"])
