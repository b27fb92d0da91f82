"""Alerts that stay valid when looked at every hour. Standard library only.

    monitor = Monitor()            # or Monitor(bound=0.9) for "the pass rate is under 90%"
    for passed, failed in hours:   # each finished hour once, oldest first
        signal = monitor.observe(passed, failed)    # "alarm", "recovery" or None

Store `dataclasses.asdict(monitor)` as JSON between looks and resume with `Monitor(**stored)`. To start on
existing traffic, feed it the past week and ignore the signals.

It is Page's CUSUM on a quasi-binomial likelihood: the evidence is divided by the dispersion seen in normal
hours, which allows for conversations that fail together and for a rate that wobbles.
"""

from dataclasses import dataclass, field
from math import log, sqrt
from typing import Literal

Signal = Literal["alarm", "recovery"]

# Evidence in nats, set by simulation so that 720 looks in a month rarely reach it by chance.
_ALARM = 9.0
_RECOVERY = 5.0
# One sum listens for the odds of failure doubling, the other for a collapse, which it hears sooner.
_ODDS_RATIOS = (1.9, 8.0)
_MEMORY = 1 - 1 / 168
_SMOOTHING = 0.25
# Until normal hours have been seen, they are taken to be this dispersed, with the weight of this many hours.
_ASSUMED_DISPERSION, _ASSUMED_HOURS = 2.0, 4.0
_LEAST_BASELINE = 30
# A drop that has lasted this many hours with results is the new normal, so that the next one is heard.
_NEW_NORMAL = 336


@dataclass
class Monitor:
    """Watches one pass rate. It signals once when an incident starts and once when it is over."""

    bound: float | None = None
    """Alarm when the pass rate is under this fraction. Without one, alarm on a drop from the usual rate."""
    tolerance: float = 0.1
    """The rise in the odds of failure, over the usual, that is not worth an alarm."""

    alarmed: bool = False
    hours: int = 0
    """How many observed hours ago the suspected or current incident began."""
    passed: float = 0
    failed: float = 0
    """Results since then."""

    evidence: list[float] = field(default_factory=lambda: [0.0] * len(_ODDS_RATIOS))
    recovery: float = 0
    usual_passed: float = 0
    usual_failed: float = 0
    # Sums of squared residuals, of squared smoothed residuals, and of hours: in normal times and since.
    noise: list[float] = field(default_factory=lambda: [0.0] * 3)
    recent_noise: list[float] = field(default_factory=lambda: [0.0] * 3)
    smoothed: float = 0

    @property
    def usual_rate(self) -> float | None:
        """The pass rate over about a week of normal hours."""
        total = self.usual_passed + self.usual_failed
        return self.usual_passed / total if total else None

    @property
    def incident_rate(self) -> float | None:
        """The pass rate since the incident began."""
        return self.passed / (self.passed + self.failed) if self.hours else None

    def observe(self, passed: float, failed: float) -> Signal | None:
        """Take the next hour's graded results.

        Counts may be fractional. Count each conversation once, split by the share of its turns that failed,
        and no single conversation can raise an alarm.
        """
        if passed + failed <= 0:
            self.hours += bool(self.hours)
            return None
        self.hours += 1
        self.passed += passed
        self.failed += failed
        if self.alarmed:
            return self._listen_for_recovery(passed, failed)
        return self._listen_for_trouble(passed, failed)

    def _listen_for_trouble(self, passed: float, failed: float) -> Signal | None:
        if self.bound is not None or self.usual_passed + self.usual_failed >= _LEAST_BASELINE:
            limit, dispersion = self._limit(), self._dispersion()
            self.evidence = [
                max(0.0, evidence + _log_ratio(passed, failed, limit, worse) / dispersion)
                for evidence, worse in zip(self.evidence, self._alternatives(limit), strict=True)
            ]
            self._note_noise(passed, failed)
        if max(self.evidence) >= _ALARM:
            self.alarmed = True
            return "alarm"
        if not any(self.evidence):
            self._accept_as_normal()
        return None

    def _listen_for_recovery(self, passed: float, failed: float) -> Signal | None:
        limit = self._limit()
        gain = -_log_ratio(passed, failed, limit, self._alternatives(limit)[0])
        if self.bound is not None:
            gain = _log_ratio(passed, failed, limit, _scale_odds(limit, 1 / 1.3))
        # After an outage a few good results already tell, though they say little about a mild drop.
        during = self.failed / (self.passed + self.failed)
        if gain > 0 and during > limit:
            clearly_bad = max(_scale_odds(limit, 4), limit + 0.02 * (1 - limit))
            gain = max(gain, -_log_ratio(passed, failed, limit, min(during, clearly_bad)))
        self.recovery = max(0.0, self.recovery + gain / self._dispersion())
        if self.recovery >= _RECOVERY:
            self._forget_incident()
            return "recovery"
        if self.bound is None and self.hours >= _NEW_NORMAL:
            self.usual_passed, self.usual_failed = self.passed, self.failed
            self._forget_incident()
        return None

    def _limit(self) -> float:
        """The highest failure rate that is still fine."""
        if self.bound is not None:
            return min(max(1 - self.bound, 1e-6), 1 - 1e-6)
        rate, total = self._usual_failure_rate()
        # The baseline is itself an estimate, so it is taken high: by a standard error, and more while young.
        doubt = self._dispersion() / (total * rate * (1 - rate))
        return _scale_odds(rate, (1 + self.tolerance) * (1 + sqrt(doubt) + 6 * doubt))

    def _alternatives(self, limit: float) -> list[float]:
        if self.bound is not None:  # a rate just under a bound must be heard too, given time
            return [_scale_odds(limit, 1.3), _scale_odds(limit, 3)]
        return [_scale_odds(limit, ratio) for ratio in _ODDS_RATIOS]

    def _usual_failure_rate(self) -> tuple[float, float]:
        total = self.usual_passed + self.usual_failed + 1
        return (self.usual_failed + 0.5) / total, total

    def _dispersion(self) -> float:
        hourly, slow, hours = self.noise
        return max(1.0, (max(hourly, slow) + _ASSUMED_DISPERSION * _ASSUMED_HOURS) / (hours + _ASSUMED_HOURS))

    def _note_noise(self, passed: float, failed: float) -> None:
        rate, baseline = self._usual_failure_rate()
        total = passed + failed
        residual = (failed - total * rate) / sqrt(total * rate * (1 - rate) * (1 + total / baseline))
        most = 4 * sqrt(self._dispersion())
        residual = min(max(residual, -most), most)
        # The smoothed residual catches a slow swing, such as nights that are always worse than days.
        self.smoothed += _SMOOTHING * (residual - self.smoothed)
        seen = (residual**2, self.smoothed**2 * (2 - _SMOOTHING) / _SMOOTHING, 1)
        self.recent_noise = [old + new for old, new in zip(self.recent_noise, seen, strict=True)]

    def _accept_as_normal(self) -> None:
        kept = _MEMORY**self.hours
        self.usual_passed = self.usual_passed * kept + self.passed
        self.usual_failed = self.usual_failed * kept + self.failed
        self.noise = [old * kept + new for old, new in zip(self.noise, self.recent_noise, strict=True)]
        self._clear_recent()

    def _forget_incident(self) -> None:
        self.alarmed, self.recovery, self.smoothed = False, 0, 0
        self.evidence = [0.0] * len(self.evidence)
        self._clear_recent()

    def _clear_recent(self) -> None:
        self.hours, self.passed, self.failed = 0, 0, 0
        self.recent_noise = [0.0] * 3


def _scale_odds(rate: float, ratio: float) -> float:
    return rate * ratio / (1 - rate + rate * ratio)


def _log_ratio(passed: float, failed: float, null: float, alternative: float) -> float:
    return failed * log(alternative / null) + passed * log((1 - alternative) / (1 - null))
