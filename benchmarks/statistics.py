"""How often diagnosis, alerts and the corrected pass rate are right, on seeded synthetic data.

    python -m benchmarks.statistics              # a tenth of the trials, about a minute
    python -m benchmarks.statistics --full       # 200 trials for each cause and 2,000 for each error rate
    python -m benchmarks.statistics --only calibration --labelled FILE --label PROPERTY --judge FILE.hog

The thresholds were chosen on the `--tuning` worlds. The others are held out: each trial draws its own.
"""

import argparse
import gzip
import json
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from scipy.special import chdtrc

from assay.calibration.agreement import Confusion, corrected_rate
from assay.insights.statistics.attribution import Attribution, explain
from assay.insights.statistics.change_points import ChangePoint
from assay.insights.statistics.observations import prepare
from assay.insights.statistics.sequential import Monitor
from assay.results.intervals import wilson
from benchmarks import statistics_traffic as stories
from benchmarks.statistics_traffic import Traffic, World, traffic

Row = tuple[str, str, str]
MONTH = 720

CAUSES: list[tuple[str, Callable[[Traffic], Traffic], str, str]] = [
    ("a segment of 5%, from 5% to 20%", stories.worse_segment, "segment", ">= 95%"),
    ("a segment of 30%", partial(stories.worse_segment, share=0.3), "segment", ">= 95%"),
    ("a pair of 5%", partial(stories.worse_segment, pair=True), "segment", ">= 85%"),
    ("a new value on 10%", stories.new_segment, "segment", ""),
    ("an evaluator edit", stories.edit, "evaluator", ">= 90%"),
    ("a mix shift", stories.mix_shift, "traffic_mix", ">= 90%"),
    ("a broad change", stories.broad_change, "broad", ">= 90%"),
    (
        "a broad change, harmless edit",
        lambda flow: stories.harmless_edit(stories.broad_change(flow)),
        "broad",
        "",
    ),
]
QUIET = {
    "steady": {},
    "doubled traffic": {"growth": 2},
    "clustered conversations": {"turns": 6, "cohesion": 0.8},
    "doubled variance": {"extra_variance": 1},
}


def world(seed: list[int], tuning: bool) -> World:
    if tuning:
        return World()
    random = np.random.default_rng([*seed, 2])
    return World(
        days=random.choice([3, 5, 10, 14, 30]),
        cardinalities=tuple(random.integers(2, 13, random.integers(4, 10))),
        skew=random.uniform(0, 1.3),
        daily_swing=random.uniform(0, 0.8),
        gap=random.choice([0, 0.05]),
    )


def named_rightly(flow: Traffic, cause: str) -> bool:
    found = explain(flow.observe())
    if not isinstance(found, Attribution) or found.cause != cause:
        return False
    return not flow.truth or found.segments[0].filters == flow.truth


def causes(trials: int, tuning: bool) -> Iterator[Row]:
    for number, (name, story, cause, goal) in enumerate(CAUSES):
        seeds = [[tuning, number, trial] for trial in range(max(trials // 10, 50))]
        right = [named_rightly(story(traffic(world(seed, tuning), seed)), cause) for seed in seeds]
        yield f"Named first: {name}", share(right), goal


def conversations(trials: int, tuning: bool) -> Iterator[Row]:
    """A search for the segment, beside a test that is told the segment, the time and the correlation."""
    turns, cohesion = 4, 0.5
    named, told = [], []
    for trial in range(max(trials // 5, 50)):
        seed = [tuning, 50, trial]
        flow = stories.worse_segment(
            traffic(replace(world(seed, tuning), turns=turns, cohesion=cohesion), seed)
        )
        observed = flow.observe()
        found = explain(observed)
        named.append(
            isinstance(found, Attribution) and [each.filters for each in found.segments[:1]] == [flow.truth]
        )
        held = flow.codes[next(iter(flow.truth))] == 0
        sample = replace(prepare(observed), correlation=cohesion**2).where(held)
        # It pays as the search does: for about 80 change points in each value of each property.
        looks = 80 * sum(flow.world.cardinalities)
        told.append(chdtrc(1, ChangePoint(sample, flow.after[held], flow.changed_at).gain) * looks < 0.012)
    yield "Named first: a segment of 5%, in conversations", share(named), ""
    yield "Found by a test that is told where to look", share(told), ""


def quiet(trials: int, tuning: bool) -> Iterator[Row]:
    for number, (name, settings) in enumerate(QUIET.items()):
        seeds = [[tuning, 100 + number, trial] for trial in range(trials)]
        flows = (traffic(replace(world(seed, tuning), **settings), seed) for seed in seeds)
        reported = [isinstance(explain(stories.harmless_edit(flow).observe()), Attribution) for flow in flows]
        yield f"False report: {name}", share(reported), "<= 5%"


def first_alarm(
    random: np.random.Generator, rates: np.ndarray, extra_variance: float, swing: float
) -> int | None:
    """Hours until the first alarm, at 100 results an hour on average. The monitor starts knowing nothing."""
    days = np.arange(len(rates)) / 24 + random.random()
    totals = random.poisson(100 * (1 + random.uniform(0, swing) * np.sin(days * 2 * np.pi)))
    if extra_variance:
        strength = 99 / extra_variance - 1
        rates = random.beta(rates * strength, (1 - rates) * strength)
    monitor = Monitor()
    for hour, (total, failed) in enumerate(
        zip(totals.tolist(), random.binomial(totals, rates).tolist(), strict=True)
    ):
        if monitor.observe(total - failed, failed) == "alarm":
            return hour + 1
    return None


def alerts(trials: int, tuning: bool) -> Iterator[Row]:
    random = np.random.default_rng([tuning, 201])
    swing = 0 if tuning else 0.9
    for name, extra in [("steady", 0), ("doubled variance", 1)]:
        alarms = [first_alarm(random, np.full(MONTH, 0.05), extra, swing) is not None for _ in range(trials)]
        yield f"Months with a false alarm: {name}", share(alarms), "<= 5%"
        delays = []
        for rise in random.integers(72, 240, trials // 2):
            alarm = first_alarm(random, np.repeat([0.05, 0.1], [rise, 240]), extra, swing) or np.inf
            delays += [alarm - rise] if alarm > rise else []
        yield (
            f"Median hours to see 5% become 10%: {name}",
            f"{np.median(delays):.0f}",
            "" if extra else "<= 12",
        )


def coverage(
    name: str, draw: Callable[[], tuple[np.ndarray, np.ndarray]], truth: float, trials: int
) -> Iterator[Row]:
    """`draw` gives labels and verdicts in random order; the first 50 or 200 labels are revealed."""
    covered, narrower = {50: [], 200: []}, {50: [], 200: []}
    for _ in range(trials):
        good, passed = draw()
        for count in covered:
            cells = np.bincount(2 * passed[:count] + good[:count], minlength=4).tolist()
            labels = Confusion(
                true_fail=cells[0], false_fail=cells[1], false_pass=cells[2], true_pass=cells[3]
            )
            estimate = corrected_rate(labels, passed.mean(), len(passed))
            low, high = wilson(good[:count].sum(), count)
            covered[count].append(estimate.low <= truth <= estimate.high)
            narrower[count].append(1 - (estimate.high - estimate.low) / (high - low))
    for count in covered:
        yield f"Coverage with {count} labels: {name}", share(covered[count]), ">= 93%"
    yield f"Narrower than 200 labels alone: {name}", f"{np.mean(narrower[200]):.1%}", ""


def calibration(trials: int, tuning: bool) -> Iterator[Row]:
    random = np.random.default_rng([tuning, 300])

    def draw(truth: float, sensitivity: float, specificity: float) -> tuple[np.ndarray, np.ndarray]:
        good = random.random(10_000) < truth
        return good, random.random(10_000) < np.where(good, sensitivity, 1 - specificity)

    *covering, (name, narrower, _) = coverage(
        "80% true, 0.95, 0.60", partial(draw, 0.8, 0.95, 0.6), 0.8, 2000
    )
    yield from [*covering, (name, narrower, ">= 15%")]
    for judge in [] if tuning else [(0.95, 0.9, 0.8), (0.5, 0.97, 0.97), (0.7, 0.6, 0.5)]:
        yield from coverage("{:.0%} true, {}, {}".format(*judge), partial(draw, *judge), judge[0], 2000)


def real_labels(path: Path, label: str, judge: Path) -> Iterator[Row]:
    from assay import hog

    program = hog.compile(judge.read_text())
    with gzip.open(path, "rt") if path.suffix == ".gz" else path.open() as lines:
        events = [json.loads(line)["properties"] for line in lines]
    good = np.array([not properties.pop(label) for properties in events])
    passed = np.array([program.run({"properties": properties}).result for properties in events], dtype=bool)
    random = np.random.default_rng(400)

    def draw() -> tuple[np.ndarray, np.ndarray]:
        rows = random.integers(len(good), size=len(good))
        return good[rows], passed[rows]

    yield "Labels say, and the judge says", f"{good.mean():.1%}, {passed.mean():.1%}", ""
    yield from coverage(path.name, draw, good.mean(), 2000)


def share(outcomes: list[bool]) -> str:
    return f"{np.mean(outcomes):.1%} of {len(outcomes)}"


def main() -> None:
    parts = {part.__name__: part for part in (causes, conversations, quiet, alerts, calibration)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--full", action="store_true")
    parser.add_argument("--tuning", action="store_true")
    parser.add_argument("--only", choices=parts, nargs="+", default=list(parts))
    parser.add_argument("--labelled", type=Path, help="events as JSON Lines, gzipped or not")
    parser.add_argument("--label", help="the property that is true where people found a fault")
    parser.add_argument("--judge", type=Path, help="Hog source that reads `properties` and returns a boolean")
    options = parser.parse_args()
    tables = [parts[name](2000 if options.full else 200, options.tuning) for name in options.only]
    if options.labelled:
        tables.append(real_labels(options.labelled, options.label, options.judge))
    for table in tables:
        for name, measured, goal in table:
            print(f"{name:<62}{measured:>16}  {goal}", flush=True)


if __name__ == "__main__":
    main()
