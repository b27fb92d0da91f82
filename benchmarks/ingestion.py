"""Generations a second until their results are queryable, beside MLflow taking in the same text.

python -m benchmarks.ingestion [--seconds 30] [--only sdk]
"""

import argparse
import http.client
import itertools
import statistics
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from benchmarks import mlflow_peer
from benchmarks.harness import Usage, assay_server, print_table
from benchmarks.workload import BATCH, EVALUATORS, otlp_batches, sdk_batches
from tests.support.client import eventually
from tests.support.servers import PROJECT_TOKEN

SDK = ("/i/v1/ai/events", "application/json", sdk_batches)
OTLP = ("/v1/traces", "application/x-protobuf", otlp_batches)
_SENDERS = 4


@dataclass
class Measured:
    events: int
    per_second: float
    cpu_micros_each: float
    peak_memory_mb: float


class Sender:
    def __init__(self, server, path, content_type):
        self._connection = http.client.HTTPConnection("127.0.0.1", server.port)
        self._path = path
        self._headers = {"Authorization": f"Bearer {PROJECT_TOKEN}", "Content-Type": content_type}

    def send(self, body):
        self._connection.request("POST", self._path, body, self._headers)
        reply = self._connection.getresponse()
        assert (text := reply.read()) is not None and reply.status == 200, text


def measure(server, work):
    """`work(watch)` returns how many events it saw through, and calls `watch` now and then."""
    usage, peak = Usage(server.process.pid), [0]
    cpu, began = usage.cpu_seconds(), time.perf_counter()
    events = work(lambda: peak.append(usage.memory_mb()))
    seconds = time.perf_counter() - began
    return Measured(events, events / seconds, (usage.cpu_seconds() - cpu) / events * 1e6, max(peak))


def sustained(server, wire, seconds, batch=BATCH, max_backlog=50_000):
    """Senders wait above `max_backlog`, so the rate is what the server sustains and not what it queues."""
    path, content_type, supply = wire
    bodies, lock, room, client = supply(), threading.Lock(), threading.Event(), server.client()

    def send_until(end):
        sender, sent = Sender(server, path, content_type), 0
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

    Sender(server, path, content_type).send(next(bodies))  # the first request loads the price table
    client.wait_until_stored()
    before = _results(client)
    measured = measure(server, work)
    assert _results(client) - before == measured.events * client.get("evaluations/", enabled=True)["count"]
    return measured


def latency(server, per_second, seconds):
    """Seconds from each batch's acknowledgement until a query finds its results."""
    client, bodies, sender = server.client(), sdk_batches(), Sender(server, *SDK[:2])
    acknowledged, delays = [], []
    since = client.sql("SELECT now()")[0][0]

    def send():
        began = time.perf_counter()
        for number in range(int(per_second * seconds / BATCH)):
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


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=30)
    parser.add_argument("--only", choices=["sdk", "otlp"], help="one wire format, without MLflow")
    options = parser.parse_args()
    measured, notes = {}, []
    if options.only != "otlp":
        with assay_server() as server:
            measured["SDK batches, 3 Hog evaluations"] = sdk = sustained(
                with_evaluations(server), SDK, options.seconds
            )
            Usage(server.process.pid).wait_until_quiet()
            delays = latency(server, sdk.per_second / 10, min(options.seconds, 30))
            median, p99 = (
                statistics.median(delays),
                statistics.quantiles(delays, n=100, method="inclusive")[-1],
            )
            notes.append(
                f"Acknowledged to queryable at a tenth of that load: median {median:.2f} s, p99 {p99:.2f} s"
            )
            measured["Backfill, 1 Hog evaluation"] = backfill(server)
    if options.only != "sdk":
        with assay_server() as server:
            measured["OTLP, 3 Hog evaluations"] = sustained(with_evaluations(server), OTLP, options.seconds)
    mlflow = None if options.only else mlflow_peer.ingestion_rate()
    print_table(
        ["Work", "Generations", "A second", "Times MLflow", "CPU µs each", "Peak MB"],
        [
            [
                name,
                f"{each.events:,}",
                f"{each.per_second:,.0f}",
                f"{each.per_second / mlflow:.1f}" if mlflow else "",
                f"{each.cpu_micros_each:.0f}",
                f"{each.peak_memory_mb:.0f}",
            ]
            for name, each in measured.items()
        ],
    )
    print(*notes, *([f"MLflow, ingestion alone: {mlflow:,.0f} spans a second"] if mlflow else []), sep="\n")


if __name__ == "__main__":
    main()
