"""An evaluation's results as arrays, and how much each of them counts as evidence."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.intp]
Mask = NDArray[np.bool_]

HOUR = 3600.0
_LONGEST_PAUSE, _LONGEST_BURST = HOUR / 12, HOUR / 2


@dataclass(frozen=True, eq=False)
class Property:
    name: str
    values: list[str | None]
    """None stands for a missing property."""
    codes: Ints
    """For each result a position in `values`, or `len(values)` for a value too rare to be listed."""
    may_be_verdict: bool = False
    """It is ignored if it turns out to restate the result, as a flag that the evaluator reads does."""

    @property
    def size(self) -> int:
        return len(self.values) + 1


@dataclass(frozen=True, eq=False)
class Observations:
    """One entry for each graded result, oldest first."""

    times: Floats
    """Seconds."""
    values: Floats
    """1 for a failure and 0 for a pass, or a score."""
    weights: Floats
    """How many targets the result stands for: one over its sampling rate."""
    conversations: Ints
    """Equal for results that may fail together."""
    versions: Ints
    properties: list[Property] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.times)


@dataclass(frozen=True, eq=False)
class Subset:
    """Some of the observations, ready to be tested."""

    rows: Ints
    times: Floats
    values: Floats
    """Between 0 and 1."""
    sampling: Floats
    units: Ints
    """Conversations, numbered from 0."""
    correlation: float
    """Between two results of one conversation."""

    def __len__(self) -> int:
        return len(self.rows)

    def where(self, keep: Mask) -> "Subset":
        at = np.flatnonzero(keep)
        return Subset(
            self.rows[at],
            self.times[at],
            self.values[at],
            self.sampling[at],
            self.units[at],
            self.correlation,
        )

    @cached_property
    def independence(self) -> Floats:
        """The share of an independent result that each is worth: m turns count as m / (1 + (m - 1) rho)."""
        if not self.correlation:
            return np.ones(len(self))
        return 1 / (1 + self.correlation * (np.bincount(self.units)[self.units] - 1))

    @cached_property
    def terms(self) -> Floats:
        """Three rows, whose sums over any results give `rate_and_count`."""
        weights = self.sampling * self.independence
        return np.stack([weights, weights * self.values, weights * self.sampling])

    @cached_property
    def spread(self) -> float:
        """The variance of the values over that of a coin with the same mean: 1 for a plain failure rate."""
        weights, weighted, squares = self.terms
        mean = weighted.sum() / weights.sum()
        if not 0 < mean < 1:
            return 1.0
        deviations = (self.values - mean) ** 2
        # The second is the larger where results that stand for many others vary the most.
        variance = max(np.average(deviations, weights=weights), np.average(deviations, weights=squares))
        return max(float(variance / (mean * (1 - mean))), 1e-12)

    def sums_by(self, codes: Ints, size: int) -> Floats:
        return np.stack([np.bincount(codes, term, size) for term in self.terms])


def rate_and_count(sums: Floats) -> tuple[Floats, Floats]:
    """The weighted mean, and Kish's effective number of results. Both are 0 where there are none."""
    weights, weighted, squares = sums
    return np.clip(weighted / np.maximum(weights, 1e-9), 0, 1), weights**2 / np.maximum(squares, 1e-9)


def two_sample_gain(first: tuple[Floats, Floats], second: tuple[Floats, Floats]) -> Floats:
    """Twice the log likelihood ratio of two rates against one, from (rate, count) pairs."""
    (rate, count), (other_rate, other_count) = first, second
    total = count + other_count
    pooled = (rate * count + other_rate * other_count) / np.maximum(total, 1e-9)
    gain = total * _entropy(pooled) - count * _entropy(rate) - other_count * _entropy(other_rate)
    return np.maximum(2 * gain, 0)


def _entropy(rate: Floats) -> Floats:
    rate = np.clip(rate, 1e-12, 1 - 1e-12)
    return -rate * np.log(rate) - (1 - rate) * np.log1p(-rate)


def prepare(observations: Observations) -> Subset:
    values, units = _scaled(observations.values), _units(observations)
    centred = values
    alone = np.bincount(units)[units] == 1
    if alone.mean() > 0.5 and (found := _bursts(observations, values)):
        bursts, centred = found
        units = np.where(alone, units.max() + 1 + bursts, units)
    sampling = observations.weights / observations.weights.min()
    correlation = _correlation(centred, units)
    return Subset(np.arange(len(values)), observations.times, values, sampling, units, correlation)


def _scaled(values: Floats) -> Floats:
    """Scores are put between 0 and 1 and then tested as rates are. Passes and failures stay as they are.

    Half is the score with its outliers pulled in and half is its rank, so a long tail counts but cannot rule.
    """
    _, position, counts = np.unique(values, return_inverse=True, return_counts=True)
    ranks = _stretched(np.cumsum(counts) - counts / 2)[position]
    low, high = np.quantile(values, [0.005, 0.995], method="nearest")
    return ranks if low == high else (ranks + _stretched(np.clip(values, low, high))) / 2


def _stretched(values: Floats) -> Floats:
    stretched: Floats = (values - values.min()) / (np.ptp(values) or 1)
    return stretched


def _units(observations: Observations) -> Ints:
    """An id that lives through much of the period is a user or a constant, so it is cut into hours."""
    times = observations.times - observations.times[0]
    _, first, units = np.unique(observations.conversations, return_index=True, return_inverse=True)
    last = np.zeros(len(first))
    np.maximum.at(last, units, times)
    long_lived = (last - times[first] > times[-1] / 4)[units]
    if not long_lived.any():
        return units
    hours = (times // HOUR).astype(np.intp) * long_lived
    return np.unique(hours * len(first) + units, return_inverse=True)[1]


def _bursts(observations: Observations, values: Floats) -> tuple[Ints, Floats] | None:
    """Where no id marks conversations, results alike in every property and close in time may be one.

    Returns them, and the values less the level of their kind, since kinds that differ are no correlation.
    """
    kinds = np.zeros(len(values), dtype=np.intp)
    for prop in observations.properties:
        kinds = kinds * 1_000_003 + prop.codes  # may wrap around, as a hash does
    kinds = np.unique(kinds, return_inverse=True)[1]
    order = np.argsort(kinds, kind="stable")
    times = observations.times[order]
    opens = (np.diff(kinds[order], prepend=-1) > 0) | (np.diff(times, prepend=0) > _LONGEST_PAUSE)
    chains = np.cumsum(opens) - 1
    # A busy kind never pauses, so it is also cut at a fixed length.
    opens |= np.diff((times - times[opens][chains]) // _LONGEST_BURST, prepend=0) > 0
    first, bursts = order[opens], np.empty_like(order)
    bursts[order] = np.cumsum(opens) - 1
    if len(first) < 100:
        return None
    # One short outage is a few bursts too. Only a habit of them shows conversations.
    oddest = np.argsort(-np.abs(np.bincount(bursts, values - values.mean())))[:8]
    starts = observations.times[first[oddest]]
    values = np.where(
        np.isin(bursts, oddest[np.abs(starts - starts[0]) < 2 * HOUR]), np.median(values), values
    )
    is_common = np.bincount(kinds[first]) >= 10
    levels = np.where(is_common, np.bincount(kinds, values) / np.bincount(kinds), values.mean())
    return bursts, values - levels[kinds]


def _correlation(values: Floats, units: Ints) -> float:
    turns = np.bincount(units)[units]
    if turns.max() == 1:
        return 0.0
    # Residuals are taken from a local level, or a real change would pass for correlation.
    # Each conversation has one vote in that level, so a very long one cannot set it.
    votes = np.cumsum(1 / turns)
    stretches = int(np.clip(votes[-1] // 20, 1, 16))
    stretch = (votes * (stretches / votes[-1] * (1 - 1e-9))).astype(np.intp)
    residuals = values - (np.bincount(stretch, values / turns) / np.bincount(stretch, 1 / turns))[stretch]
    squares = residuals**2
    possible = ((turns - 1) * squares).sum()
    together = (np.bincount(units, residuals) ** 2).sum() - squares.sum()
    return float(np.clip(together / possible, 0, 1)) if possible > 1e-12 else 0.0
