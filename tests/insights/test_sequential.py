import json
from dataclasses import asdict

import numpy as np
import pytest

from assay.insights.statistics.sequential import Monitor


def signals(monitor, *phases, hourly=100, seed=0):
    """Each phase is (hours, failure rate). Returns (hour, signal) pairs."""
    random = np.random.default_rng(seed)
    rates = np.concatenate([np.broadcast_to(rate, hours) for hours, rate in phases])
    failures = random.binomial(hourly, rates).tolist()
    heard = [monitor.observe(hourly - failed, failed) for failed in failures]
    return [(hour, signal) for hour, signal in enumerate(heard) if signal]


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(
    ("usual", "during", "hourly", "within"),
    [(0.05, 0.1, 100, 24), (0.05, 0.9, 100, 1), (0, 1, 3, 4), (0, 0.05, 100, 3), (0.5, 0.7, 100, 8)],
)
def test_an_incident_gives_one_alarm_and_one_recovery(usual, during, hourly, within, seed):
    heard = signals(Monitor(), (168, usual), (48, during), (200, usual), hourly=hourly, seed=seed)
    assert [signal for _, signal in heard] == ["alarm", "recovery"]
    assert 168 <= heard[0][0] < 168 + within
    assert 216 <= heard[1][0] < 216 + 24


def test_an_alarm_tells_the_usual_rate_and_the_rate_since():
    monitor = Monitor()
    signals(monitor, (100, 0.05), (10, 0.4))
    assert monitor.alarmed
    assert monitor.usual_rate == pytest.approx(0.95, abs=0.01)
    assert monitor.incident_rate == pytest.approx(0.6, abs=0.1)
    assert 10 <= monitor.hours <= 14


@pytest.mark.parametrize("seed", range(3))
def test_a_trifle_an_improvement_and_a_daily_swing_raise_no_alarm(seed):
    assert not signals(Monitor(), (168, 0.05), (300, 0.053), (100, 0.01), hourly=20_000, seed=seed)
    nightly = 0.05 * (1 + 0.4 * np.sin(np.arange(720) * np.pi / 12))
    assert not signals(Monitor(), (720, nightly), seed=seed)


@pytest.mark.parametrize(("bound", "bad", "good"), [(0.9, 0.16, 0.04), (1, 0.02, 0), (0.5, 1, 0.3)])
def test_a_bound_is_heard_from_the_first_hours_and_recovers(bound, bad, good):
    heard = signals(Monitor(bound=bound), (48, bad), (100, good))
    assert [signal for _, signal in heard] == ["alarm", "recovery"]
    assert heard[0][0] < 24
    assert 48 <= heard[1][0] < 72


def test_a_rate_above_its_bound_raises_no_alarm():
    assert not signals(Monitor(bound=0.9), (2000, 0.09))


def test_a_lasting_drop_becomes_normal_so_that_the_next_is_heard():
    heard = signals(Monitor(), (100, 0.05), (400, 0.2), (20, 0.6))
    assert [signal for _, signal in heard] == ["alarm", "alarm"]


def test_the_state_survives_json():
    monitor = Monitor()
    signals(monitor, (100, 0.05))
    resumed = Monitor(**json.loads(json.dumps(asdict(monitor))))
    assert signals(resumed, (30, 0.2)) == signals(monitor, (30, 0.2)) != []
