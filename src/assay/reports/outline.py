"""Puts a message into words, in a form that each channel can set in its own markup."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Literal
from zoneinfo import ZoneInfo

from assay.evaluations.kinds import KINDS
from assay.insights.coverage import Coverage
from assay.insights.diagnosis.models import Example, FailureGroup
from assay.insights.distribution import Scores
from assay.percent import percent
from assay.reports.content import Content, Metrics, Narrative
from assay.results.intervals import rate_difference
from assay.results.period import EARLIEST
from assay.wording import plural

# Controls, and the marks that turn the direction of the text around.
_INVISIBLE = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_CITATION = re.compile(r"\[(\d+)\]")
_MOST_BARS = 10
_LONGEST_QUOTE = 280


@dataclass(frozen=True)
class TextSpan:
    text: str
    """Anyone's text, so a channel must escape it."""
    strong: bool = False
    url: str | None = None
    """Always one of Assay's own pages."""


@dataclass(frozen=True)
class Line:
    spans: Sequence[TextSpan]
    style: Literal["paragraph", "item", "note"] = "paragraph"


@dataclass(frozen=True)
class Figure:
    label: str
    value: str
    note: str = ""
    share: float | None = None
    """Of the largest in its part, where it can be drawn as a bar."""


@dataclass(frozen=True)
class OutlinePart:
    title: str
    figures: Sequence[Figure] = ()
    lines: Sequence[Line] = ()
    leads: bool = False


def outline(content: Content) -> list[OutlinePart]:
    metrics = content.metrics
    parts = [
        _opening(content),
        *([_results(metrics)] if metrics else []),
        OutlinePart("Summary", lines=list(_narrative(content.narrative)) if content.narrative else []),
        _failures(content),
        *([_spread(metrics)] if metrics else []),
        OutlinePart("Coverage" if content.coverage else "Notes", lines=list(_closing(content))),
    ]
    return [part for part in parts if part.figures or part.lines]


def title_of(metrics: Metrics) -> str:
    name, rate, before = _rate(metrics)
    if rate is None:
        return "Nothing was graded" if metrics.total_runs + metrics.skipped else "No results in this period"
    change = round(rate - before, 1) if before is not None and _differ(metrics, before, rate) else 0
    moved = f", {'up' if change > 0 else 'down'} {abs(change):.1f} points" if change else ""
    return f"{name} {percent(rate)}{moved}"


def _differ(metrics: Metrics, before: float, rate: float) -> bool:
    """By more than chance: a title must not cry "down 8 points" against a period with one result."""
    earlier = metrics.previous_total_runs - metrics.previous_result_counts.get("na", 0)
    low, high = rate_difference(before / 100, earlier, rate / 100, _graded(metrics))
    return low > 0 or high < 0


def _graded(metrics: Metrics) -> int:
    return metrics.total_runs - metrics.result_counts.get("na", 0)


def period_of(content: Content) -> str:
    metrics = content.metrics
    return _period_text(metrics.period_start, metrics.period_end, content.timezone) if metrics else ""


def _period_text(start: datetime, end: datetime, zone: str) -> str:
    start, end = start.astimezone(ZoneInfo(zone)), end.astimezone(ZoneInfo(zone))
    if start <= EARLIEST:
        return f"everything up to {end.day} {end:%b %Y %H:%M %Z}"
    if start.date() == end.date():
        return f"{end.day} {end:%b %Y}, {start:%H:%M} to {end:%H:%M %Z}"
    year = f" {start.year}" if start.year != end.year else ""
    return f"{start.day} {start:%b}{year} {start:%H:%M} to {end.day} {end:%b %Y %H:%M %Z}"


def one_line(text: str, limit: int | None = None) -> str:
    text = _INVISIBLE.sub("", re.sub(r"\s+", " ", text))
    return text if limit is None or len(text) <= limit else text[: limit - 1] + "…"


def _line(text: str, style: Literal["paragraph", "item", "note"] = "paragraph") -> Line:
    return Line([TextSpan(one_line(text))], style)


def _opening(content: Content) -> OutlinePart:
    lines = [_line(content.lead)] if content.lead else []
    if found := content.diagnosis:
        window = _period_text(found.date_from, found.date_to, content.timezone)
        label = [TextSpan("Diagnosis:", strong=True), TextSpan(" ")] if content.lead else []
        lines.append(Line([*label, TextSpan(one_line(found.headline))]))
        lines.append(_line(f"This diagnosis covers {window}.", "note"))
    return OutlinePart("What happened" if content.lead else "What changed", lines=lines, leads=True)


def _rate(metrics: Metrics) -> tuple[str, float | None, float | None]:
    if metrics.output_type == "sentiment":
        return "Negative share", metrics.negative_rate, metrics.previous_negative_rate
    return "Pass rate", metrics.pass_rate, metrics.previous_pass_rate


def _results(metrics: Metrics) -> OutlinePart:
    (name, rate, before), counts = _rate(metrics), metrics.result_counts
    bad = "negative" if metrics.output_type == "sentiment" else "fail"
    graded = _graded(metrics)
    interval = "95% interval {} to {}".format(*map(percent, metrics.interval)) if metrics.interval else ""
    earlier = plural(metrics.previous_total_runs, "result") if metrics.previous_total_runs else "no results"
    figures = [
        Figure(name, percent(rate), interval if graded else "nothing graded"),
        Figure("Period before", percent(before), earlier),
        Figure("Failed" if bad == "fail" else "Negative", f"{counts[bad]:,}", f"of {graded:,} graded"),
    ]
    others = {"passed": counts.get("pass"), "did not apply": counts.get("na"), "skipped": metrics.skipped}
    told = ", ".join(f"{count:,} {fate}" for fate, count in others.items() if count)
    weighted = "Targets were sampled at different rates, and the rate is weighted to match."
    note = " ".join(filter(None, [told and f"{told}.", _rule(metrics), weighted * metrics.weighted]))
    return OutlinePart("Results", figures, [_line(note, "note")] if note else [])


def _rule(metrics: Metrics) -> str:
    match metrics.output_config:
        case {"passing_rule": {"operator": operator, "threshold": threshold}}:
            return f"A score of {threshold:g} or {'more' if operator == 'gte' else 'less'} passes."
        case {"passing_rule": {"categories": keys}}:
            return f"Passing categories: {', '.join(keys)}." if keys else "Only an empty result passes."
        case {"true_is_failure": True}:
            return "A result of true counts as a failure."
    return ""


def _narrative(narrative: Narrative) -> Iterator[Line]:
    for paragraph in narrative.paragraphs:
        pieces = _CITATION.split(one_line(paragraph.removeprefix("- ")))
        spans = [
            TextSpan(f"[{piece}]", url=narrative.cited[int(piece) - 1].url)
            if position % 2
            else TextSpan(piece)
            for position, piece in enumerate(pieces)
        ]
        yield Line(spans, "item" if paragraph.startswith("- ") else "paragraph")
    yield _line(f"Written by {narrative.model} from the figures and a sample of the results.", "note")


def _failures(content: Content) -> OutlinePart:
    metrics, groups = content.metrics, content.failure_groups
    negative = metrics is not None and metrics.output_type == "sentiment"
    total = metrics.result_counts["negative" if negative else "fail"] if metrics else 0
    notes = []
    if any(group.count > 1 for group in groups):
        notes.append("Each line quotes one result of its group.")
    if (rest := total - sum(group.count for group in groups)) > 0:
        notes.append(f"Smaller groups hold {rest:,} more.")
    lines = [_group(group, content) for group in groups] + [_line(" ".join(notes), "note")] * bool(notes)
    return OutlinePart("Negative messages" if negative else "Failures by reasoning", lines=lines)


def _group(group: FailureGroup, content: Content) -> Line:
    trend = f" ({group.trend})" if group.trend != "steady" else ""
    quote = group.examples[0].reasoning if group.examples else group.pattern
    said = one_line(quote, _LONGEST_QUOTE).strip() or "No reasoning was given."
    spans = [TextSpan(f"{group.count:,}×{trend}", strong=True), TextSpan(f" {said}")]
    for example in group.examples:
        spans += [TextSpan(" "), TextSpan(_name(example, content), url=example.url)]
    return Line(spans, "item")


def _name(example: Example, content: Content) -> str:
    if KINDS[content.evaluation_target].spans_traces:
        return f"{content.evaluation_target}\N{NO-BREAK SPACE}{one_line(example.target_id)[:8]}"
    return f"trace\N{NO-BREAK SPACE}{one_line(example.trace_id or example.target_id)[:8]}"


def _spread(metrics: Metrics) -> OutlinePart:
    if scores := metrics.scores:
        note = (
            f"Mean {scores.mean:.4g}, median {scores.median:.4g}, from {scores.min:.4g} to {scores.max:.4g}."
        )
        return OutlinePart("Scores", _bars(_coarse(scores), scores.count), [_line(note, "note")])
    graded = _graded(metrics)
    if metrics.output_type == "sentiment":
        return OutlinePart("Sentiment", _bars(list(metrics.result_counts.items()), graded))
    labels = {option["key"]: option["label"] for option in metrics.output_config.get("options", [])}
    common = sorted((metrics.categories or {}).items(), key=lambda pair: -pair[1])[:_MOST_BARS]
    return OutlinePart(
        "Categories", _bars([(labels.get(key, key), count) for key, count in common if count], graded)
    )


def _coarse(scores: Scores) -> list[tuple[str, int]]:
    """The histogram in few enough bars for a message."""
    bins = scores.histogram
    if bins[-1].low == scores.max and len(bins) <= _MOST_BARS + 1:
        return [(f"{each.low:g}", each.count) for each in bins]
    pairs = [bins[start : start + 2] for start in range(0, len(bins), 2)]
    whole = bins[-1].low == scores.max
    return [
        (f"{pair[0].low:.4g} to {pair[-1].low if whole else pair[-1].high:.4g}", sum(b.count for b in pair))
        for pair in pairs
    ]


def _bars(counts: Sequence[tuple[str, int]], total: int) -> list[Figure]:
    most = max((count for _, count in counts), default=0)
    return [
        Figure(one_line(label, 60), f"{count:,}", percent(100 * count / total), count / most)
        for label, count in (counts if most and total else ())
    ]


def _closing(content: Content) -> Iterator[Line]:
    if content.coverage:
        yield _line(_coverage(content.coverage, content.evaluation_target))
    if content.skip_reasons:
        reasons = (
            f"{reason.replace('_', ' ')} ({count:,})" for reason, count in content.skip_reasons.items()
        )
        yield _line(f"Reasons for skipping: {', '.join(reasons)}.")
    for note in content.notes:
        yield _line(note, "note")


def _coverage(coverage: Coverage, noun: str) -> str:
    if not coverage.seen:
        return f"No {noun} dated in this period has arrived."
    buckets = sorted(coverage.model_dump(exclude={"seen"}).items(), key=lambda pair: -pair[1])
    told = ", ".join(f"{count:,} {bucket.replace('_', ' ')}" for bucket, count in buckets if count)
    return f"{plural(coverage.seen, noun)} dated in this period: {told}."
