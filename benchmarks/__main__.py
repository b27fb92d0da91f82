"""Assay beside its peers, in one run of about ten minutes. The peers are installed on first use.

python -m benchmarks [--seconds 120]
"""

import argparse
from statistics import geometric_mean, quantiles

from benchmarks import footprint, ingestion, judge, mlflow_peer
from benchmarks.harness import Usage, assay_server, print_table
from benchmarks.hog import speed


def throughput(seconds):
    mlflow = mlflow_peer.ingestion_rate()

    def row(work, measured):
        ours = f"{measured.per_second:,.0f}/s, {measured.cpu_micros_each:.0f} µs"
        ours += f", {measured.peak_memory_mb:.0f} MB"
        return work, ours, f"MLflow ingests {mlflow:,.0f}/s", f"{measured.per_second / mlflow:.1f}"

    with assay_server() as server:
        sdk = ingestion.sustained(ingestion.with_evaluations(server), ingestion.SDK, seconds)
        yield row("SDK batches to results, 3 Hog evaluations", sdk)
        Usage(server.process.pid).wait_until_quiet()
        delays = quantiles(ingestion.latency(server, sdk.per_second / 10, 20), n=100, method="inclusive")
        yield (
            "Acknowledged to queryable, a tenth of that load",
            f"p50 {delays[49]:.2f} s, p99 {delays[98]:.2f} s",
            "",
            "",
        )
        yield row("Backfill, 1 Hog evaluation", ingestion.backfill(server))
    with assay_server() as server:
        otlp = ingestion.sustained(ingestion.with_evaluations(server), ingestion.OTLP, seconds)
        yield row("OTLP to results, 3 Hog evaluations", otlp)


def hog():
    rates = list(speed.rates().values())
    ours, theirs = (geometric_mean(each[side] for each in rates) for side in (1, 2))
    ratio = f"{ours / theirs:.1f} (lowest {min(own / other for _, own, other in rates):.1f})"
    yield "Hog, geometric mean of 10 evaluators", f"{ours:,.0f}/s", f"Node VM {theirs:,.0f}/s", ratio


def judges():
    ours, theirs = judge.instant(5000).per_second, judge.mlflow_rate().per_second
    yield "Judge calls on an instant mock", f"{ours:,.0f}/s", f"MLflow {theirs:.1f}/s", f"{ours / theirs:.1f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=120, help="of each sustained load")
    rows = []
    for part in (throughput(parser.parse_args().seconds), hog(), judges(), footprint.rows()):
        for row in part:
            print(*row, sep=" | ", flush=True)
            rows.append(row)
    print_table(["Work", "Assay", "Peer", "Ratio"], rows)


main()
