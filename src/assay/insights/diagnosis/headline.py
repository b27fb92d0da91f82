"""Says a diagnosis in one sentence."""

import json
from collections.abc import Iterator
from datetime import datetime, timedelta, tzinfo

from assay.insights.diagnosis.models import Conclusion, Diagnosis, Edit, Movement, Replay, Segment
from assay.percent import percent
from assay.wording import plural

_VAGUE = timedelta(days=1)
_FEW_SKIPS = 0.05


def headline(
    diagnosis: Diagnosis, name: str, zone: tzinfo, earlier: Conclusion | None, silent_since: datetime | None
) -> str:
    """`name` is what the metric is called, such as "pass rate". `earlier` is another drop, which is over."""
    return "; ".join(_Sentence(diagnosis, name, zone).clauses(earlier, silent_since)) + "."


def _describe(segment: Segment) -> str:
    return " and ".join(
        f"no {name}" if value is None else f"{name} = {_short(value)}"
        for name, value in segment.filters.items()
    )


def _short(value: object) -> str:
    text = " ".join(
        (value if isinstance(value, str) and value else json.dumps(value, ensure_ascii=False)).split()
    )
    return text if len(text) <= 60 else text[:59] + "…"


def _falls_short(replay: Replay, overall: Movement) -> bool:
    """Whether the edit's own effect is clearly less than the least change that fits the results."""
    if replay.old is None or replay.new is None or not overall.interval:
        return False
    low, high = overall.interval
    return abs(replay.new - replay.old) < 0.75 * max(low, -high)


class _Sentence:
    def __init__(self, diagnosis: Diagnosis, name: str, zone: tzinfo) -> None:
        self._diagnosis, self._name, self._zone = diagnosis, name, zone

    def clauses(self, earlier: Conclusion | None, silent_since: datetime | None) -> Iterator[str]:
        found = self._diagnosis
        yield self._finding()
        if found.ended_at:
            yield f"that ended around {self._time(found.ended_at)}"
        if earlier and earlier.changed_at and earlier.ended_at:
            yield f"it was also worse from {self._time(earlier.changed_at)} to {self._time(earlier.ended_at)}"
        if silent_since:
            yield f"nothing has been graded since {self._time(silent_since)}"
        skipped = sum(point.counts.skipped for point in found.series)
        if skipped > _FEW_SKIPS * found.graded:
            yield f"the figures leave out {plural(skipped, 'skipped result')}"

    def _finding(self) -> str:
        found = self._diagnosis
        if not (found.overall and found.changed_at and found.changed_between):
            return self._no_change()
        earliest, latest = found.changed_between
        when = f"around {self._time(found.changed_at)}"
        if latest - earliest > _VAGUE:
            when = f"at some time between {self._time(earliest)} and {self._time(latest)}"
        if found.cause == "segment":
            return self._segment(found.segments, found.overall, when)
        moved = f"The {self._name} {self._moved(found.overall)} {when}"
        if found.cause == "evaluator" and found.edit:
            return f"{moved}{self._edit(found.edit, found.overall)}"
        if found.cause == "traffic_mix":
            kind = found.segments[0]
            return (
                f"{moved} because the traffic changed: {_describe(kind)} went from"
                f" {percent(kind.share_before)} to {percent(kind.share_after)} of it"
            )
        return f"{moved}, and no one segment accounts for it{self._cleared_edit()}"

    def _no_change(self) -> str:
        found = self._diagnosis
        if not found.graded:
            return "There is too little data to tell: nothing was graded in this period"
        level = f"the {self._name} is {self._figure(found.value)} over {plural(found.graded, 'result')}"
        if found.status == "too_little_data":
            return f"There is too little data to tell whether anything changed: {level}"
        if found.unsteady:
            return f"No one change stands out: {level}, but it swings far more than chance explains"
        return f"Nothing changed: {level}, and no segment stands out"

    def _segment(self, segments: list[Segment], overall: Movement, when: str) -> str:
        first = segments[0]
        opposite = [each for each in segments if (each.change or 0) * (first.change or 0) < 0]
        others = f" (and {more} more)" if (more := len(segments) - len(opposite) - 1) else ""
        contrast = "".join(f"with {_describe(each)} it {self._moved(each)}; " for each in opposite)
        total = f"{contrast}overall it {self._moved(overall)}{self._cleared_edit()}"
        traffic = f"with {_describe(first)}{others}"
        if first.is_new:
            return (
                f"Traffic {traffic} appeared {when} with a {self._name} of {self._figure(first.after)},"
                f" against {self._figure(first.before)} before; {total}"
            )
        return f"The {self._name} of traffic {traffic} {self._moved(first)} {when}; {total}"

    def _edit(self, edit: Edit, overall: Movement) -> str:
        edited = f"the evaluator was edited (version {edit.from_version} to {edit.to_version})"
        if not edit.replay:
            return f", when {edited}{self._arrival()}"
        proof = (
            f"because {edited}: on the same traffic the old version gives"
            f" {self._figure(edit.replay.old)} and the new one {self._figure(edit.replay.new)}"
        )
        return (
            f", only partly {proof}{self._arrival()}" if _falls_short(edit.replay, overall) else f" {proof}"
        )

    def _arrival(self) -> str:
        """The other suspect, where an edit is not known to account for the whole change."""
        new = [segment for segment in self._diagnosis.segments if segment.is_new]
        return f"; traffic with {_describe(new[0])} appeared then too" if new else ""

    def _cleared_edit(self) -> str:
        edit = self._diagnosis.edit
        return f"; running both versions clears the edit to version {edit.to_version}" if edit else ""

    def _moved(self, movement: Movement) -> str:
        before, after = self._figure(movement.before), self._figure(movement.after)
        if before == after:
            return f"stayed at {after}"
        return f"{'rose' if (movement.change or 0) > 0 else 'fell'} from {before} to {after}"

    def _figure(self, value: float | None) -> str:
        if value is None:
            return "no result"
        if self._diagnosis.metric == "mean_score":
            return f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value:.3g}"
        return percent(value)

    def _time(self, at: datetime) -> str:
        local = at.astimezone(self._zone)
        return f"{local.day} {local:%b %H:%M %Z}"
