"""Finds the segments worth a careful test among all property values and their pairs."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import combinations
from math import log, prod, sqrt

import numpy as np

from assay.insights.statistics.change_points import (
    EPISODE_PRICE,
    PLAUSIBLE,
    ChangePoint,
    bin_edges,
    find_change,
    spans,
)
from assay.insights.statistics.observations import (
    Floats,
    Ints,
    Mask,
    Observations,
    Property,
    Subset,
    rate_and_count,
    two_sample_gain,
)

# Shares of the 5% chance of a false report. The whole of the traffic and the evaluator's edits have the rest.
_SINGLES_ALPHA, _PAIRS_ALPHA, _NEWCOMERS_ALPHA = 0.012, 0.014, 0.004
_BINS = 24
_SHORTLIST = 8
_LEAST_RESULTS = 10
_LEAST_GAIN = 9
_TRICKLE = 0.1
_MOST_NEWCOMERS = 10  # a property with more is an id, whose values come and go all the time


@dataclass(frozen=True, eq=False)
class CandidateSegment:
    filters: tuple[tuple[Property, int], ...]
    """One or two properties, each with the code of its value."""
    rivals: float = 1
    """How many segments of its kind there are to choose from."""
    is_new: bool = False

    def holds(self, sample: Subset) -> Mask:
        held: Mask = np.all([prop.codes[sample.rows] == code for prop, code in self.filters], axis=0)
        return held


@dataclass(frozen=True, eq=False)
class Candidate:
    segment: CandidateSegment
    change: ChangePoint

    @property
    def p_value(self) -> float:
        """Corrected for the segments and the change points tried."""
        return min(1.0, self.change.p_value * self.segment.rivals)

    @property
    def is_significant(self) -> bool:
        if self.segment.is_new:
            return self.p_value < _NEWCOMERS_ALPHA
        return self.p_value < (_SINGLES_ALPHA if len(self.segment.filters) == 1 else _PAIRS_ALPHA)

    def score(self, dispersion: float) -> float:
        """The gain less the price of the choice. Arriving just when things changed is itself evidence."""
        if self.segment.is_new:
            return self.change.gain / dispersion + PLAUSIBLE
        return self.change.gain / dispersion - 2 * log(self.segment.rivals) - time_price(self.change)


def time_price(change: ChangePoint) -> float:
    return 0 if change.end is None else EPISODE_PRICE


def usable_properties(observations: Observations) -> list[Property]:
    """Leave out the constant, those that repeat an earlier property, and those that restate the result."""
    usable: list[Property] = []
    for prop in observations.properties:
        if np.ptp(prop.codes) == 0 or (prop.may_be_verdict and _restates_result(observations.values, prop)):
            continue
        if not any(_same_partition(prop, other) for other in usable):
            usable.append(prop)
    return usable


def shortlist(sample: Subset, properties: list[Property], overall: ChangePoint) -> list[CandidateSegment]:
    """The likeliest single values, pairs and newcomers, by a rough test on coarse bins."""
    screen = _Screen(sample, overall)
    pairs = list(combinations(properties, 2))
    singles = [found for prop in properties for found in screen.scan((prop,), len(properties))]
    doubles = [found for pair in pairs for found in screen.scan(pair, len(pairs))]
    return [*_best(singles), *_best(doubles), *_best(list(_newcomers(sample, properties)))]


def examine(segment: CandidateSegment, sample: Subset, dispersion: float) -> Candidate | None:
    """Test one segment with care. `dispersion` is that of the whole of the traffic."""
    if segment.is_new:
        change = _arrival(segment, sample, dispersion)
    else:
        # Less traffic shows less of a wobble. The root errs on the side of caution.
        held = segment.holds(sample)
        change = find_change(sample.where(held), 1 + (dispersion - 1) * sqrt(held.mean()))
    return Candidate(segment, change) if change else None


def _best(scored: list[tuple[float, CandidateSegment]]) -> list[CandidateSegment]:
    return [segment for _, segment in sorted(scored, key=lambda pair: -pair[0])[:_SHORTLIST]]


def _restates_result(values: Floats, prop: Property) -> bool:
    means = np.bincount(prop.codes, values) / np.maximum(np.bincount(prop.codes), 1)
    return bool(np.var(values - means[prop.codes]) < 0.02 * np.var(values))


def _same_partition(prop: Property, other: Property) -> bool:
    def matches(rows: slice) -> bool:
        table = np.bincount(
            prop.codes[rows] * other.size + other.codes[rows], minlength=prop.size * other.size
        )
        seen = table.reshape(prop.size, other.size) > 0
        return bool(seen.sum(axis=0).max() == seen.sum(axis=1).max() == 1)

    return matches(slice(None, None, 97)) and matches(slice(None))


class _Screen:
    def __init__(self, sample: Subset, overall: ChangePoint) -> None:
        self._sample = sample
        bounds = np.searchsorted(sample.times, [overall.start, overall.end or np.inf])
        edges = np.union1d(bin_edges(sample.times, _BINS), bounds)
        self._bins = len(edges) - 1
        self._bin = np.repeat(np.arange(self._bins), np.diff(edges))
        self._failures = sample.values * sample.independence
        self._weights = sample.independence if sample.correlation else None
        self._spans = starts, ends = spans(self._bins)
        # Pairs are many, so they are tried only on steps and on the period in which the total changed.
        few = (ends == self._bins) | ((edges[starts] == bounds[0]) & (edges[ends] == bounds[1]))
        self._few_spans = starts[few], ends[few]

    def scan(self, props: tuple[Property, ...], families: int) -> Iterator[tuple[float, CandidateSegment]]:
        shape = [prop.size for prop in props]
        codes = props[0].codes if len(props) == 1 else props[0].codes * shape[1] + props[1].codes
        cells = codes * self._bins + self._bin
        counts, failures = (
            np.bincount(cells, weights, prod(shape) * self._bins).astype(float).reshape(-1, self._bins)
            for weights in (self._weights, self._failures)
        )
        totals = counts.sum(axis=1).reshape(shape)
        tried = totals >= _LEAST_RESULTS * self._sample.independence.min()
        for axis in range(len(props)):
            np.moveaxis(tried, axis, 0)[-1] = False  # the rare values are no segment
            # Nor is the whole of the traffic, or a pair that says no more than one of its halves.
            tried &= totals < totals.sum(axis=axis, keepdims=True) - 1e-6
        at = np.flatnonzero(tried)
        gains = self._gains(counts[at], failures[at], self._spans if len(props) == 1 else self._few_spans)
        rivals = families * len(at)
        for best in np.argsort(-gains)[:_SHORTLIST]:
            if gains[best] > _LEAST_GAIN:
                filters = tuple(zip(props, map(int, np.unravel_index(at[best], shape)), strict=True))
                yield gains[best] - 2 * log(rivals), CandidateSegment(filters, rivals)

    def _gains(self, counts: Floats, failures: Floats, tried: tuple[Ints, Ints]) -> Floats:
        starts, ends = tried
        running = np.cumsum(np.stack([counts, failures, counts]), axis=2)
        inside = running[:, :, ends - 1] - running[:, :, starts - 1]
        gains = two_sample_gain(rate_and_count(inside), rate_and_count(running[:, :, -1:] - inside))
        best: Floats = (gains / self._sample.spread - EPISODE_PRICE / 2 * (ends < self._bins)).max(
            axis=1, initial=0
        )
        return best


def _newcomers(sample: Subset, properties: list[Property]) -> Iterator[tuple[float, CandidateSegment]]:
    found = []
    for prop in properties:
        first = np.array([_onset(prop.codes == code) for code in range(prop.size)])
        counts = np.bincount(prop.codes, sample.independence, prop.size)
        # Had it been there all along, this many of its results would have come sooner.
        missed = first * counts / np.maximum(len(sample) - first, 1)
        late = (missed >= 8) & (first >= 2 * _LEAST_RESULTS) & (counts >= _LEAST_RESULTS / 2)
        if late.sum() > _MOST_NEWCOMERS:
            continue
        found += [
            CandidateSegment(((prop, int(code)),), is_new=True)
            for code in np.flatnonzero(late[:-1])
            if prop.values[code] is not None
        ]
    for segment in found:
        held = segment.holds(sample)
        inside, before = sample.values[held], sample.values[: _onset(held)]
        sides = [(np.array(side.mean()), np.array(side.size, float)) for side in (inside, before)]
        gain = two_sample_gain(*sides)
        yield float(gain), replace(segment, rivals=len(found))


def _onset(held: Mask) -> int:
    """Where a value comes into use. A trickle before that, such as trial calls of a model, is passed over."""
    at = np.flatnonzero(held)
    if len(at) < _LEAST_RESULTS:
        return int(at.min(initial=len(held)))
    # Up to here it has fallen furthest behind a trickle of its usual share.
    early = int(np.argmax(_TRICKLE * len(at) / len(held) * at[:-1] - np.arange(len(at) - 1)))
    gaps = np.diff(at)
    is_sudden = early and gaps[early : early + _LEAST_RESULTS].mean() < _TRICKLE * gaps[:early].mean()
    return int(at[early if is_sudden else 0])


def _arrival(segment: CandidateSegment, sample: Subset, dispersion: float) -> ChangePoint | None:
    """Compare a new value with the one that it replaced, or else with all that came before it."""
    held = segment.holds(sample)
    first, last = _onset(held), len(sample) - _onset(held[::-1])
    if not _LEAST_RESULTS <= first < last:
        return None
    if held[first : 2 * first].sum() < _LEAST_RESULTS / 2:
        return None  # it was too rare then to be missed, and grew later
    prop, code = segment.filters[0]
    codes = prop.codes[sample.rows]
    before, since = (
        np.bincount(part, minlength=prop.size) / len(part) for part in (codes[:first], codes[first:last])
    )
    replaced = np.argmax(before - since)
    baseline = (np.arange(len(sample)) < first) & ~held
    if before[replaced] - since[replaced] > 0.6 * since[code]:
        baseline &= codes == replaced
    gone = (len(sample) - last) * since[code] * sample.independence[held].mean() >= 12
    start, end = float(sample.times[first]), float(sample.times[last]) if gone else None
    held[:first] = False
    compared = baseline | held
    change = ChangePoint(sample.where(compared), held[compared], start, end, expected_dispersion=dispersion)
    return change if _moved_the_total(change, sample) else None


def _moved_the_total(part: ChangePoint, sample: Subset) -> bool:
    """A new name for traffic that always was harder differs from the rest, yet changes nothing."""
    total = part.applied_to(sample)
    share = part.sample.sampling[part.changed].sum() / max(sample.sampling[total.changed].sum(), 1)
    expected = abs(part.difference) * share
    seen = total.difference * np.sign(part.difference)
    return bool(seen > expected / 2 or expected - seen < 2 * np.sqrt(total.variance))
