"""The time and memory of a report over a million results, and what early looks do to an alert.

    python -m benchmarks.report [RESULTS]

The traffic is that of the diagnosis benchmark. A report includes its diagnosis, and calls no model.
"""

import random
import sys
import time
import tracemalloc
from contextlib import closing
from datetime import timedelta
from statistics import median

from assay.evaluations.definition import Definition
from assay.insights.statistics.sequential import Monitor
from assay.operations.services import Services
from assay.reports.alerts.rates import Hour, cannot_wait
from assay.reports.configuration import ReportDefinition
from assay.reports.messages import Brief
from assay.results.query import ResultQuery
from assay.settings import Settings
from assay.times import now
from benchmarks.diagnosis import fill
from benchmarks.harness import print_table, scratch_folder
from benchmarks.pages import best_time

MONTHS = 100
MONTH = 720


def time_reports(services: Services, count: int) -> None:
    store, reporting = services.store, services.reporting
    definition = Definition(name="Check", evaluation_type="hog", evaluation_config={"source": "return true"})
    evaluation = services.evaluations.create(1, definition, "benchmark")
    fill(store.clickhouse, evaluation, count)
    store.clickhouse.execute("""
        ALTER TABLE results UPDATE live_decision = 'selected', first_scored_at = created_at WHERE true
        SETTINGS mutations_sync = 1
    """)
    report = reporting.reports.create(ReportDefinition(evaluation=evaluation.id), evaluation, "benchmark")

    def write() -> None:
        week = {"period_start": now() - timedelta(days=7), "period_end": now()}
        with store.database.write() as connection:
            id = reporting.messages.enqueue(
                connection, report, "report", Brief(), trigger="scheduled", **week
            )
        reporting.writing.wake()
        while not (content := reporting.messages.get(1, id).content):
            time.sleep(0.05)
        assert content.metrics.total_runs == count and content.diagnosis.cause == "segment", content

    counting = ResultQuery.of(evaluation).select("countIf(result), count()")
    floor = best_time(lambda: store.clickhouse.query(counting, "JSONCompact"), 9)
    ours = best_time(write, 3)
    tracemalloc.start()
    write()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    print_table(
        [f"{count:,} results", "clock", "CPU", "peak Python memory"],
        [
            ["counting query", *(f"{ms:.0f} ms" for ms in floor), ""],
            ["report", *(f"{ms:.0f} ms" for ms in ours), f"{peak / 2**20:.0f} MB"],
            ["ratio", *(f"{ours[at] / floor[at]:.0f}x" for at in (0, 1)), ""],
        ],
    )


def first_alarm(
    luck: random.Random, rates: list[float], *, early: bool, wobble: bool = False
) -> float | None:
    """Hours until the alarm, at 100 results an hour. With `early`, every failure brings a look."""
    monitor = Monitor()
    for hour, rate in enumerate(rates):
        rate = luck.betavariate(98 * rate, 98 * (1 - rate)) if wobble else rate  # this doubles the variance
        failures = [result for result in range(1, 101) if luck.random() < rate]
        for bad, seen in enumerate(failures if early else (), start=1):
            if cannot_wait(monitor, [Hour(0, seen - bad, bad)]) and monitor.usual_rate is not None:
                return hour + seen / 100
        if monitor.observe(100 - len(failures), len(failures)) == "alarm":
            return hour + 1
    return None


def simulate_alerts(months: int) -> None:
    def false_alarms(early: bool, wobble: bool) -> str:
        alarms = [
            first_alarm(random.Random(n), [0.05] * MONTH, early=early, wobble=wobble) for n in range(months)
        ]
        return f"{100 * sum(alarm is not None for alarm in alarms) / months:.1f}%"

    def delay(early: bool, rate: float) -> str:
        alarms = [
            first_alarm(random.Random(n), [0.05] * 100 + [rate] * 100, early=early) for n in range(months)
        ]
        return f"{60 * (median(alarm or 200 for alarm in alarms) - 100):.0f} min"

    both = (False, True)
    print_table(
        [f"{months} trials", "finished hours only", "with early looks"],
        [
            ["months with a false alarm", *(false_alarms(early, False) for early in both)],
            ["the same with doubled variance", *(false_alarms(early, True) for early in both)],
            *(
                [f"median time to see 5% become {rate:.0%}", *(delay(early, rate) for early in both)]
                for rate in (0.1, 1)
            ),
        ],
    )


def main() -> None:
    with scratch_folder() as folder, closing(Services(Settings(data=folder))) as services:
        time_reports(services, int(sys.argv[1]) if sys.argv[1:] else 1_000_000)
    simulate_alerts(MONTHS)


if __name__ == "__main__":
    main()
