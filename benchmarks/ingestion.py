"""Generations a second until their results are queryable, beside MLflow taking in the same text.

python -m benchmarks.ingestion [--seconds 30] [--runs 3] [--only sdk] [--corpus FILE...]
"""

import argparse
import itertools
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, fields
from statistics import median, quantiles

from benchmarks import mlflow_peer, text
from benchmarks.harness import Usage, assay_server, print_table
from benchmarks.sending import OTLP, SDK, Sender
from benchmarks.workload import BATCH, EVALUATORS, describe, otlp_batches, sdk_batches
from tests.support.client import eventually

_SENDERS = 4


@dataclass
class Measured:
    events: int
    per_second: float
    cpu_micros_each: float
    generator_micros_each: float
    """The CPU time of this process, which takes it from the same cores."""
    peak_memory_mb: float

    def __str__(self):
        cpu = f"{self.cpu_micros_each:.0f} µs (load generator {self.generator_micros_each:.1f})"
        return f"{self.per_second:,.0f}/s, {cpu}, {self.peak_memory_mb:.0f} MB"


@dataclass
class Run:
    """The machine's speed drifts, so each run has its own figure for MLflow."""

    mlflow_per_second: float | None
    measured: dict[str, Measured] = field(default_factory=dict)
    delays: list[float] = field(default_factory=list)


def measure(server, work):
    """`work(watch)` returns how many events it saw through, and calls `watch` now and then."""
    usage, peak = Usage(server.process.pid), [0]
    cpu, own_cpu, began = usage.cpu_seconds(), time.process_time(), time.perf_counter()
    events = work(lambda: peak.append(usage.memory_mb()))
    return Measured(
        events=events,
        per_second=events / (time.perf_counter() - began),
        cpu_micros_each=(usage.cpu_seconds() - cpu) / events * 1e6,
        generator_micros_each=(time.process_time() - own_cpu) / events * 1e6,
        peak_memory_mb=max(peak),
    )


def sustained(server, wire, bodies, seconds, batch=BATCH, max_backlog=50_000):
    """The rate of a warm server, with a check that every event got every result."""
    client = server.client()
    Sender(server.port, wire).send(next(bodies))  # the first request loads the price table
    client.wait_until_stored()
    before = _results(client)
    measured = saturate(server, wire, bodies, seconds, batch, max_backlog)
    assert _results(client) - before == measured.events * client.get("evaluations/", enabled=True)["count"]
    return measured


def saturate(server, wire, bodies, seconds, batch=BATCH, max_backlog=50_000):
    """Senders wait above `max_backlog`, so the rate is what the server sustains and not what it queues."""
    lock, room, client = threading.Lock(), threading.Event(), server.client()

    def send_until(end):
        sender, sent = Sender(server.port, wire), 0
        while time.monotonic() < end:
            if room.wait(0.1):
                with lock:
                    body = next(bodies)
                sender.send(body)
                sent += batch
        return sent

    def work(watch):
        with ThreadPoolExecutor(_SENDERS) as pool:
            senders = [pool.submit(send_until, time.monotonic() + seconds) for _ in range(_SENDERS)]
            while not all(sender.done() for sender in senders):
                backlog = client.get("capture_status/")["waiting_events"]
                room.set() if backlog < max_backlog else room.clear()
                watch()
                time.sleep(0.25)
        client.wait_until_stored()
        return sum(sender.result() for sender in senders)

    return measure(server, work)


def latency(server, bodies, per_second, seconds):
    """Seconds from each batch's acknowledgement until a query finds its results."""
    client, sender = server.client(), Sender(server.port, SDK)
    acknowledged, delays = [], []
    since = client.sql("SELECT now()")[0][0]

    def send():
        began = time.perf_counter()
        for number in range(max(2, int(per_second * seconds / BATCH))):
            time.sleep(max(0, began + number * BATCH / per_second - time.perf_counter()))
            sender.send(next(bodies))
            acknowledged.append(time.perf_counter())

    with ThreadPoolExecutor(1) as pool:
        sending = pool.submit(send)
        while not sending.done() or len(delays) < len(acknowledged):
            found = _results(client, f"timestamp >= '{since}'") // (BATCH * len(EVALUATORS))
            delays += [time.perf_counter() - at for at in acknowledged[len(delays) : found]]
            time.sleep(0.03)
        sending.result()
    return delays


def backfill(server):
    client = server.client()
    check = client.hog(next(iter(EVALUATORS.values())))
    path = f"evaluations/{check['id']}/backfills/"

    def work(watch):
        id = client.post(path, {"window_start": "all"})["id"]
        eventually(
            lambda: watch() or time.sleep(0.2) or client.get(f"{path}{id}/")["status"] != "running", 600
        )
        return client.get(f"{path}{id}/")["dispatched_count"]

    return measure(server, work)


def with_evaluations(server, count=3):
    for name, source in itertools.islice(itertools.cycle(EVALUATORS.items()), count):
        server.client().hog(source, name=name)
    return server


def _results(client, condition="true"):
    return client.sql(f"SELECT count() FROM events WHERE event = '$ai_evaluation' AND {condition}")[0][0]


def run_once(conversations, seconds, only):
    # MLflow goes between the two loads, so that it is close in time to both.
    run = Run(mlflow_per_second=None)
    if only != "otlp":
        with assay_server() as server:
            bodies = sdk_batches(text=conversations)
            sdk = sustained(with_evaluations(server), SDK, bodies, seconds)
            run.measured["SDK batches to results, 3 Hog evaluations"] = sdk
            Usage(server.process.pid).wait_until_quiet()
            run.delays = latency(server, bodies, sdk.per_second / 10, min(seconds, 20))
            run.measured["Backfill, 1 Hog evaluation"] = backfill(server)
    if only is None:
        run.mlflow_per_second = mlflow_peer.ingestion_rate(conversations)
    if only != "sdk":
        with assay_server() as server:
            otlp = sustained(with_evaluations(server), OTLP, otlp_batches(conversations), seconds)
            run.measured["OTLP to results, 3 Hog evaluations"] = otlp
    return run


def rows(conversations, seconds, run_count, only=None):
    """Each: the work, Assay's figures, MLflow's, and their ratio. Each figure is the median of the runs'."""
    runs = []
    for number in range(1, run_count + 1):
        runs.append(run := run_once(conversations, seconds, only))
        for work, measured in run.measured.items():
            print(f"Run {number}: {work}: {measured}", flush=True)
    for work in runs[0].measured:
        yield work, str(_median_of([run.measured[work] for run in runs])), *_beside_mlflow(runs, work)
    if only != "otlp":
        percentiles = [quantiles(run.delays, n=100, method="inclusive") for run in runs]
        p50, p99 = (median(each[rank - 1] for each in percentiles) for rank in (50, 99))
        yield (
            "Acknowledged to queryable, a tenth of the SDK load",
            f"p50 {p50:.2f} s, p99 {p99:.2f} s",
            "",
            "",
        )


def _median_of(measurements):
    names = [figure.name for figure in fields(Measured)]
    return Measured(**{name: median(getattr(each, name) for each in measurements) for name in names})


def _beside_mlflow(runs, work):
    if runs[0].mlflow_per_second is None:
        return "", ""
    rates = ", ".join(f"{run.mlflow_per_second:,.0f}" for run in runs)
    ratios = [run.measured[work].per_second / run.mlflow_per_second for run in runs]
    each_ratio = ", ".join(f"{ratio:.1f}" for ratio in ratios)
    return f"MLflow ingests {rates}/s", f"{median(ratios):.1f} (runs: {each_ratio})"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=30, help="of each sustained load")
    parser.add_argument("--runs", type=int, default=1, help="whose median is given")
    parser.add_argument("--only", choices=["sdk", "otlp"], help="one wire format, without MLflow")
    text.add_corpus_option(parser)
    options = parser.parse_args()
    conversations = text.load(options.corpus)
    print(describe(conversations, options.corpus), flush=True)
    print_table(
        ["Work", "Assay: rate, CPU for each, peak memory", "Peer", "Ratio"],
        rows(conversations, options.seconds, options.runs, options.only),
    )


if __name__ == "__main__":
    main()
