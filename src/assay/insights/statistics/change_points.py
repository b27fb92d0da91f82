"""Whether and when one series changed: for good (a step), or for a while (an episode)."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import chdtrc, fdtrc

from assay.insights.statistics.observations import (
    HOUR,
    Floats,
    Ints,
    Mask,
    Subset,
    rate_and_count,
    two_sample_gain,
)

PLAUSIBLE = 10.0
"""An account whose gain is within this of the best fits too: about 99% for a change point."""
EPISODE_PRICE = 14.0
"""The gain that an episode must add to a step, for it is free to choose its end as well."""

_BINS = 96
_LEAST_SIDE = 5
# How many independent tests a span of bins is worth once its ends are refined, by simulation.
_STEP_LOOK, _EPISODE_LOOK = 0.7, 3.0
_EPISODE_SHARE = 0.2
_TOO_FEW_TO_WOBBLE = 2000
_MOST_LEVELS = 4
_ANOTHER_INCIDENT = 25.0  # a gain that wobble alone seldom gives
_DAY = 24 * HOUR


@dataclass(frozen=True, eq=False)
class ChangePoint:
    """A split of a sample into usual results and changed ones."""

    sample: Subset
    changed: Mask
    start: float
    end: float | None = None
    """When things went back to usual."""
    looks: float = 1
    """How many independent splits were tried to find this one."""
    expected_dispersion: float | None = None

    @cached_property
    def sides(self) -> tuple[Floats, Floats]:
        """The rates and the effective counts, usual first."""
        return rate_and_count(self.sample.sums_by(self.changed.astype(np.intp), 2))

    @property
    def difference(self) -> float:
        return float(self.sides[0][1] - self.sides[0][0])

    @property
    def variance(self) -> float:
        """Of the difference, were the results no noisier than coin tosses."""
        rates, counts = self.sides
        pooled = (rates * counts).sum() / counts.sum()
        return float(self.sample.spread * pooled * (1 - pooled) * (1 / np.maximum(counts, 1e-9)).sum())

    @cached_property
    def gain(self) -> float:
        """Twice the log likelihood ratio against no change."""
        rates, counts = self.sides
        return float(two_sample_gain((rates[0], counts[0]), (rates[1], counts[1]))) / self.sample.spread

    @property
    def dispersion(self) -> float:
        """How many times noisier than coin tosses the series is, apart from this change."""
        return max(1.0, self._noise[0])

    @cached_property
    def p_value(self) -> float:
        """Corrected for the splits tried."""
        dispersion, freedom = self._noise
        if self.end is not None:  # wobble is lopsided, and a short spell does not average that out
            dispersion = max(dispersion, 2 * dispersion - 1)
        tail = max(chdtrc(1, self.gain), fdtrc(1, freedom, self.gain / max(dispersion, 1e-9)))
        return min(1.0, float(tail) * self.looks)

    def during(self, times: Floats) -> Mask:
        return (times >= self.start) & (times < (np.inf if self.end is None else self.end))

    def applied_to(self, sample: Subset) -> "ChangePoint":
        """The same period, in other results."""
        return ChangePoint(sample, self.during(sample.times), self.start, self.end)

    @cached_property
    def _noise(self) -> tuple[float, float]:
        measured, freedom = _measure_dispersion(self)
        if self.expected_dispersion is None and len(self.sample) > _TOO_FEW_TO_WOBBLE:
            return measured, freedom
        # The measure is rough. Where it agrees with what was expected, the expectation firms it up.
        expected = min(self.expected_dispersion or 1, 1.5 * max(measured, 1))
        borrowed = 2 * freedom if measured < 1.3 * expected else 0
        return (measured * freedom + expected * borrowed) / (freedom + borrowed), freedom + borrowed


def find_change(sample: Subset, expected_dispersion: float | None = None) -> ChangePoint | None:
    """The likeliest step or episode, significant or not. None if the sample cannot be split in time."""
    edges = bin_edges(sample.times, _BINS)
    if len(edges) < 3:
        return None
    running = _running_sums(sample)
    starts, ends = spans(len(edges) - 1)
    gains = _span_gains(running, edges[starts], edges[ends]) / sample.spread
    is_step = ends == len(edges) - 1
    steps = max(1, is_step.sum() * _STEP_LOOK) / (1 - _EPISODE_SHARE)
    episodes = max(1, (~is_step).sum() * _EPISODE_LOOK) / _EPISODE_SHARE

    def best(among: Mask, looks: float) -> ChangePoint:
        at = np.argmax(np.where(among, gains, -1))
        start, end = _refine(sample, running, edges, starts[at], ends[at])
        changed = np.zeros(len(sample), dtype=bool)
        changed[start:end] = True
        until = float(sample.times[end]) if end < len(sample) else None
        return ChangePoint(sample, changed, float(sample.times[start]), until, looks, expected_dispersion)

    step = best(is_step, steps)
    if gains.max() - step.gain < EPISODE_PRICE / 2:
        return step
    episode = best(~is_step, episodes)
    return episode if episode.gain - step.gain > EPISODE_PRICE * episode.dispersion else step


def start_range(change: ChangePoint) -> tuple[float, float]:
    """The earliest and the latest start that fit the data."""
    sample = change.sample
    end = len(sample) if change.end is None else int(np.searchsorted(sample.times, change.end))
    starts = _cuts(sample.times, 1, end - 1)
    gains = _span_gains(_running_sums(sample), starts, np.array([end])) / sample.spread
    fitting = starts[gains >= gains.max(initial=0) - PLAUSIBLE * change.dispersion]
    return (
        float(sample.times[fitting - 1].min(initial=change.start)),
        float(sample.times[fitting].max(initial=change.start)),
    )


def by_version(change: ChangePoint, versions: Ints) -> ChangePoint | None:
    """The run of evaluator versions that best splits the same results."""
    sample = change.sample
    names, codes = np.unique(versions[sample.rows], return_inverse=True)
    if len(names) < 2:
        return None
    running = np.pad(np.cumsum(sample.sums_by(codes, len(names)), axis=1), ((0, 0), (1, 0)))
    starts, ends = spans(len(names))
    at = np.argmax(_span_gains(running, starts, ends))
    changed = (codes >= starts[at]) & (codes < ends[at])
    later = sample.times[codes >= ends[at]]
    return replace(
        change,
        changed=changed,
        start=float(sample.times[changed][0]),
        end=float(later[0]) if len(later) else None,
        looks=len(starts),
    )


def bin_edges(times: Floats, bins: int) -> Ints:
    """Positions that cut results into equal bins, with finer ones at the recent end. Ties stay together."""
    size = len(times)
    if size < 2 * _LEAST_SIDE:
        return np.array([0, size])
    recent = size - _LEAST_SIDE * 2 ** np.arange(max(0, int(np.log2(size / bins / _LEAST_SIDE) + 1)))
    cuts = np.append(np.linspace(0, size, bins + 1)[1:-1].astype(np.intp), recent)
    cuts = np.searchsorted(times, times[np.clip(cuts, _LEAST_SIDE, size - _LEAST_SIDE)])
    return np.unique(np.append(cuts, [0, size]))


def spans(bins: int) -> tuple[Ints, Ints]:
    """Every run of bins that leaves the first one out, as start and end edges."""
    starts, ends = np.triu_indices(bins, 1)
    return starts + 1, ends + 1


def _running_sums(sample: Subset) -> Floats:
    running = np.zeros((3, len(sample) + 1))
    np.cumsum(sample.terms, axis=1, out=running[:, 1:])
    return running


def _span_gains(running: Floats, starts: Ints, ends: Ints) -> Floats:
    inside = running[:, ends] - running[:, starts]
    return two_sample_gain(rate_and_count(inside), rate_and_count(running[:, -1:] - inside))


def _cuts(times: Floats, first: int, last: int) -> Ints:
    positions = np.arange(first, last + 1)
    return positions[times[positions] > times[positions - 1]]


def _refine(sample: Subset, running: Floats, edges: Ints, start_edge: int, end_edge: int) -> tuple[int, int]:
    """Move each end of a span from its bin edge to the best result nearby."""
    start, end, size = int(edges[start_edge]), int(edges[end_edge]), len(sample)

    def nearby(edge: int, low: int, high: int) -> Ints:
        cuts = _cuts(sample.times, max(edges[edge - 1], low), min(edges[edge + 1], high))
        return np.append(edges[edge], cuts)

    starts = nearby(start_edge, _LEAST_SIDE, end - _LEAST_SIDE)
    start = int(starts[np.argmax(_span_gains(running, starts, np.array([end])))])
    if end < size:
        ends = nearby(end_edge, start + _LEAST_SIDE, size - _LEAST_SIDE)
        end = int(ends[np.argmax(_span_gains(running, np.array([start]), ends))])
    return start, end


def _measure_dispersion(change: ChangePoint) -> tuple[float, float]:
    """Pearson's dispersion of stretches of time around the two levels, and its degrees of freedom."""
    sample = change.sample
    duration = sample.times[-1] - sample.times[0]
    count = int(max(4, min(np.clip(duration / (1.5 * HOUR), 16, _BINS), len(sample) // 3)))
    stretch = np.arange(len(sample)) * count // len(sample)
    levels = change.changed.astype(np.intp)
    residuals = _residuals(sample, stretch, levels)
    drifting, freedom = _drifting(residuals), count - 2
    if duration >= 2 * _DAY and drifting > 2 and _is_daily(change, stretch):
        return drifting, freedom
    # Other incidents are no noise, so those that stand out get levels of their own.
    for level in range(2, _MOST_LEVELS):
        incident, gain = _next_incident(sample, stretch, levels == 0)
        if gain < _ANOTHER_INCIDENT:
            break
        levels = np.where(incident, level, levels)
        rest = _drifting(_residuals(sample, stretch, levels))
        drifting = min(drifting, rest) if gain > _ANOTHER_INCIDENT * rest else drifting
    # Nor are further ones. The typical move from one stretch to the next is blind to them.
    jitter = float(np.median(np.diff(residuals) ** 2)) / (2 * 0.455)
    return min(drifting, 6 * max(jitter, 1)), freedom


def _residuals(sample: Subset, stretch: Ints, levels: Ints) -> Floats:
    """How far each stretch lies from the levels of its results, in standard errors."""
    rates, counts = rate_and_count(sample.sums_by(levels, _MOST_LEVELS))
    # Half a failure more keeps a level of exactly 0 or 1 from having no variance.
    steadied = (rates * counts + 0.5 * sample.spread) / (counts + sample.spread)
    weights, weighted, squares = sample.terms
    scale = np.sqrt(np.bincount(stretch, squares * (steadied * (1 - steadied))[levels]) * sample.spread)
    residuals: Floats = np.bincount(stretch, weighted - weights * rates[levels]) / np.maximum(scale, 1e-9)
    return residuals


def _drifting(residuals: Floats) -> float:
    """Stretches that drift together add up faster than independent ones."""
    pearson = float((residuals**2).sum() / (len(residuals) - 2))
    if pearson < 1e-12:
        return 0.0
    carry = float((residuals[1:] * residuals[:-1]).sum() / (residuals**2).sum())
    is_drift = carry > 1.5 / np.sqrt(len(residuals))
    return pearson * min((1 + carry) / (1 - carry), 4) if is_drift else pearson


def _next_incident(sample: Subset, stretch: Ints, usual: Mask) -> tuple[Mask, float]:
    """The run of stretches that best splits the usual results, and its gain."""
    count = int(stretch[-1]) + 1
    sums = sample.sums_by(np.where(usual, stretch, count), count + 1)[:, :count]
    starts, ends = spans(count)
    gains = _span_gains(np.pad(np.cumsum(sums, axis=1), ((0, 0), (1, 0))), starts, ends)
    at = np.argmax(gains)
    return usual & (stretch >= starts[at]) & (stretch < ends[at]), float(gains[at]) / sample.spread


def _is_daily(change: ChangePoint, stretch: Ints) -> bool:
    """Whether the time of day accounts for the series better than the change does."""
    sample = change.sample
    sizes = np.maximum(np.bincount(stretch), 1)
    means = np.bincount(stretch, sample.values) / sizes
    angle = 2 * np.pi / _DAY * np.bincount(stretch, sample.times - sample.times[0]) / sizes
    waves = [wave(harmonic * angle) for harmonic in (1, 2) for wave in (np.sin, np.cos)]

    def misfit(*columns: Floats) -> float:
        design = np.column_stack([np.ones(len(means)), *columns])
        return float(((means - design @ np.linalg.lstsq(design, means)[0]) ** 2).sum())

    return misfit(*waves) < misfit(np.bincount(stretch, change.changed) / sizes)
