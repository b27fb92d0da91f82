"""Evaluations per CPU second, beside PostHog's Node VM with V8's own regular expressions.

Both sides get the same decoded events and a compiled program, and must agree on how many pass. Each takes
the best of three rounds, and Node warms up first.
"""

import json
import tempfile
import time
from pathlib import Path
from statistics import geometric_mean

from assay import hog
from benchmarks.hog.node import oracle
from benchmarks.hog.traffic import generations

EVENTS = 1000
ROUNDS = 3
SECONDS_PER_ROUND = 0.15


def measure(path, events, events_file):
    program = hog.compile(path.read_text("utf-8"))
    passed = sum(program.run(event).result is True for event in events)
    ours = theirs = 0
    for _ in range(ROUNDS):
        ours = max(ours, our_rate(program, events))
        runs = max(int(ours * SECONDS_PER_ROUND), 10 * EVENTS)
        (node,) = oracle("bench", path, events_file, "--regex", "v8", "--n", runs)
        theirs = max(theirs, node["evals_per_cpu_s"])
        if node["true_per_pass"] != passed:
            raise SystemExit(f"{path.name}: {passed} events pass here and {node['true_per_pass']} on Node")
    return passed, ours, theirs


def our_rate(program, events):
    start, runs = time.process_time(), 0
    while (spent := time.process_time() - start) < SECONDS_PER_ROUND:
        for event in events:
            program.run(event, now=0, seed="target", time_limit=0.05)
        runs += len(events)
    return runs / spent


def rates():
    """By evaluator: how many events pass, our runs per CPU second, and Node's."""
    events = generations(EVENTS)
    with tempfile.TemporaryDirectory() as folder:
        events_file = Path(folder, "events.jsonl")
        events_file.write_text("\n".join(map(json.dumps, events)))
        paths = sorted(Path(__file__).with_name("evaluators").glob("*.hog"))
        return {path.stem: measure(path, events, events_file) for path in paths}


def main():
    ratios = []
    print(f"{'evaluator':<18}{'passed':>8}{'Assay/s':>12}{'Node/s':>12}{'ratio':>8}")
    for name, (passed, ours, theirs) in rates().items():
        ratios.append(ours / theirs)
        print(f"{name:<18}{passed / EVENTS:>8.0%}{ours:>12,.0f}{theirs:>12,.0f}{ratios[-1]:>8.2f}")
    print(f"geometric mean {geometric_mean(ratios):.2f}, lowest {min(ratios):.2f}")


if __name__ == "__main__":
    main()
