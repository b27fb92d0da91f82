"""Feeds an evaluation's live results to the sequential detector, each of them once."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import msgspec

from assay.evaluations.evaluation import Evaluation
from assay.insights.diagnosis.measure import badness
from assay.insights.statistics.sequential import Monitor
from assay.reports.alerts.configuration import Alert
from assay.reports.clock import is_ahead
from assay.reports.watermark import LONGEST_WAIT
from assay.results.period import Period
from assay.results.query import ResultQuery
from assay.results.rates import WEIGHT
from assay.store.clickhouse.driver import ClickHouse
from assay.times import MINUTE, to_micros

HOUR = timedelta(hours=1)
_HISTORY_HOURS = 168
# An unfinished hour is looked at again and again, so it must be convincing alone, and with part of its
# results left out.
_EARLY_WEIGHT = 0.75
_FIRST_BASELINE = 100


class Hour(NamedTuple):
    """Conversations, each split by the share of its results that were bad."""

    number: int
    good: float
    bad: float


class AlertMemory(msgspec.Struct):
    rule: str
    """What counted as bad, and the bound. When that changes, the history is read again."""
    observed_until: datetime
    monitor: Monitor
    recovered: bool = False
    """The last incident ended in a recovery, and did not merely become the usual."""


@dataclass(frozen=True)
class Rates:
    clickhouse: ClickHouse
    evaluation: Evaluation
    alert: Alert

    def observe(self, closed: datetime) -> AlertMemory | None:
        """The alert's memory after the results up to `closed`. None if there is nothing new to keep."""
        memory = self._memory(closed)
        # An alert that has seen nothing for a while has saved nothing, and may be far behind.
        whole = (closed - memory.observed_until) // HOUR
        start = memory.observed_until + max(0, whole - _HISTORY_HOURS) * HOUR
        hour_began = memory.observed_until + max(0, whole) * HOUR
        if finished := self._hours(start, hour_began):
            _feed(memory, finished, (hour_began - start) // HOUR, hour_began)
        unfinished = self._hours(hour_began, closed)
        if unfinished and cannot_wait(memory.monitor, unfinished):
            _feed(memory, unfinished, 1, closed)
            return memory
        return memory if finished or self._saved(closed) is None else None

    def _saved(self, closed: datetime) -> AlertMemory | None:
        saved = msgspec.convert(self.alert.memory, AlertMemory | None)
        if saved is None or saved.rule != self._rule:
            return None
        # What a clock that was ahead has saved would make it pass over every result until that time.
        return None if is_ahead(saved.observed_until, closed + LONGEST_WAIT) else saved

    def _memory(self, closed: datetime) -> AlertMemory:
        threshold = self.alert.threshold
        monitor = Monitor(bound=None if threshold is None else threshold / 100)
        return self._saved(closed) or AlertMemory(
            self._rule, closed - _HISTORY_HOURS * HOUR, monitor, recovered=True
        )

    @property
    def _rule(self) -> str:
        return f"{self._is_bad} {self.alert.threshold}"

    @property
    def _is_bad(self) -> str:
        if self.alert.kind == "skips":
            return "state = 'skipped'"
        return badness(self.evaluation.output_config).sql

    def _hours(self, start: datetime, end: datetime) -> list[Hour]:
        """Results that were scored hours late, as after a pause, are put in the order that they happened."""
        if start >= end:
            return []
        hour = 60 * MINUTE
        results = ResultQuery.of(self.evaluation).live().within(Period(start, end, UTC), by="first_scored_at")
        if self.alert.kind != "skips":
            results = results.with_verdict()
        # Results of one conversation fail together, so the inner query makes each conversation one case.
        rows = self.clickhouse.rows(
            f"""
            SELECT hour, pow(sum(weight), 2) / sum(weight * weight), sum(weight * bad) / sum(weight) FROM (
                WITH toUnixTimestamp64Micro(first_scored_at) AS scored
                SELECT intDiv(scored - {to_micros(start)}, {hour})
                        - intDiv(greatest(0, scored - toUnixTimestamp64Micro(timestamp)), {hour}) AS hour,
                    avg({WEIGHT}) AS weight, avg({self._is_bad}) AS bad
                FROM {results.source}
                GROUP BY hour,
                    cityHash64(multiIf(session_id != '', session_id, trace_id != '', trace_id, target_id))
            ) GROUP BY hour ORDER BY hour
            """,
            tuple[int, float, float],
        )
        return [Hour(number, size * (1 - share), size * share) for number, size, share in rows]


def cannot_wait(monitor: Monitor, hours: Sequence[Hour]) -> bool:
    """Whether an unfinished hour decides an incident by itself, or gives a new alert its first baseline."""
    if monitor.bound is None and monitor.usual_rate is None:
        return sum(hour.good + hour.bad for hour in hours) >= _FIRST_BASELINE
    trial = replace(monitor, evidence=[0.0] * len(monitor.evidence), recovery=0)
    for hour in hours:
        trial.observe(hour.good * _EARLY_WEIGHT, hour.bad * _EARLY_WEIGHT)
    return trial.alarmed != monitor.alarmed


def _feed(memory: AlertMemory, hours: Sequence[Hour], count: int, until: datetime) -> None:
    """Also the hours without results, which date an incident."""
    by_number = {hour.number: hour for hour in hours}
    earliest = max(min(hours[0].number, 0), -_HISTORY_HOURS)
    for number in sorted({*by_number, *range(earliest, count)}):
        _, good, bad = by_number.get(number, (number, 0, 0))
        if signal := memory.monitor.observe(good, bad):
            memory.recovered = signal == "recovery"
    memory.observed_until = until
