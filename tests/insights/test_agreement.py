import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import binomtest

from assay.insights.statistics.agreement import Confusion, corrected_rate
from assay.insights.statistics.intervals import rate_difference, wilson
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


@settings(derandomize=True)
@given(st.tuples(*[st.integers(0, 30)] * 4).filter(any), st.floats(0, 1), st.integers(1, 10**6))
def test_the_interval_holds_its_estimate(cells, judged_rate, judged_count):
    estimate = corrected_rate(Confusion(*cells), judged_rate, judged_count)
    assert 0 <= estimate.low <= estimate.rate + 1e-12
    assert estimate.rate - 1e-12 <= estimate.high <= 1
    assert estimate.low < estimate.high
