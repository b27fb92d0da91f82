from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from assay.insights.statistics.attribution import Attribution, NoChange, explain
from assay.insights.statistics.observations import HOUR, Observations, Property
from benchmarks import statistics_traffic as stories
from benchmarks.statistics_traffic import World, traffic

BUSY = World(results=8000, daily_swing=0.7, gap=0.05)
FEW = World(results=400, days=2, cardinalities=(3, 2, 4))
STORIES = {}


def story(cause, world=BUSY, rate=0.05):
    """Registers a function that changes traffic. It may return the observations, if it must edit them too."""

    def register(tell):
        STORIES[tell.__name__] = (tell, cause, world, rate)
        return tell

    return register


def outcome(name, seed):
    tell, _, world, rate = STORIES[name]
    flow = traffic(world, seed, rate)
    told = tell(flow)
    found = explain(told if isinstance(told, Observations) else flow.observe())
    if isinstance(found, NoChange):
        return None
    if flow.truth and found.segments and found.segments[0].filters != flow.truth:
        return f"{found.cause} {found.segments[0].filters}"
    return found.cause


def between(flow, start, end):
    return (flow.times >= start * flow.times[-1]) & (flow.times < end * flow.times[-1])


@story("segment")
def one_segment_gets_worse(flow):
    stories.worse_segment(flow, 0.1, 0.3)


@story("segment")
def a_pair_gets_worse(flow):
    stories.worse_segment(flow, 0.08, 0.35, pair=True)


@story("segment")
def most_of_the_traffic_gets_worse(flow):
    stories.worse_segment(flow, 0.75, 0.2)


@story("segment", rate=0.3)
def one_segment_improves(flow):
    stories.worse_segment(flow, 0.2, 0.05)


@story("segment", FEW)
def a_segment_of_few_results_gets_worse(flow):
    stories.worse_segment(flow, 0.33, 0.6)


@story("segment", FEW, rate=0)
def a_segment_goes_from_never_to_always(flow):
    stories.worse_segment(flow, 0.25, 1)


@story("segment", replace(BUSY, turns=5, cohesion=0.8))
def a_segment_of_conversations_gets_worse(flow):
    stories.worse_segment(flow, 0.2, 0.4)


@story("segment")
def a_segment_fails_for_some_hours(flow):
    flow.chance[flow.plant(0.2) & between(flow, 0.4, 0.5)] = 0.7


@story("segment")
def a_worse_model_takes_a_small_share(flow):
    stories.new_segment(flow, 0.05, 0.25)


@story("segment", FEW)
def a_worse_prompt_replaces_the_old_one(flow):
    flow.codes["p0"][:] = 0
    stories.new_segment(flow, 1, 0.4)


@story("segment")
def a_worse_prompt_is_rolled_out_slowly(flow):
    flow.codes["p0"][:] = 0
    stories.new_segment(flow, (flow.times - flow.changed_at) / (48 * HOUR), 0.15)


@story("segment")
def properties_are_duplicated_and_correlated(flow):
    stories.worse_segment(flow, 0.1, 0.35)
    codes = flow.codes[next(iter(flow.truth))]
    flow.codes |= {
        "copy": codes,
        "provider": codes // 2,
        "alike": np.where(flow.per_conversation(0.7), codes, 1),
    }


@story("segment")
def hundreds_of_ids_are_among_the_properties(flow):
    stories.worse_segment(flow, 0.1, 0.3)
    flow.codes["customer"] = flow.random.integers(300, size=len(flow.times))


@story("segment")
def a_property_restates_the_verdict(flow):
    seen = stories.worse_segment(flow, 0.2, 0.4).observe()
    flag = Property("ok", ["true", "false"], seen.values.astype(np.intp), may_be_verdict=True)
    return replace(seen, properties=[flag, *seen.properties])


@story("segment")
def an_edit_changes_nothing_and_a_segment_does(flow):
    stories.harmless_edit(stories.worse_segment(flow, 0.2, 0.3))


@story("broad", FEW, rate=0)
def everything_goes_from_never_to_always(flow):
    stories.broad_change(flow, 1)


@story("broad", FEW)
def few_results_get_worse(flow):
    stories.broad_change(flow, 0.35)


@story("broad")
def unequal_segments_all_get_worse(flow):
    flow.chance = np.array([0.01, 0.05, 0.2])[flow.codes["p1"]] + 0.1 * flow.after


@story("broad")
def everything_drifts(flow):
    flow.chance += 0.3 * flow.times / flow.times[-1]


@story("broad")
def two_outages_pass(flow):
    flow.chance[between(flow, 0.2, 0.3) | between(flow, 0.6, 0.7)] = 0.8


@story("broad")
def the_last_results_all_fail(flow):
    flow.chance[-20:] = 1


@story("broad", replace(BUSY, cardinalities=(1,)), rate=0)
def flawless_traffic_of_one_kind_has_a_short_outage(flow):
    flow.chance[4000:4025] = 1


@story("broad")
def a_harmless_release_goes_out_every_day(flow):
    flow.changed_at = 3.5 * 24 * HOUR
    flow.codes["release"] = (flow.times // (24 * HOUR)).astype(np.intp)
    stories.broad_change(flow, 0.15)


@story("broad")
def a_harmless_model_arrives_as_everything_gets_worse(flow):
    stories.broad_change(stories.new_segment(flow, 0.3), 0.15).truth.clear()


@story("evaluator", FEW)
def an_edit_changes_few_results(flow):
    stories.edit(flow, 0.3)


@story("evaluator")
def an_edit_hits_one_segment(flow):
    stories.worse_segment(flow, 0.2, 0.3).versions[flow.after] += 1


@story("evaluator")
def an_edit_is_undone(flow):
    flow.versions += between(flow, 0.4, 2).astype(int) + between(flow, 0.6, 2)
    flow.chance[flow.versions == 2] = 0.2


@story("evaluator")
def an_edit_is_backfilled_over_part_of_the_past(flow):
    flow.versions[flow.per_conversation(0.5)] = 2
    flow.chance[flow.versions == 2] = 0.15


@story("traffic_mix")
def hard_traffic_grows(flow):
    stories.mix_shift(flow)


@story("traffic_mix")
def hard_traffic_grows_within_one_model(flow):
    served = flow.codes["p0"] == 0
    hard = served & flow.per_conversation(np.where(flow.after, 0.7, 0.1))
    flow.codes["language"], flow.chance[hard], flow.truth["language"] = hard.astype(np.intp), 0.4, "v1"


@story(None)
def segments_differ_but_stay_as_they_are(flow):
    flow.chance = np.array([0.01, 0.05, 0.4])[flow.codes["p1"]]


@story(None, replace(BUSY, results=20_000))
def nights_are_always_worse(flow):
    flow.chance *= 1 + 0.7 * np.sin(flow.times * np.pi / (12 * HOUR))


@story(None)
def one_long_conversation_goes_wrong(flow):
    flow.conversations[-80:], flow.chance[-80:] = flow.conversations[-1], 1


@story(None, replace(BUSY, turns=6, cohesion=0.9))
def conversations_fail_together_and_carry_no_id(flow):
    return replace(flow.observe(), conversations=np.arange(len(flow.times)))


@story(None)
def hard_traffic_gets_a_new_name(flow):
    hard = flow.codes["p1"] == 2
    flow.chance[hard] = 0.4
    flow.codes["p0"] = np.where(hard & flow.after, 9, flow.codes["p0"])


@story(None)
def a_burst_of_traffic_arrives(flow):
    flow.times[3000:6000] = flow.times[3000]


@story(None)
def hard_traffic_is_sampled_more_densely_from_some_day(flow):
    hard = flow.codes["p1"] == 0
    flow.chance[hard] = 0.3
    seen = flow.observe()
    chance = np.where(hard & flow.after, 1, 0.25)
    kept = flow.random.random(len(seen)) < chance
    columns = seen.times, seen.values, 1 / chance, seen.conversations, seen.versions
    properties = [replace(prop, codes=prop.codes[kept]) for prop in seen.properties]
    return Observations(*(column[kept] for column in columns), properties)


@story("segment", replace(BUSY, turns=3))
def one_segment_gets_slower(flow):
    slower = flow.plant(0.1) & flow.after
    return replace(flow.observe(), values=flow.random.lognormal(0.5 * slower, 0.8))


@story(None)
def scores_have_a_heavy_tail(flow):
    return replace(flow.observe(), values=flow.random.pareto(1.2, len(flow.times)))


@story("segment")
def every_result_has_the_same_session_id(flow):
    return replace(stories.worse_segment(flow, 0.1, 0.3).observe(), conversations=flow.versions)


@pytest.mark.parametrize("name", STORIES)
def test_the_cause_is_named_when(name):
    outcomes = [outcome(name, seed) for seed in range(5)]
    assert outcomes.count(STORIES[name][1]) >= 4, outcomes


def test_the_time_and_size_of_a_change_come_with_ranges_that_hold_the_truth():
    flow = stories.broad_change(traffic(BUSY, 1), 0.2)
    found = explain(flow.observe())
    assert found.start_range[0] <= flow.changed_at <= found.start_range[1] < flow.changed_at + 6 * HOUR
    low, high = found.overall.interval
    assert 0.12 < low < 0.15 < high < 0.18
    assert found.end is None


def test_an_incident_that_is_over_has_an_end():
    flow = traffic(World(results=5000), 2)
    flow.chance[between(flow, 0.5, 0.55)] = 0.9
    assert explain(flow.observe()).end == pytest.approx(0.55 * flow.times[-1], abs=HOUR)


@pytest.mark.parametrize("spells", [[(0.2, 0.4), (0.93, 2)], [(0.1, 0.2), (0.5, 0.6), (0.9, 2)]])
def test_incidents_do_not_pass_for_each_others_noise(spells):
    flow = traffic(World(results=4000), 2)
    for start, end in spells:
        flow.chance[between(flow, start, end)] = 0.3
    assert explain(flow.observe()).cause == "broad"


def test_two_segments_that_changed_are_both_listed():
    flow = traffic(BUSY, 3)
    flow.chance[np.isin(flow.codes["p3"], (1, 2)) & flow.after] = 0.4
    assert {segment.filters["p3"] for segment in explain(flow.observe()).segments} == {"v1", "v2"}


def test_a_duplicate_property_is_named_as_an_alias():
    flow = stories.worse_segment(traffic(BUSY, 4), 0.2, 0.5)
    flow.codes["copy"] = flow.codes[next(iter(flow.truth))]
    assert explain(flow.observe()).segments[0].aliases == {"copy": "v0"}


@settings(derandomize=True, max_examples=150, deadline=None)
@given(
    st.lists(
        st.tuples(
            st.sampled_from([0, 0, 1, 5000]),
            st.sampled_from([0, 1, 1, -2.5]),
            st.sampled_from([1, 100]),
            st.integers(0, 3),
            st.integers(0, 2),
            st.integers(1, 40),
        ),
        max_size=8,
    )
)
@pytest.mark.filterwarnings("error")
def test_any_results_give_an_answer_of_finite_numbers(runs):
    table = np.array(runs, dtype=float).reshape(-1, 6)
    gaps, values, weights, code, version, _ = np.repeat(table, table[:, 5].astype(int), axis=0).T
    codes, versions = code.astype(np.intp), version.astype(np.intp)
    properties = [Property("a", ["x", None, "z"], codes), Property("b", ["0", "1", "2"], versions)]
    conversations = np.arange(len(codes)) * (codes > 0)
    found = explain(Observations(np.cumsum(gaps), values, weights, conversations, versions, properties))
    assert "nan" not in repr(found)
    assert "inf" not in repr(found)
    assert not isinstance(
        found, Attribution
    ) or found.overall.before_count + found.overall.after_count == len(codes)
