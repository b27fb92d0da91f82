"""Traffic of other shapes than the usual batch: lone events, many evaluations, and long transcripts.

python -m benchmarks.shapes [SECONDS]
"""

import sys

from benchmarks.harness import assay_server, print_table
from benchmarks.ingestion import sustained, with_evaluations
from benchmarks.sending import SDK
from benchmarks.workload import sdk_batches

SHAPES = [
    # name, events in a request, conversations in an event, evaluations
    ("Batches of 100, 3 evaluations", 100, 1, 3),
    ("One event a request, 4 clients", 1, 1, 3),
    ("50 evaluations on each event", 100, 1, 50),
    ("300 KB transcripts", 10, 140, 3),
]


def main(seconds):
    rows = []
    for name, batch, joined, evaluations in SHAPES:
        with assay_server() as server:
            with_evaluations(server, evaluations)
            bodies = sdk_batches(batch, joined)
            each = sustained(server, SDK, bodies, seconds, batch, 50_000 // joined)
        rows.append(
            (name, f"{each.per_second:,.0f}", f"{each.cpu_micros_each:,.0f}", f"{each.peak_memory_mb:.0f}")
        )
    print_table(["Shape", "Generations a second", "CPU µs each", "Peak MB"], rows)


if __name__ == "__main__":
    main(float(sys.argv[1]) if sys.argv[1:] else 10)
