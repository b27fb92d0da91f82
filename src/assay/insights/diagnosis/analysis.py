"""One diagnosis, from reading the results to the finished answer."""

from dataclasses import replace
from datetime import datetime
from functools import partial
from typing import Any

import msgspec
import numpy as np

from assay.evaluations.definition import EvaluatorSpec
from assay.evaluations.evaluation import Evaluation
from assay.insights.diagnosis.failure_groups import Sides, failure_groups
from assay.insights.diagnosis.headline import headline
from assay.insights.diagnosis.measure import Measure
from assay.insights.diagnosis.models import Conclusion, Diagnosis, Edit, Movement, Segment, VersionMark
from assay.insights.diagnosis.reading import Reader
from assay.insights.diagnosis.replay import can_replay, replay
from assay.insights.links import Links
from assay.insights.statistics.attribution import Attribution, ChangedSegment, NoChange, Shift, explain
from assay.insights.statistics.observations import HOUR
from assay.insights.summary import trends
from assay.percent import percentage
from assay.results.period import Period
from assay.results.query import ResultQuery
from assay.scoring.engine import Scoring
from assay.store.clickhouse.driver import ClickHouse, literal
from assay.times import SECOND, from_micros, now

# Finding nothing means little with fewer results than this, or if a rate could have moved this far unseen.
_ENOUGH_RESULTS = 100
_COARSEST_CHANGE = 0.25
_MOST_REPLAYS = 3
_MOST_LATER_LOOKS = 2
_LATER_ALPHA = 0.002  # strict, for what is found takes the place of a sure finding
_LONG_PAUSE = 2 * HOUR  # a session is graded an hour after its last event


class Analysis:
    def __init__(
        self,
        clickhouse: ClickHouse,
        scoring: Scoring,
        evaluation: Evaluation,
        specs: dict[int, EvaluatorSpec],
        measure: Measure,
        period: Period,
        links: Links,
    ) -> None:
        self._clickhouse, self._scoring, self._links = clickhouse, scoring, links
        self._evaluation, self._specs, self._period = evaluation, specs, period
        self._results = ResultQuery.of(evaluation).counted().within(period)
        self._measure = measure
        [self._trend] = trends(clickhouse, evaluation.project_id, [evaluation], period)
        self._reader = Reader(clickhouse, evaluation, self._results, self._measure, self._trend.graded)
        self._observed = self._reader.observations()
        # Each version, or the earlier one that it is known to behave like.
        self._alike = np.arange(max([*specs, int(self._observed.versions.max(initial=0))]) + 1)
        for version in sorted(specs)[1:]:
            if _without_rule(specs[version]) == _without_rule(specs[version - 1]):
                self._alike[version] = self._alike[version - 1]

    def diagnosis(self) -> Diagnosis:
        strongest = self._conclude()
        ongoing = self._drop_since(strongest)
        diagnosis = Diagnosis(
            headline="",
            **dict(ongoing or strongest),
            evaluation_id=self._evaluation.id,
            date_from=self._trend.date_from,
            date_to=self._trend.date_to,
            metric=self._measure.metric,
            value=self._value(),
            graded=self._trend.graded,
            examined=len(self._observed),
            properties_examined=[prop.name for prop in self._observed.properties],
            series=self._trend.series,
            versions=[
                VersionMark(version=version, at=self._instant(self._observed.times[first]))
                for version, first in zip(*np.unique(self._observed.versions, return_index=True), strict=True)
            ],
        )
        earlier = strongest if ongoing and strongest.direction == "worse" else None
        diagnosis.headline = headline(
            diagnosis, self._measure.name, self._period.zone, earlier, self._silent_since()
        )
        return diagnosis

    def _conclude(self) -> Conclusion:
        found, edit = self._explain()
        conclusion = (
            self._of_change(found, edit) if isinstance(found, Attribution) else self._of_no_change(found)
        )
        if self._measure.counts_failures and len(self._observed):
            link = partial(self._links.target, self._evaluation.target)
            sides = self._sides(found)
            conclusion.failure_groups = failure_groups(
                self._clickhouse, self._results, self._measure, sides, link
            )
        return conclusion

    def _drop_since(self, past: Conclusion, looks: int = _MOST_LATER_LOOKS) -> Conclusion | None:
        """A drop that is still going on, behind a stronger change that has ended."""
        if not (looks and self._measure.counts_failures and past.changed_at and past.ended_at):
            return None
        # A good spell that outlasted what came before it is the usual level, and its end is the drop.
        earlier = past.changed_at - self._instant(self._observed.times[0])
        is_usual = past.direction == "better" and past.ended_at - past.changed_at > earlier
        since = replace(self._period, start=past.changed_at if is_usual else past.ended_at)
        rest = Analysis(
            self._clickhouse, self._scoring, self._evaluation, self._specs, self._measure, since, self._links
        )
        later = rest._conclude()
        if later.ended_at:
            return rest._drop_since(later, looks - 1)
        return later if later.direction == "worse" and (later.p_value or 0) < _LATER_ALPHA else None

    def _silent_since(self) -> datetime | None:
        """The time of the last verdict, if the pause since then is far longer than any before it."""
        times = self._observed.times
        if len(times) < _ENOUGH_RESULTS:
            return None
        pause = min(self._period.end, now()).timestamp() - times[-1]
        return self._instant(times[-1]) if pause > max(2 * np.diff(times).max(), _LONG_PAUSE) else None

    def _explain(self) -> tuple[Attribution | NoChange, Edit | None]:
        """If a replay clears an edit, its versions count as one, and the causes are compared again."""
        edit = None
        for attempt in range(_MOST_REPLAYS + 1):
            found = explain(replace(self._observed, versions=self._alike[self._observed.versions]))
            if isinstance(found, NoChange) or not found.edited:
                break
            edit = self._edit(found, *found.edited, may_replay=attempt < _MOST_REPLAYS)
            if not edit.replay or edit.replay.confirms:
                break
            self._alike[np.isin(self._alike, self._versions_like(*found.edited))] = self._alike[
                edit.from_version
            ]
        return found, edit

    def _versions_like(self, first: int, last: int) -> list[int]:
        """The versions that behave like one from `first` to `last`."""
        return [int(version) for version in np.flatnonzero((self._alike >= first) & (self._alike <= last))]

    def _edit(self, found: Attribution, first: int, last: int, *, may_replay: bool) -> Edit:
        versions = self._observed.versions
        old = int(versions[versions < first].max())
        # Of several edits in a row, the version that scored the most speaks for them.
        new = int(np.bincount(versions[np.isin(versions, self._versions_like(first, last))]).argmax())
        specs, replayed = (self._specs[old], self._specs[new]), None
        if may_replay and can_replay(self._evaluation, *specs):
            scope = self._results.where(f"evaluation_version = {new}")
            observed = _edit_effect(found)
            replayed = replay(
                self._clickhouse, self._scoring, self._evaluation, scope, self._measure, specs, observed
            )
        return Edit(from_version=old, to_version=new, replay=replayed)

    def _of_change(self, found: Attribution, edit: Edit | None) -> Conclusion:
        lead = found.segments[0].shift if found.cause == "segment" else found.overall
        rose = _difference(lead) > 0
        earliest, latest = map(self._instant, found.start_range)
        return Conclusion(
            status="changed",
            changed=True,
            changed_at=self._instant(found.start),
            changed_between=(earliest, latest),
            ended_at=None if found.end is None else self._instant(found.end),
            direction=self._measure.direction(rose=rose),
            cause=found.cause,
            segments=[self._segment(segment) for segment in found.segments],
            edit=edit,
            overall=self._movement(found.overall),
            p_value=float(f"{found.p_value:.2g}"),
        )

    def _of_no_change(self, found: NoChange) -> Conclusion:
        if found.detectable is None:
            return Conclusion(status="too_little_data")
        is_rate = self._measure.metric != "mean_score"
        too_little = len(self._observed) < _ENOUGH_RESULTS or (
            is_rate and found.detectable > _COARSEST_CHANGE and not found.unsteady
        )
        detectable = min(found.detectable, 1) * 100 if is_rate else found.detectable
        return Conclusion(
            status="too_little_data" if too_little else "unchanged",
            detectable_change=float(f"{detectable:.2g}"),
            unsteady=found.unsteady,
        )

    def _value(self) -> float | None:
        trend, observed = self._trend, self._observed
        if self._measure.metric == "category_share" and len(observed):
            return percentage(float(np.average(observed.values, weights=observed.weights)))
        return {"pass_rate": trend.pass_rate, "negative_share": trend.negative_rate}.get(
            self._measure.metric, trend.mean_score
        )

    def _sides(self, found: Attribution | NoChange) -> Sides:
        times = self._observed.times
        if isinstance(found, NoChange):
            middle = times[len(times) // 2]
            is_after, after = f"timestamp >= {literal(self._instant(middle))}", int((times >= middle).sum())
        elif found.edited:
            is_after, after = (
                f"evaluation_version IN {self._versions_like(*found.edited)}",
                found.overall.after_count,
            )
        else:
            is_after, after = f"timestamp >= {literal(self._instant(found.start))}", found.overall.after_count
            is_after += "" if found.end is None else f" AND timestamp < {literal(self._instant(found.end))}"
        after = round(after * self._trend.graded / len(times))
        return Sides(is_after, self._trend.graded - after, after)

    def _movement(self, shift: Shift) -> Movement:
        measure = self._measure
        change = interval = None
        if shift.interval:
            change = measure.rounded(measure.scale * _difference(shift))
            low, high = sorted(measure.rounded(measure.scale * bound) for bound in shift.interval)
            interval = low, high
        return Movement(
            before=measure.shown(shift.before),
            after=measure.shown(shift.after),
            change=change,
            interval=interval,
            before_count=shift.before_count,
            after_count=shift.after_count,
        )

    def _segment(self, segment: ChangedSegment) -> Segment:
        return Segment(
            **dict(self._movement(segment.shift)),
            filters=_decoded(segment.filters),
            is_new=segment.is_new,
            changed_at=self._instant(segment.start),
            share_before=percentage(segment.share_before),
            share_after=percentage(segment.share_after),
            rest=self._movement(segment.rest),
            same_as=_decoded(segment.aliases),
            example_id=self._reader.target_id(segment.newest),
        )

    def _instant(self, seconds: float) -> datetime:
        return from_micros(round(seconds * SECOND)).astimezone(self._period.zone)


def _without_rule(spec: EvaluatorSpec) -> dict[str, Any]:
    """All results are graded by the current rule, so an edit of the rule alone cannot bend a series."""
    return spec.model_dump(exclude={"output_config": {"passing_rule", "true_is_failure"}})


def _edit_effect(found: Attribution) -> float:
    """How far the total moves if the edit is to blame. A segment that it hit tells that more exactly."""
    if not found.segments:
        return _difference(found.overall)
    return sum(_difference(segment.shift) * segment.share_after for segment in found.segments)


def _difference(shift: Shift) -> float:
    return (shift.after or 0) - (shift.before or 0)


def _decoded(values: dict[str, str | None]) -> dict[str, Any]:
    return {name: msgspec.json.decode(value or "null") for name, value in values.items()}
