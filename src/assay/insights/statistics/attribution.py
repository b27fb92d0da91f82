"""Did the results change, and why? The entry point is `explain`.

Every test is a quasi-binomial likelihood ratio with its share of a 5% chance of a false report. The causes
then compete on likelihood, each paying for the choices that it was free to make.
"""

from dataclasses import dataclass, field, replace
from math import sqrt
from typing import Literal

import numpy as np

from assay.insights.statistics.change_points import (
    PLAUSIBLE,
    ChangePoint,
    by_version,
    find_change,
    start_range,
)
from assay.insights.statistics.observations import Mask, Observations, Property, Subset, prepare
from assay.insights.statistics.segments import (
    Candidate,
    CandidateSegment,
    examine,
    shortlist,
    time_price,
    usable_properties,
)
from assay.insights.statistics.traffic_mix import shifted_segments
from assay.results.intervals import Z95, rate_difference

Cause = Literal["evaluator", "segment", "traffic_mix", "broad"]

_OVERALL_ALPHA, _EDITS_ALPHA = 0.014, 0.003
_MOST_SEGMENTS = 4
_UNSTEADY = 5  # times the variance of coin tosses
_NOTICEABLE = 6  # the gain of a split that was not searched for, at about the 1% level
# A step in the middle of the period is found four times in five once it is this many standard errors high.
_DETECTABLE = 4.5


@dataclass(frozen=True)
class Shift:
    """Weighted means of the observed values, outside and inside the period of the change."""

    before: float | None
    after: float | None
    before_count: int
    after_count: int
    interval: tuple[float, float] | None
    """95%, for `after - before`."""


@dataclass(frozen=True)
class ChangedSegment:
    filters: dict[str, str | None]
    shift: Shift
    """For a new segment, `before` is the traffic that it replaced or joined."""
    share_before: float
    share_after: float
    rest: Shift
    start: float
    is_new: bool
    aliases: dict[str, str | None]
    """Other property values that pick the same results, and so cannot be told apart from it."""
    newest: int
    """The position of its last observation."""


@dataclass(frozen=True)
class Attribution:
    cause: Cause
    start: float
    start_range: tuple[float, float]
    end: float | None
    p_value: float
    overall: Shift
    segments: list[ChangedSegment] = field(default_factory=list)
    edited: tuple[int, int] | None = None
    """The first and the last version of the evaluator whose results differ."""


@dataclass(frozen=True)
class NoChange:
    detectable: float | None
    """About the smallest change of the total that would have been found, or None if there is no telling."""
    unsteady: bool = False
    """The series swings far more than chance explains."""


def explain(observations: Observations) -> Attribution | NoChange:
    if not len(observations):
        return NoChange(None)
    properties = usable_properties(observations)
    sample = prepare(replace(observations, properties=properties))
    if not (overall := find_change(sample)):
        return NoChange(None)
    examined = [examine(s, sample, overall.dispersion) for s in shortlist(sample, properties, overall)]
    candidates = [candidate for candidate in examined if candidate]
    edit = by_version(overall, observations.versions)
    p_values = [candidate.p_value for candidate in candidates if candidate.is_significant]
    p_values += [overall.p_value] if overall.p_value < _OVERALL_ALPHA else []
    edit_alone = not p_values
    p_values += [edit.p_value] if edit and edit.p_value < _EDITS_ALPHA else []
    if not p_values:
        return _no_change(observations, overall)
    findings = _Findings(observations, sample, overall.dispersion, min(p_values))
    if edit and edit_alone:
        return findings.of_edit(edit, [])
    found = _attribute(findings, overall, _localise(overall, candidates), properties)
    return found or _no_change(observations, overall)


def _attribute(
    findings: "_Findings", overall: ChangePoint, local: list[Candidate], properties: list[Property]
) -> Attribution | None:
    lead = local[0].change if local else overall
    is_new = bool(local) and local[0].segment.is_new
    edit = by_version(lead, findings.observations.versions)
    if edit and edit.gain >= max(lead.gain - PLAUSIBLE * lead.dispersion, 0.6 * lead.gain):
        return findings.of_edit(edit, local)
    if not is_new and (shifted := shifted_segments(lead, properties, symptoms=not local)):
        total = lead.applied_to(overall.sample)
        if total.gain < _NOTICEABLE * total.dispersion:
            return None  # hard traffic was rerouted: no kind of it got worse, and neither did the total
        segments = [Candidate(segment, findings.within(segment, lead)) for segment in shifted]
        return findings.of("segment" if shifted[0].is_new else "traffic_mix", lead, segments)
    return findings.of("segment" if local else "broad", lead, local)


def _localise(overall: ChangePoint, candidates: list[Candidate]) -> list[Candidate]:
    """Peel off the segments that changed. None of them is to blame if the rest changed with them."""
    if not any(candidate.is_significant for candidate in candidates):
        return []
    dispersion = min(overall.dispersion, *(c.change.dispersion for c in candidates if c.is_significant))
    rest, peeled = overall.sample, list[Candidate]()
    while len(peeled) < _MOST_SEGMENTS and any(candidate.is_significant for candidate in candidates):
        best = _narrowed(max(candidates, key=lambda candidate: candidate.score(dispersion)), candidates)
        peeled.append(best)
        rest = rest.where(~best.segment.holds(rest))
        if len(rest) < 10:
            break
        again = [
            examine(c.segment, rest, overall.dispersion)
            for c in candidates
            if c is not best and c.is_significant
        ]
        candidates = [candidate for candidate in again if candidate and candidate.is_significant]
    broad = overall.gain / dispersion - time_price(overall)
    while peeled:
        if sum(candidate.score(dispersion) for candidate in peeled) > broad and _rest_held(overall, peeled):
            return peeled
        peeled.pop()
    return []


def _narrowed(best: Candidate, candidates: list[Candidate]) -> Candidate:
    """A pair within the best segment, if the rest of that segment was like the pair and stayed so."""
    change = best.change
    for pair in candidates:
        if best.segment.is_new or not set(best.segment.filters) < set(pair.segment.filters):
            continue
        held = pair.segment.holds(change.sample)
        before, after = (
            ChangePoint(change.sample.where(side), held[side], change.start)
            for side in (~change.changed, change.changed)
        )
        others = change.applied_to(change.sample.where(~held))
        stands_out = (
            after.gain > 4 * _NOTICEABLE * change.dispersion and after.difference * change.difference > 0
        )
        if stands_out and max(before.gain, others.gain) < _NOTICEABLE * change.dispersion:
            return pair
    return best


def _rest_held(overall: ChangePoint, peeled: list[Candidate]) -> bool:
    sample, lead = overall.sample, peeled[0].change
    outside: Mask = ~np.any([candidate.segment.holds(sample) for candidate in peeled], axis=0)
    rest = lead.applied_to(sample.where(outside))
    if min(rest.changed.sum(), (~rest.changed).sum()) < 5:
        # With nothing left to compare, only a value that took over from the old one can be told from "all".
        return all(candidate.segment.is_new for candidate in peeled)
    barely_moved = rest.difference / lead.difference < 0.25
    if len(peeled) == 1:
        return barely_moved or rest.gain < _NOTICEABLE * rest.dispersion
    # Peel enough off a broad change and what is left is too small to show it.
    return barely_moved and (lead.difference - rest.difference) ** 2 > 12 * (lead.variance + rest.variance)


def _no_change(observations: Observations, overall: ChangePoint) -> NoChange:
    return NoChange(_detectable(observations, overall), overall.dispersion > _UNSTEADY)


def _detectable(observations: Observations, overall: ChangePoint) -> float | None:
    if np.ptp(observations.values) == 0 and observations.values[0] not in (0, 1):
        return 0.0
    count = overall.sides[1].sum() / overall.dispersion
    variance = float(np.cov(observations.values, aweights=observations.weights, ddof=0))
    step = _DETECTABLE * 2 * sqrt(variance / count)
    # A rate near 0 has next to no variance, yet it takes about ten failures to show that it has left 0.
    return max(step, 20 / count) if _is_rate(observations) else step


def _is_rate(observations: Observations) -> bool:
    return bool(np.isin(observations.values, (0, 1)).all())


@dataclass(frozen=True)
class _Findings:
    """Turns changes, which are measured on scaled and discounted values, back into the user's figures."""

    observations: Observations
    sample: Subset
    dispersion: float
    p_value: float

    def of(self, cause: Cause, lead: ChangePoint, candidates: list[Candidate]) -> Attribution:
        exact = cause == "evaluator" or bool(candidates and candidates[0].segment.is_new)
        return Attribution(
            cause,
            lead.start,
            (lead.start, lead.start) if exact else start_range(lead),
            lead.end,
            self.p_value,
            self._shift(lead.applied_to(self.sample)),
            [self._changed_segment(candidate) for candidate in candidates],
        )

    def of_edit(self, edit: ChangePoint, candidates: list[Candidate]) -> Attribution:
        versions = self.observations.versions
        edited = versions[edit.sample.rows][edit.changed]
        first = int(edited.min())
        everywhere = replace(
            edit, sample=self.sample, changed=(versions >= first) & (versions <= edited.max())
        )
        return replace(
            self.of("evaluator", edit, candidates),
            overall=self._shift(everywhere),
            edited=(first, int(edited.max())),
        )

    def within(self, segment: CandidateSegment, change: ChangePoint) -> ChangePoint:
        held = segment.holds(self.sample)
        if not segment.is_new:
            return change.applied_to(self.sample.where(held))
        return change.applied_to(self.sample.where(held == change.during(self.sample.times)))

    def _changed_segment(self, candidate: Candidate) -> ChangedSegment:
        segment, change = candidate.segment, candidate.change
        held, during = segment.holds(self.sample), change.during(self.sample.times)
        weights = self.observations.weights
        before, after = (
            weights[held & side].sum() / (weights[side].sum() or 1) for side in (~during, during)
        )
        return ChangedSegment(
            {prop.name: prop.values[code] for prop, code in segment.filters},
            self._shift(change),
            float(before),
            float(after),
            self._shift(change.applied_to(self.sample.where(~held))),
            change.start,
            bool(segment.is_new),
            self._aliases(segment, held),
            int(np.flatnonzero(held)[-1]),
        )

    def _aliases(self, segment: CandidateSegment, held: Mask) -> dict[str, str | None]:
        named, first = {prop.name for prop, _ in segment.filters}, np.argmax(held)
        return {
            prop.name: prop.values[code]
            for prop in self.observations.properties
            if prop.name not in named
            and (code := prop.codes[first]) < len(prop.values)
            and np.array_equal(prop.codes == code, held)
        }

    def _shift(self, change: ChangePoint) -> Shift:
        rows = change.sample.rows
        sides = rows[~change.changed], rows[change.changed]
        values, weights = self.observations.values, self.observations.weights
        before, after = (
            float(np.average(values[side], weights=weights[side])) if len(side) else None for side in sides
        )
        if before is None or after is None:
            return Shift(before, after, len(sides[0]), len(sides[1]), None)
        counts = change.sides[1] / change.dispersion
        if _is_rate(self.observations):
            low, high = rate_difference(before, counts[0], after, counts[1])
        else:
            variances = np.array([np.cov(values[side], aweights=weights[side], ddof=0) for side in sides])
            half = Z95 * sqrt((variances / np.maximum(counts - 1, 1)).sum())
            low, high = after - before - half, after - before + half
        return Shift(before, after, len(sides[0]), len(sides[1]), (float(low), float(high)))
