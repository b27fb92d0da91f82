"""Groups a period's failures by their reasoning, and says which groups are new or growing."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple

from assay.insights.diagnosis.measure import Measure
from assay.insights.diagnosis.models import Example, FailureGroup
from assay.insights.reasoning_groups import LONGEST_TEXT, group_reasonings
from assay.results.intervals import rate_difference
from assay.results.query import ResultQuery
from assay.store.clickhouse.driver import ClickHouse
from assay.times import from_micros

Link = Callable[[str, str], str]
"""From a target's id and its trace's to the address of its page."""

MOST_GROUPS = 10
MOST_WORDINGS = 1500


class _Case(NamedTuple):
    is_after: bool
    timestamp: int
    target_id: str
    trace_id: str
    reasoning: str


class _Wording(NamedTuple):
    total: int
    after: int
    priority: float
    latest: list[_Case]


@dataclass(frozen=True)
class Sides:
    """How the period is split for the comparison."""

    is_after: str
    """SQL."""
    before: int
    after: int
    """Graded results on each side."""


def failure_groups(
    clickhouse: ClickHouse, results: ResultQuery, measure: Measure, sides: Sides, link: Link
) -> list[FailureGroup]:
    """The new and the growing come first, by how many failures they added."""
    wordings = _wordings(clickhouse, results, measure, sides)
    texts = [wording.latest[0].reasoning for wording in wordings[:MOST_WORDINGS]]
    # Past the limit this is a priority sample: common wordings are exact, and rare ones stand for others.
    least = wordings[MOST_WORDINGS].priority if len(wordings) > MOST_WORDINGS else 0
    groups = []
    for group in group_reasonings(texts, [wording.total for wording in wordings[:MOST_WORDINGS]]):
        members = [wordings[member] for member in group.members]
        total = round(sum(max(each.total, least) for each in members))
        after = round(sum(each.after * max(1, least / each.total) for each in members))
        cases = sorted((case for each in members for case in each.latest), reverse=True)[:2]
        groups.append(
            FailureGroup(
                pattern=group.pattern,
                count=total,
                before_count=total - after,
                after_count=after,
                trend=_trend(total - after, after, sides, group.count / total),
                examples=[_example(case, link) for case in cases],
            )
        )

    def rank(group: FailureGroup) -> tuple[float, int]:
        added = group.after_count - group.before_count * sides.after / max(sides.before, 1)
        return added if group.trend in ("new", "growing") else 0, group.count

    return sorted(groups, key=rank, reverse=True)[:MOST_GROUPS]


def _wordings(clickhouse: ClickHouse, results: ResultQuery, measure: Measure, sides: Sides) -> list[_Wording]:
    """Reasonings that differ only in their digits are one wording. Each comes with its two latest cases."""
    failures = results.with_verdict().where(measure.sql)
    return clickhouse.rows(
        f"""
        WITH if(reasoning = '', arrayStringConcat(categories, ', '), reasoning) AS said,
            leftUTF8(said, {LONGEST_TEXT}) AS text,
            toBool({sides.is_after}) AS is_after,
            cityHash64(translate(text, '123456789', '000000000')) AS wording
        SELECT count() AS total, countIf(is_after), total / ((wording + 1.0) / {2.0**64}) AS priority,
            arrayMap(c -> (toBool(NOT c.1), -c.2, c.3, c.4, c.5), groupArraySorted(2)(
                (NOT is_after, -toUnixTimestamp64Micro(timestamp), target_id, trace_id, text)
            ))
        FROM {failures.source}
        GROUP BY wording ORDER BY priority DESC LIMIT {MOST_WORDINGS + 1}
        SETTINGS output_format_json_named_tuples_as_objects = 0
        """,
        _Wording,
    )


def _trend(
    before: int, after: int, sides: Sides, seen: float
) -> Literal["new", "growing", "steady", "shrinking"]:
    """`seen` is the share of the group's count that was read, not estimated."""
    if not sides.before or not sides.after:
        return "steady"
    was, now = before / sides.before, after / sides.after
    # Half the counts make it about a 99.5% interval, since many groups are looked at.
    low, high = rate_difference(was, sides.before * seen / 2, now, sides.after * seen / 2)
    if low > 0 and now > 1.3 * was and after * seen >= 3:
        return "growing" if before else "new"
    return "shrinking" if high < 0 and was > 1.3 * now else "steady"


def _example(case: _Case, link: Link) -> Example:
    return Example(
        target_id=case.target_id,
        trace_id=case.trace_id or None,
        timestamp=from_micros(case.timestamp),
        reasoning=case.reasoning,
        url=link(case.target_id, case.trace_id),
    )
