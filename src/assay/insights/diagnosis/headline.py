"""Says a diagnosis in one sentence."""

import json
from datetime import datetime, tzinfo

from assay.insights.diagnosis.models import Diagnosis, Edit, Movement, Segment
from assay.percent import percent
from assay.wording import plural


def headline(diagnosis: Diagnosis, name: str, zone: tzinfo) -> str:
    """`name` is what the metric is called, such as "pass rate"."""
    return _Sentence(diagnosis, name, zone).whole() + "."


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


class _Sentence:
    def __init__(self, diagnosis: Diagnosis, name: str, zone: tzinfo) -> None:
        self._diagnosis, self._name, self._zone = diagnosis, name, zone

    def whole(self) -> str:
        found = self._diagnosis
        if not (found.overall and found.changed_at):
            return self._no_change()
        when = f"around {self._time(found.changed_at)}"
        if found.ended_at:
            when = f"between {self._time(found.changed_at)} and {self._time(found.ended_at)}"
        if found.cause == "segment":
            return self._segment(found.segments, found.overall, when)
        moved = f"The {self._name} {self._moved(found.overall)} {when}"
        if found.cause == "evaluator" and found.edit:
            return f"{moved}{self._edit(found.edit)}"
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
        return f"Nothing changed: {level}, and no segment stands out"

    def _segment(self, segments: list[Segment], overall: Movement, when: str) -> str:
        first = segments[0]
        others = f" (and {len(segments) - 1} more)" if len(segments) > 1 else ""
        total = f"overall it {self._moved(overall)}{self._cleared_edit()}"
        traffic = f"with {_describe(first)}{others}"
        if first.is_new:
            return (
                f"Traffic {traffic} appeared {when} with a {self._name} of {self._figure(first.after)},"
                f" against {self._figure(first.before)} before; {total}"
            )
        return f"The {self._name} of traffic {traffic} {self._moved(first)} {when}; {total}"

    def _edit(self, edit: Edit) -> str:
        versions = f"(version {edit.from_version} to {edit.to_version})"
        if not edit.replay:
            return f", when the evaluator was edited {versions}"
        return (
            f" because the evaluator was edited {versions}: on the same traffic the old version gives"
            f" {self._figure(edit.replay.old)} and the new one {self._figure(edit.replay.new)}"
        )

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
