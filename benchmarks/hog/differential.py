"""Compare generated programs with PostHog's Node VM: `python -m benchmarks.hog.differential [COUNT]`."""

import itertools
import json
import sys

from assay import hog
from benchmarks.hog.node import oracle
from benchmarks.hog.programs import GLOBALS, program

BATCH = 500
MAX_LENGTH = 800
"""The published parser takes about a second on a program of 2,000 characters."""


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
    short = (source for source in map(program, itertools.count()) if len(source) <= MAX_LENGTH)
    sources = list(itertools.islice(short, count))
    differing = 0
    for source, theirs in zip(sources, oracle_outcomes(sources), strict=True):
        ours = outcome(source)
        if json.dumps(ours) != json.dumps(theirs):  # As text, `true` is not 1.
            differing += 1
            if differing <= 5:
                print(f"{source}\n  Assay: {ours}\n  Node:  {theirs}\n")
    print(f"{count - differing} of {count} programs give the same result and output")
    return differing > 0


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
