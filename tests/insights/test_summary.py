import json
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from scipy.stats import binomtest

from assay.results.period import Period
from tests.support.client import generation
from tests.support.servers import new_project


def test_changing_the_rule_regrades_history(assay):
    rule = {"operator": "gte", "threshold": 3}
    check = assay.hog("return properties.n", output_type="numeric", output_config={"passing_rule": rule})
    assay.send(*(generation(n=n) for n in (1, 2, 3, 3, 5)))
    assert assay.summary(check)["pass_rate"] == 60
    assay.edit(check, output_config={"passing_rule": {"operator": "lte", "threshold": 1}})
    assert assay.summary(check)["pass_rate"] == 20
    assert [each["score"] for each in assay.results(check, outcome="pass")] == [1]

    assay.edit(check, output_config={"passing_rule": None})
    summary = assay.summary(check)
    assert (summary["pass_rate"], summary["interval"], summary["total"]) == (None, None, 5)
    assert summary["mean_score"] == summary["scores"]["mean"] == 2.8
    assert [each["count"] for each in summary["scores"]["histogram"]] == [1, 1, 2, 0, 1]


def test_the_rate_is_over_all_rows_with_an_interval_and_the_period_before(assay):
    check = assay.hog("return properties.ok", output_config={"allows_na": True})
    days = [
        generation(ok=True, ago=timedelta(days=2)),
        generation(ok=True, ago=timedelta(days=8)),
        generation(),
    ]
    assay.send(*days, *(generation(ok=n < 50) for n in range(100)))
    summary = assay.summary(check)
    assert summary["counts"] == {"pass": 51, "fail": 50, "na": 1, "skipped": 0}
    assert summary["pass_rate"] == 50.5
    wilson = binomtest(51, 101).proportion_ci(method="wilson")
    assert summary["interval"] == [round(100 * end, 2) for end in wilson]
    assert (summary["previous"]["pass_rate"], summary["change"]) == (100, -49.5)
    assert [point["pass_rate"] for point in summary["series"] if point["total"]] == [100, 50]
    assert assay.get("evaluations/overview/")["results"][0]["series"] == summary["series"]


def test_category_frequencies_include_the_unused_options(assay):
    options = [{"key": key, "label": key} for key in "abc"]
    config = {"options": options, "selection_mode": "multiple"}
    check = assay.hog("return properties.keys", output_type="categorical", output_config=config)
    assay.send(generation(keys=["a", "b"]), generation(keys=["a"]), generation(keys=[]))
    assert assay.summary(check)["categories"] == {"a": 2, "b": 1, "c": 0}
    assert [each["categories"] for each in assay.results(check, category="b")] == [["a", "b"]]


def test_days_are_the_projects_own(server):
    assay = new_project(server.settings.url, timezone="Asia/Seoul")
    check = assay.hog("return true")
    assay.send(generation(at=datetime(2026, 3, 10, 16, tzinfo=UTC)))
    series = assay.summary(check, date_from="2026-03-01", date_to="2026-03-11")["series"]
    assert [point["start"] for point in series if point["total"]] == ["2026-03-11T00:00:00+09:00"]
    assert len(series) == 11
    assert assay.summary(check, date_from="2026-03-01", date_to="2026-03-10")["total"] == 0
    assert assay.summary(check, date_from="all", date_to="9999-12-31")["total"] == 1


def test_hours_are_neither_lost_nor_doubled_when_the_clocks_change():
    points = Period.parse("2026-10-25", "2026-10-25", ZoneInfo("Europe/Berlin")).points()
    assert len({point.timestamp() for point in points}) == 25


@pytest.mark.parametrize("dates", [{"date_from": "last week"}, {"date_from": "-1d", "date_to": "-2d"}])
def test_a_bad_period_is_refused_by_name(assay, dates):
    check = assay.hog("return true")
    assert assay.get(f"evaluations/{check['id']}/summary/", 400, **dates)["attr"] == "date_from"


def test_results_are_found_by_outcome_reasoning_and_the_generations_properties(assay):
    check = assay.hog("print(f'Team {properties.team}') return properties.n % 2 == 0")
    assay.send(*(generation(n=n, team="ab"[n < 4], ago=timedelta(minutes=n)) for n in range(10)))
    team_b = '[{"key": "team", "value": "b"}]'

    def found(**search):
        page = assay.get(f"evaluations/{check['id']}/results/", **search)
        return page["count"], [each["outcome"] for each in page["results"]]

    assert found(outcome="failed", properties=team_b) == (2, ["fail", "fail"])
    assert found(search="TEAM A", limit=3) == (6, ["pass", "fail", "pass"])
    assert found(search="TEAM A", offset=5) == (6, ["fail"])
    assert found(search="it's", by="created_at", properties=team_b) == (0, [])


@pytest.mark.parametrize(
    ("wanted", "count"),
    [("pro", 1), (["pro", 'é "x"/\n'], 2), ("5", 2), ("true", 2), ('["pro"]', 1), (["pro", 5], 3), ("", 1)],
)
def test_an_own_property_is_matched_however_its_json_is_spelt(assay, wanted, count):
    check = assay.hog("return true")
    plans = ["pro", 'é "x"/\n', 5.0, "5", True, "true", ["pro"], {"plan": "pro"}, "", None]
    assay.send(*(generation(plan=plan) for plan in plans))
    assert len(assay.results(check, properties=json.dumps([{"key": "plan", "value": wanted}]))) == count


@pytest.mark.parametrize("scores", [[0.5], [-1e300, 1e300], [0, 5e-324], [0, 0.31, 0.35, 1], [3, 40]])
def test_the_histogram_holds_every_score_in_its_bin(assay, scores):
    check = assay.hog("return properties.n", output_type="numeric")
    assay.send(*(generation(n=n) for n in scores))
    bins = [each for each in assay.summary(check)["scores"]["histogram"] for _ in range(each["count"])]
    assert all(each["low"] <= n <= each["high"] for n, each in zip(scores, bins, strict=True))


def test_all_time_begins_in_the_first_second_of_1970(assay):
    check = assay.hog("return true")
    assay.send(generation(at=datetime(1970, 1, 1, 0, 0, 1, tzinfo=UTC)))
    assert assay.summary(check, date_from="all")["total"] == len(assay.get("dump/events/")["results"]) == 1


@pytest.mark.parametrize("filters", ["[", "[" * 5000, '{"key": "plan"}'], ids=["cut", "deep", "object"])
def test_filters_that_are_no_json_list_are_refused(assay, filters):
    path = f"evaluations/{assay.hog('return true')['id']}/results/"
    assert assay.get(path, 400, properties=filters)["attr"] == "properties"


def test_each_outcome_lists_the_results_that_the_summary_counts(assay):
    options = [{"key": key, "label": key} for key in "ab"]
    config = {"options": options, "allows_na": True, "passing_rule": {"categories": ["a"]}}
    check = assay.hog("return properties.key", output_type="categorical", output_config=config)
    assay.send(*(generation(key=key) for key in ["a", *"bb", *[None] * 3, *["unknown"] * 4]))
    counts = assay.summary(check)["counts"]
    assert counts == {"pass": 1, "fail": 2, "na": 3, "skipped": 4}
    for outcome, count in counts.items():
        assert [each["outcome"] for each in assay.results(check, outcome=outcome)] == [outcome] * count


@pytest.mark.parametrize(("count_up_to", "count"), [(1, 3), (4, 4), (9, 5)])
def test_a_count_that_stops_early_lists_the_same_results(assay, count_up_to, count):
    check = assay.hog("return true")
    assay.send(*(events := [generation(ago=timedelta(minutes=n)) for n in (1, 60, 61, 3000, 6000)]))
    page = assay.get(f"evaluations/{check['id']}/results/", limit=1, offset=1, count_up_to=count_up_to)
    assert (page["count"], [each["target_id"] for each in page["results"]]) == (count, [events[1]["uuid"]])


def test_the_median_of_an_even_number_of_scores_lies_between_the_middle_two(assay):
    check = assay.hog("return length(reply_text)", output_type="numeric")
    assay.send(generation("ab"), generation("abcdefg"))
    assert assay.summary(check)["scores"]["median"] == 4.5


def test_yesterday_runs_from_its_start_to_its_end():
    zone = ZoneInfo("Asia/Tokyo")
    yesterday = Period.parse("-1dStart", "-1dEnd", zone)
    assert (yesterday.start.hour, yesterday.end - yesterday.start) == (0, timedelta(days=1))
    assert yesterday.end == Period.parse("dStart", None, zone).start
