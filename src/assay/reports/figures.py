"""A report's figures. ClickHouse does the counting, so memory does not grow with the number of results."""

from dataclasses import dataclass
from datetime import datetime, timedelta, tzinfo
from functools import cached_property, partial

from assay.evaluations.evaluation import Evaluation
from assay.insights.coverage import Coverage, account_for
from assay.insights.diagnosis.failure_groups import Sides, failure_groups
from assay.insights.diagnosis.measure import Measure, badness
from assay.insights.diagnosis.models import Example, FailureGroup
from assay.insights.distribution import Distribution, distribution
from assay.insights.links import Links
from assay.insights.reasoning_groups import LONGEST_TEXT, mask
from assay.percent import percentage
from assay.reports.content import Metrics
from assay.results.period import EARLIEST, Period
from assay.results.query import ResultQuery, TimeColumn
from assay.results.rates import RANDOM_ORDER, Cell, Rate, cell_sql, rate_of
from assay.store.clickhouse.driver import ClickHouse
from assay.store.jobs import JobQueue
from assay.times import from_micros


@dataclass(frozen=True)
class Figures:
    clickhouse: ClickHouse
    evaluation: Evaluation
    period: Period
    links: Links
    live: bool
    """Take live results by when they were first scored. Otherwise all that count, by their target's time."""

    def metrics(self) -> Metrics:
        evaluation = self.evaluation
        rate, earlier = self._rates
        spread = distribution(self.clickhouse, evaluation, self._scope(self.period))
        earlier_spread = Distribution()
        if evaluation.output_type == "sentiment":
            earlier_spread = distribution(self.clickhouse, evaluation, self._scope(self.period.previous()))
        counts = _counts(rate, spread)
        earlier_counts = _counts(earlier, earlier_spread)
        return Metrics(
            output_type=evaluation.output_type,
            output_config=evaluation.output_config.model_dump(mode="json"),
            evaluation_version=evaluation.version,
            period_start=self.period.start,
            period_end=self.period.end,
            total_runs=sum(counts.values()),
            result_counts=counts,
            result_rates=_shares(counts),
            pass_rate=rate.pass_rate,
            interval=rate.interval,
            weighted=rate.weighted,
            skipped=rate.counts.skipped,
            negative_rate=rate.negative_rate,
            scores=spread.scores,
            categories=spread.categories,
            previous_total_runs=sum(earlier_counts.values()),
            previous_result_counts=earlier_counts,
            previous_result_rates=_shares(earlier_counts),
            previous_pass_rate=earlier.pass_rate,
            previous_negative_rate=earlier.negative_rate,
        )

    def coverage(self, jobs: JobQueue) -> Coverage:
        return account_for(self.clickhouse, jobs, self.evaluation, self.period).coverage

    def skip_reasons(self) -> dict[str, int]:
        skipped = self._scope(self.period).graded(self.evaluation.output_config, "skipped")
        sql = skipped.select("skip_reason, count() AS total", "GROUP BY skip_reason ORDER BY total DESC")
        return dict(self.clickhouse.rows(sql, tuple[str, int]))

    def failure_groups(self) -> list[FailureGroup]:
        """Of this period, with their trend since the one before."""
        after, before = (rate.graded for rate in self._rates)
        both = Period(self.period.previous().start, self.period.end, self.period.zone, self.period.open_ended)
        sides = Sides(self.period.sql(self._time_column), before, after)
        link = partial(self.links.target, self.evaluation.target)
        return later_side(failure_groups(self.clickhouse, self._scope(both), self._measure, sides, link))

    def sample(self, size: int, *, failing: bool) -> list[Example]:
        with_reasoning = self._scope(self.period).with_verdict().where("reasoning != ''")
        sql = with_reasoning.where(f"toBool({self._measure.sql}) = {failing}").select(
            f"target_id, trace_id, toUnixTimestamp64Micro(timestamp), leftUTF8(reasoning, {LONGEST_TEXT})",
            f"ORDER BY {RANDOM_ORDER} LIMIT {size}",
        )
        rows = self.clickhouse.rows(sql, tuple[str, str, int, str])
        return [
            Example(
                target_id=target_id,
                trace_id=trace_id or None,
                timestamp=from_micros(timestamp),
                reasoning=reasoning,
                url=self.links.target(self.evaluation.target, target_id, trace_id),
            )
            for target_id, trace_id, timestamp, reasoning in rows
        ]

    @cached_property
    def _rates(self) -> tuple[Rate, Rate]:
        return self._rate(self.period), self._rate(self.period.previous())

    @cached_property
    def _measure(self) -> Measure:
        return badness(self.evaluation.output_config)

    def _rate(self, period: Period) -> Rate:
        sql = self._scope(period).select(cell_sql(self.evaluation.output_config), "GROUP BY sampling_rate")
        return rate_of(self.clickhouse.rows(sql, Cell))

    @property
    def _time_column(self) -> TimeColumn:
        return "first_scored_at" if self.live else "timestamp"

    def _scope(self, period: Period) -> ResultQuery:
        results = ResultQuery.of(self.evaluation).within(period, self._time_column)
        return results.live() if self.live else results.counted()


def recent_period(
    clickhouse: ClickHouse, evaluation: Evaluation, now: datetime, length: timedelta, zone: tzinfo
) -> Period:
    """The last `length` before `now`. If no result is that recent, it begins `length` before the newest."""
    sql = (
        ResultQuery.of(evaluation).counted().unmerged().select("toUnixTimestamp64Micro(maxOrNull(timestamp))")
    )
    [(micros,)] = clickhouse.rows(sql, tuple[int | None])
    newest = now if micros is None else from_micros(micros)
    is_recent = newest >= now - length
    start = now - length if is_recent else newest - length
    return Period(max(start, EARLIEST), now, zone, open_ended=True)


def later_side(groups: list[FailureGroup]) -> list[FailureGroup]:
    """The groups as they are after a comparison's split: new and growing ones first, then by size."""
    later = [
        with_examples(group, group.examples[: group.after_count]).model_copy(
            update={"count": group.after_count}
        )
        for group in groups
        if group.after_count
    ]
    return sorted(later, key=lambda group: (group.trend not in ("new", "growing"), -group.count))


def with_examples(group: FailureGroup, examples: list[Example]) -> FailureGroup:
    """The pattern is made anew from an example, so that an erasure can tell whose reasoning it holds."""
    examples = sorted(examples, key=lambda example: mask(example.reasoning) != group.pattern)
    pattern = mask(examples[0].reasoning) if examples else "The quoted reasoning was erased."
    return group.model_copy(update={"pattern": pattern, "examples": examples})


def _counts(rate: Rate, spread: Distribution) -> dict[str, int]:
    return spread.sentiment or rate.counts.model_dump(exclude={"skipped"})


def _shares(counts: dict[str, int]) -> dict[str, float]:
    total = sum(counts.values())
    return {name: percentage(count / total) for name, count in counts.items()} if total else {}
