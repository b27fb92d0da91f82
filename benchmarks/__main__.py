"""Assay beside its peers, in about 25 minutes. The peers are installed on first use.

python -m benchmarks [--seconds 120] [--runs 3] [--corpus FILE...]
"""

import argparse
from statistics import geometric_mean

from benchmarks import footprint, ingestion, judge, text, workload
from benchmarks.harness import print_table
from benchmarks.hog import speed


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
    parser.add_argument("--runs", type=int, default=3, help="of ingestion, whose median is given")
    text.add_corpus_option(parser)
    options = parser.parse_args()
    conversations = text.load(options.corpus)
    print(workload.describe(conversations, options.corpus), flush=True)
    throughput = ingestion.rows(conversations, options.seconds, options.runs)
    rows = []
    for part in (throughput, hog(), judges(), footprint.rows(conversations)):
        for row in part:
            print(*row, sep=" | ", flush=True)
            rows.append(row)
    print_table(["Work", "Assay", "Peer", "Ratio"], rows)


main()
