import time
from datetime import timedelta

from assay.scoring import stored_targets as targets
from assay.scoring.history import Cursor
from assay.times import now_micros
from tests.scoring.backfill.test_backfill import backfill
from tests.support.client import eventually, generation

COUNTS_EVENTS = {"source": "return length(evaluation_events)", "output_type": "numeric"}


def step(trace, ago=None, **properties):
    return generation(
        ago=ago, properties={"$ai_trace_id": trace} | {f"$ai_{k}": v for k, v in properties.items()}
    )


def span(trace, id):
    return {"event": "$ai_span", "distinct_id": "u", "properties": {"$ai_trace_id": trace, "$ai_span_id": id}}


def test_a_trace_is_graded_once_with_parents_that_came_after_their_children(assay):
    check = assay.hog(**COUNTS_EVENTS, target="trace", target_config={"window_seconds": 3})
    assay.send(step("whole", parent_id="plan"), step("orphan", parent_id="never sent"), step(None))
    assay.send(span("whole", "plan"), step("whole", parent_id="whole"))
    assert assay.settled(check)["coverage"]["seen"] == 2
    graded = {each["target_id"]: (each["score"], each["partial"]) for each in assay.results(check)}
    assert graded == {"whole": (3, False), "orphan": (1, True)}


def test_a_generation_that_comes_after_grading_marks_the_result_partial(assay):
    check = assay.hog(**COUNTS_EVENTS, target="trace", target_config={"window_seconds": 1})
    assay.send(step("t"))
    assay.settled(check)
    assay.send(step("t"))
    eventually(lambda: assay.results(check)[0]["partial"])
    assert [each["score"] for each in assay.results(check)] == [1]


def test_a_session_that_never_goes_quiet_is_graded_at_its_maximum_age(assay):
    settling = {"quiet_period_seconds": 3, "max_age_seconds": 4}
    check = assay.hog(**COUNTS_EVENTS, target="session", target_config=settling)
    assay.send(step("a", session_id="quiet"), step("b", session_id="busy"))
    while len(assay.results(check)) < 2:
        assay.send(step("b", session_id="busy"))
        time.sleep(0.3)
    graded = {each["target_id"]: each for each in assay.results(check)}
    assert (graded["quiet"]["score"], graded["quiet"]["partial"]) == (1, False)
    assert graded["busy"]["score"] > 1
    assert graded["busy"]["partial"]


def test_a_backfill_grades_each_session_once_across_pages(assay):
    assay.send(*(step(f"t{n}", timedelta(hours=2, seconds=n), session_id=f"s{n % 7}") for n in range(140)))
    check = assay.hog(**COUNTS_EVENTS, target="session")
    assert backfill(assay, check)["dispatched_count"] == 7
    assert [each["score"] for each in assay.results(check)] == [20] * 7
    assert assay.summary(check)["coverage"]["seen"] == 7
    assert assay.sql("SELECT count() FROM superseded_results") == [[0]]
    assert backfill(assay, check)["skipped_count"] == 7


def test_a_page_ends_where_its_sessions_fill_it_and_the_next_has_the_rest(assay, server):
    old_turns = [step("t", timedelta(hours=2), session_id=f"s{n}", input="x" * 30_000) for n in range(6)]
    assay.send(*old_turns, *(step("t", timedelta(minutes=n), session_id=f"s{n}") for n in range(6)))
    project = server.services.store.accounts.project(assay.project_id)
    cursor, pages = Cursor(now_micros()), []
    with server.services.scoring.history(project, "session", []) as walk:
        while page := walk.page(0, cursor, largest=70_000):
            cursor = page.end
            pages.append([target.id for target in page.targets])
    assert list(filter(None, pages)) == [["s0", "s1"], ["s2", "s3"], ["s4", "s5"]]


def test_ids_too_long_for_a_query_are_shortened_and_stay_apart(assay):
    check = assay.hog(**COUNTS_EVENTS, target="trace", target_config={"window_seconds": 1})
    assay.send(step("x" * 6_000_000 + "a"), step("x" * 6_000_000 + "b"), step("x" * 6_000_000 + "c"))
    assert assay.settled(check)["coverage"]["scored"] == 3
    assert {len(each["target_id"]) for each in assay.results(check)} == {167}


def test_a_manual_run_grades_the_trace_that_the_generation_is_in(assay, monkeypatch):
    monkeypatch.setattr(targets, "MAX_EVENTS", 2)
    check = assay.hog("return trace.event_count == 2", target="trace", enabled=False)
    assay.send(small := step("small"), step("small"), large := step("large"), step("large"), step("large"))
    assert assay.run(check, small)["result"]["outcome"] == "pass"
    assert assay.run(check, large)["result"]["skip_reason"] == "trace_too_large"


def test_a_backfilled_trace_that_goes_on_is_counted_once(assay):
    assay.send(step("resumed", timedelta(hours=1)), step("other model", timedelta(hours=1)))
    usual_model = [{"properties": [{"key": "$ai_model", "value": "gpt-4o-mini"}]}]
    check = assay.hog(
        **COUNTS_EVENTS, target="trace", target_config={"window_seconds": 1}, conditions=usual_model
    )
    backfill(assay, check)
    assay.send(step("resumed"), step("other model", model="o3"))
    coverage = assay.summary(check)["coverage"]
    assert {name: count for name, count in coverage.items() if count} == {"seen": 2, "scored": 2}


def test_a_trace_that_resumes_days_after_grading_does_not_look_queued(assay):
    check = assay.hog(**COUNTS_EVENTS, target="trace", target_config={"window_seconds": 1})
    assay.send(step("long", timedelta(days=5)))
    assay.settled(check)
    assay.send(step("long"))
    assert assay.summary(check, date_from="-1d")["coverage"]["seen"] == 0
    assert assay.summary(check)["coverage"]["seen"] == 1
