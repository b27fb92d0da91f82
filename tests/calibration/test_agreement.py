import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import binomtest

from assay.calibration.agreement import Confusion, carried_rate, corrected_rate
from assay.results.intervals import rate_difference, wilson
from benchmarks.statistics import calibration


@pytest.mark.parametrize(("successes", "total"), [(0, 10), (10, 10), (1, 1), (81, 263)])
def test_wilson_agrees_with_scipy(successes, total):
    assert wilson(successes, total) == pytest.approx(
        binomtest(successes, total).proportion_ci(method="wilson")
    )


def test_the_difference_of_rates_matches_newcombes_example():
    assert rate_difference(48 / 80, 80, 56 / 70, 70) == pytest.approx((0.0524, 0.3339), abs=1e-4)


def test_kappa_discounts_agreement_by_chance():
    assert Confusion(true_pass=20, false_pass=5, false_fail=10, true_fail=15).kappa == pytest.approx(0.4)
    assert Confusion(true_pass=90, false_pass=10).kappa == 0
    assert Confusion(true_pass=90).kappa is None


def test_a_lenient_judges_rate_is_corrected():
    labels = Confusion(true_pass=152, false_pass=16, true_fail=24, false_fail=8)
    assert corrected_rate(labels, 0.84, 10_000).rate == pytest.approx(0.8)
    assert corrected_rate(Confusion(), 0.84, 10_000) is None


def test_the_interval_holds_with_few_labels_and_beats_labels_alone():
    few, many, narrower = (float(measured.split("%")[0]) for _, measured, _ in calibration(500, tuning=True))
    assert min(few, many) >= 93
    assert narrower >= 15


@pytest.mark.parametrize("count", [50, 200])
def test_old_labels_still_correct_the_rate_after_it_has_fallen(count):
    random = np.random.default_rng(count)
    cells = random.multinomial(count, [0.8 * 0.95, 0.2 * 0.4, 0.2 * 0.6, 0.8 * 0.05], 1000).tolist()
    judged = random.binomial(5000, 0.6 * 0.95 + 0.4 * 0.4, 1000) / 5000
    estimates = [carried_rate(Confusion(*each), rate, 5000) for each, rate in zip(cells, judged, strict=True)]
    assert np.mean([bool(each) and each.low <= 0.6 <= each.high for each in estimates]) >= 0.93
    assert np.median([each.rate for each in estimates if each]) == pytest.approx(0.6, abs=0.02)


def test_a_judge_no_better_than_chance_is_not_carried_forward():
    assert carried_rate(Confusion(true_pass=40, false_pass=10), 0.9, 1000) is None


@settings(derandomize=True)
@given(st.tuples(*[st.integers(0, 30)] * 4).filter(any), st.floats(0, 1), st.integers(1, 10**6))
def test_the_interval_holds_its_estimate(cells, judged_rate, judged_count):
    estimate = corrected_rate(Confusion(*cells), judged_rate, judged_count)
    assert 0 <= estimate.low <= estimate.rate + 1e-12
    assert estimate.rate - 1e-12 <= estimate.high <= 1
    assert estimate.low < estimate.high
