"""Kills a server amid capture, judges, backfills, erasures, retention and backups, and checks each restart.

python -m benchmarks.faults [--kills 200] [--seed N] [--cluster]

A run that fails leaves its folder, with the data and the server's log.
"""

import argparse
import random
import shutil
import tempfile
import time
from pathlib import Path

from benchmarks.harness import print_table
from tests.support.fault_run import fault_run


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    parser.add_argument("--cluster", action="store_true", help="two nodes on PostgreSQL and ClickHouse")
    options = parser.parse_args()
    folder, began = Path(tempfile.mkdtemp(prefix="assay-faults-")), time.monotonic()
    print(f"Seed {options.seed}, in {folder}", flush=True)
    with fault_run(folder, options.seed, options.cluster) as run:
        try:
            for kill in range(1, options.kills + 1):
                run.kill_and_check()
                print(f"Kill {kill} checked, after {time.monotonic() - began:.0f} s", flush=True)
        finally:
            print_table([f"Seed {options.seed}", "Count"], sorted(run.tally.items()))
    shutil.rmtree(folder)
    print("Every check held.")


if __name__ == "__main__":
    main()
