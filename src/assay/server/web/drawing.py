"""The geometry of what pages draw: lines, charts, waterfalls and diffs."""

import difflib
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime, tzinfo
from itertools import pairwise
from operator import attrgetter
from typing import Any, NamedTuple

from assay.evaluations.definition import EvaluatorSpec
from assay.evaluations.evaluation import Evaluation
from assay.insights.diagnosis import Diagnosis
from assay.insights.summary import Point, Trend
from assay.insights.trace_model import Trace, TraceNode
from assay.operations.samples import Trial
from assay.percent import percent
from assay.server.web.formats import day_and_time, number
from assay.server.web.forms import value_text
from assay.wording import plural

_LEAST_SPREAD = 10
"""Percentage points that a sparkline spans at least, so that noise does not look like a change."""


class Metric(NamedTuple):
    field: str
    """Of a Rate."""
    name: str
    is_percent: bool


def metric_of(evaluation: Evaluation) -> Metric:
    """The one figure that stands for an evaluation."""
    if evaluation.output_config.has_rule:
        return Metric("pass_rate", "Pass rate", True)
    if evaluation.output_type == "sentiment":
        return Metric("negative_rate", "Negative share", True)
    if evaluation.output_type == "numeric":
        return Metric("mean_score", "Mean score", False)
    return Metric("total", "Results", False)


def sparkline(series: Sequence[Point], metric: Metric, width: int, height: int) -> str:
    """An SVG path. A point without neighbours is a dot."""
    values = [getattr(point, metric.field) if point.total else None for point in series]
    if not (known := [value for value in values if value is not None]):
        return ""
    spread = max(max(known) - min(known), _LEAST_SPREAD if metric.is_percent else abs(known[0]) / 10) or 1
    middle = max(known) / 2 + min(known) / 2
    step = (width - 4) / max(1, len(values) - 1)
    path = []
    joined = False
    for position, value in enumerate(values):
        if value is not None:
            at = f"{2 + position * step:.1f} {height / 2 - (value - middle) / spread * (height - 4):.1f}"
            path.append(f"L{at}" if joined else f"M{at}h0")
        joined = value is not None
    return "".join(path)


def chart(trend: Trend, metric: Metric, zone: tzinfo) -> dict[str, Any]:
    """What `chart.js` draws. A point stands in the middle of its time, so that marks fall in order."""
    series = trend.series
    edges = [trend.date_from, *(point.start for point in series[1:]), trend.date_to]
    whole_days = all(point.start.hour == point.start.minute == 0 for point in series)
    return {
        "percent": metric.is_percent,
        "range": [wall_clock(edge, zone) for edge in (trend.date_from, trend.date_to)],
        "times": [wall_clock(start + (end - start) / 2, zone) for start, end in pairwise(edges)],
        "values": [getattr(point, metric.field) for point in series],
        "lows": [point.interval and point.interval[0] for point in series],
        "highs": [point.interval and point.interval[1] for point in series],
        "labels": [_label(point, metric, whole_days) for point in series],
    }


def _label(point: Point, metric: Metric, whole_days: bool) -> list[str]:
    when = day_and_time(point.start).partition(",")[0] if whole_days else day_and_time(point.start)
    value = (percent if metric.is_percent else number)(getattr(point, metric.field))
    interval = f", {' to '.join(map(percent, point.interval))}" if point.interval else ""
    return [when, value, plural(point.total, "result") + interval]


def wall_clock(instant: datetime, zone: tzinfo) -> str:
    """plotly knows no time zones."""
    return f"{instant.astimezone(zone):%Y-%m-%d %H:%M:%S}"


def marks(diagnosis: Diagnosis, zone: tzinfo) -> dict[str, Any]:
    """The chart's upright lines. The version that the period begins with needs none."""
    return {
        "versions": [(mark.version, wall_clock(mark.at, zone)) for mark in diagnosis.versions[1:]],
        "changed": diagnosis.changed_at and wall_clock(diagnosis.changed_at, zone),
    }


def tone_of(trend: Trend) -> str:
    """A change is coloured only where the two periods' intervals are apart."""
    if not (trend.interval and trend.previous.interval):
        return ""
    low, high = trend.interval
    earlier_low, earlier_high = trend.previous.interval
    if high < earlier_low:
        return "bad"
    return "good" if low > earlier_high else ""


def changed_trials(trials: Sequence[Trial], earlier: Mapping[str, Trial]) -> list[Trial]:
    verdict = attrgetter("outcome", "result", "score", "categories")
    return [each for each in trials if verdict(each) != verdict(earlier.get(each.sample_id, each))]


def is_number(value: object) -> bool:
    return type(value) in (int, float)


def share(part: float, whole: float) -> float:
    return round(min(100, max(0, 100 * part / whole)), 4) if whole else 0


class TimelineRow(NamedTuple):
    node: TraceNode
    depth: int
    start: float
    """Per cent of the trace's time, as is `length`."""
    length: float


def waterfall(trace: Trace) -> list[TimelineRow]:
    starts = {event.id: event.started_at.timestamp() for event in trace.events}
    nodes = list(_flattened(trace.tree, starts, 0))
    first = min(starts.values(), default=0)
    whole = max((starts[node.id] + (node.latency or 0) for node, _ in nodes), default=0) - first
    return [
        TimelineRow(node, depth, share(starts[node.id] - first, whole), share(node.latency or 0, whole))
        for node, depth in nodes
    ]


def _flattened(
    nodes: Sequence[TraceNode], starts: dict[str, float], depth: int
) -> Iterator[tuple[TraceNode, int]]:
    for node in sorted(nodes, key=lambda node: starts[node.id]):
        yield node, depth
        yield from _flattened(node.children, starts, depth + 1)


Diff = list[tuple[str, str]]
"""Lines, each with its kind: added, removed or same."""


def changes(before: EvaluatorSpec | None, after: EvaluatorSpec) -> list[Diff]:
    """Of the source or prompt, and of the settings. A first version is shown whole."""
    if before is None:
        return [[("same", line) for line in lines] for lines in _as_lines(after) if lines]
    return list(filter(None, map(_diff, _as_lines(before), _as_lines(after))))


def _as_lines(spec: EvaluatorSpec) -> tuple[list[str], list[str]]:
    fields = spec.model_dump(mode="json", exclude_none=True)
    config = fields.pop("evaluation_config")
    text = config.pop(spec.evaluator_type.text_field, "")
    settings = {name: value for name, value in config.items() if name in spec.evaluator_type.settings}
    other_lines = [f"{name}: {value_text(value)}" for name, value in (fields | settings).items() if value]
    return text.split("\n") if text else [], other_lines


def _diff(before: list[str], after: list[str]) -> Diff:
    kinds = {"+": "added", "-": "removed", " ": "same"}
    lines = list(difflib.unified_diff(before, after, lineterm=""))[3:]
    return [(kinds[line[0]], line[1:]) if line[0] in kinds else ("same", "⋯") for line in lines]
