"""Whether a change is only a shift of traffic between kinds that each stayed as they were."""

from dataclasses import dataclass

import numpy as np

from assay.insights.statistics.change_points import ChangePoint
from assay.insights.statistics.observations import Floats, Property, rate_and_count
from assay.insights.statistics.segments import CandidateSegment


@dataclass(frozen=True)
class _Strata:
    """Rates and effective counts by value, each with a row for usual results and one for changed ones."""

    prop: Property
    rates: Floats
    counts: Floats
    shares: Floats

    @property
    def pooled(self) -> Floats:
        pooled: Floats = (self.rates * self.counts).sum(axis=0) / np.maximum(self.counts.sum(axis=0), 1e-9)
        return pooled

    @property
    def overall(self) -> float:
        return float(np.average(self.pooled, weights=self.counts.sum(axis=0)))


def shifted_segments(
    change: ChangePoint, properties: list[Property], *, symptoms: bool
) -> list[CandidateSegment]:
    """The values whose share accounts for the change, best first, or none.

    A value that always fails, such as an error status, is more a symptom than a kind of traffic. It is named
    only if `symptoms` is set.
    """
    candidates = [strata for prop in properties if _accounts_for(strata := _stratify(change, prop), change)]
    for strata in sorted(candidates, key=lambda strata: -_fit(strata, change)):
        codes = _movers(strata, change)
        if codes and (symptoms or strata.pooled[codes[0]] < 0.98):
            before, after = strata.shares
            return [
                CandidateSegment(((strata.prop, code),), is_new=before[code] < 0.02 * after[code])
                for code in codes
            ]
    return []


def _stratify(change: ChangePoint, prop: Property) -> _Strata:
    cells = change.changed * prop.size + prop.codes[change.sample.rows]
    sums = change.sample.sums_by(cells, 2 * prop.size).reshape(3, 2, prop.size)
    return _Strata(prop, *rate_and_count(sums), sums[0] / sums[0].sum(axis=1, keepdims=True))


def _accounts_for(strata: _Strata, change: ChangePoint) -> bool:
    """Most of the change is gone once like is compared with like (Mantel and Haenszel's difference)."""
    overlap = strata.counts.prod(axis=0) / np.maximum(strata.counts.sum(axis=0), 1e-9)
    if overlap.sum() < 1:
        return False
    within = np.average(strata.rates[1] - strata.rates[0], weights=overlap)
    coin = np.average(strata.pooled * (1 - strata.pooled), weights=overlap)
    variance = coin * change.sample.spread / overlap.sum()
    left = within / change.difference
    # Values that barely overlap in time, such as dates, leave too little to compare.
    convincing = (change.difference - within) ** 2 > 6 * (variance - change.variance)
    return bool(convincing and (left < 0.25 or (left < 0.6 and within**2 < 9 * variance * change.dispersion)))


def _fit(strata: _Strata, change: ChangePoint) -> float:
    """How well the property tells failures from passes, less what so many values would do by chance."""
    counts, overall = strata.counts.sum(axis=0), strata.overall
    between = (counts * (strata.pooled - overall) ** 2).sum() / (overall * (1 - overall))
    return float(between / change.sample.spread - 2 * np.count_nonzero(counts))


def _movers(strata: _Strata, change: ChangePoint) -> list[int]:
    growth = strata.shares[1] - strata.shares[0]
    counts = strata.counts.sum(axis=0)
    others = (strata.overall * counts.sum() - strata.pooled * counts) / np.maximum(
        counts.sum() - counts, 1e-9
    )
    effect = (growth * (strata.pooled - others) / change.difference)[:-1]
    ranked = [int(code) for code in np.argsort(-effect)[:3] if effect[code] > max(0.2, effect.max() / 2)]
    # Of two values that traded places, the one that fails more is the news.
    return [code for code in ranked if strata.pooled[code] > strata.overall] or ranked
