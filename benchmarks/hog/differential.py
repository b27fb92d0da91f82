"""Compare generated programs with PostHog's Node VM: `python -m benchmarks.hog.differential [COUNT]`."""

import json
import sys

from assay import hog
from benchmarks.hog.node import oracle
from benchmarks.hog.programs import GLOBALS, program

BATCH = 500


def outcome(source):
    try:
        run = hog.compile(source, globals=GLOBALS).run(GLOBALS)
    except hog.HogError as error:
        return {"error": str(error)}
    return {"result": run.result, "stdout": run.stdout}


def oracle_outcomes(sources):
    for start in range(0, len(sources), BATCH):  # The published parser keeps memory from every program.
        requests = (json.dumps({"source": source, "globals": GLOBALS}) for source in sources[start:][:BATCH])
        yield from oracle("batch", stdin="\n".join(requests))


def main(count=1000):
    sources = [program(seed) for seed in range(count)]
    differing = 0
    for seed, (source, theirs) in enumerate(zip(sources, oracle_outcomes(sources), strict=True)):
        ours = outcome(source)
        if json.dumps(ours) != json.dumps(theirs):  # As text, `true` is not 1.
            differing += 1
            if differing <= 5:
                print(f"seed {seed}\n{source}\n  Assay: {ours}\n  Node:  {theirs}\n")
    print(f"{count - differing} of {count} programs give the same result and output")
    return differing > 0


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
