"""Synthetic traffic with a known story, for the simulation and the tests."""

from dataclasses import dataclass, field

import numpy as np

from assay.insights.statistics.observations import HOUR, Observations, Property


@dataclass(frozen=True)
class World:
    results: int = 20_000
    days: float = 7
    cardinalities: tuple[int, ...] = (4, 3, 5, 8, 2, 6)
    skew: float = 0.7
    """The exponent of the Zipf law by which a property's values share the traffic."""
    daily_swing: float = 0.0
    """Of the traffic, from 0 to 1."""
    turns: float = 1
    """The mean length of a conversation."""
    cohesion: float = 0
    """The chance that a turn shares its conversation's fate."""
    extra_variance: float = 0
    """Of the hourly failure count, in multiples of the binomial variance."""
    growth: float = 1
    """The traffic in the second half, over that in the first."""
    gap: float = 0
    """The share of the period that an outage leaves without traffic."""


@dataclass
class Traffic:
    """Results whose chances of failing are still open to change."""

    world: World
    random: np.random.Generator
    times: np.ndarray
    conversations: np.ndarray
    codes: dict[str, np.ndarray]
    chance: np.ndarray
    changed_at: float
    versions: np.ndarray
    truth: dict[str, str] = field(default_factory=dict)

    @property
    def after(self) -> np.ndarray:
        return self.times >= self.changed_at

    def per_conversation(self, chance: float | np.ndarray) -> np.ndarray:
        return self.random.random(self.conversations.max() + 1)[self.conversations] < chance

    def plant(self, share: float, *, pair: bool = False) -> np.ndarray:
        """Give `share` of the traffic a value of its own, or a pair of values. Returns those results."""
        names = self.random.choice(list(self.codes), 1 + pair, replace=False)
        first = self.random.uniform(0.15, 0.4) if pair else share
        held = np.ones(len(self.times), dtype=bool)
        for name, part in zip(names, (first, share / first), strict=False):
            chosen = self.per_conversation(part)
            self.codes[name] = np.where(chosen, 0, np.maximum(self.codes[name], 1))
            self.truth[str(name)] = "v0"
            held &= chosen
        return held

    def observe(self) -> Observations:
        world, random = self.world, self.random
        chance = self.chance
        if world.extra_variance:
            hours = (self.times // HOUR).astype(int)
            busy = np.maximum(np.bincount(hours), 2)
            shape = (busy - 1) * chance.mean() / (world.extra_variance * (1 - chance.mean()))
            chance = chance * random.gamma(shape, 1 / shape)[hours]
        luck = random.random(len(chance))
        shared = random.random(self.conversations.max() + 1)[self.conversations]
        luck = np.where(random.random(len(chance)) < world.cohesion, shared, luck)
        properties = [
            Property(name, [f"v{code}" for code in range(codes.max() + 1)], codes)
            for name, codes in self.codes.items()
        ]
        values = (luck < chance).astype(float)
        return Observations(
            self.times, values, np.ones(len(luck)), self.conversations, self.versions, properties
        )


def traffic(world: World, seed: int | list[int], rate: float = 0.05) -> Traffic:
    random = np.random.default_rng(seed)
    period = world.days * 24 * HOUR
    clock = np.linspace(0, period, 2000)
    load = 1 + world.daily_swing * np.sin(2 * np.pi * (clock / (24 * HOUR) + random.random()))
    load *= np.where(clock > period / 2, world.growth, 1)
    load *= np.abs(clock / period - random.uniform(0.1, 0.9)) >= world.gap / 2
    lengths = random.geometric(1 / world.turns, world.results)
    conversations = np.repeat(np.arange(world.results), lengths)[: world.results]
    count = conversations[-1] + 1
    starts = np.interp(random.random(count), np.cumsum(load) / load.sum(), clock)
    turn = np.arange(world.results) - np.searchsorted(conversations, conversations)
    times = starts[conversations] + 45.0 * turn
    order = np.argsort(times)
    codes = {}
    for index, size in enumerate(world.cardinalities):
        shares = np.arange(1, size + 1) ** -world.skew
        codes[f"p{index}"] = random.choice(size, count, p=shares / shares.sum())[conversations[order]]
    return Traffic(
        world,
        random,
        times[order],
        conversations[order],
        codes,
        np.full(world.results, rate),
        random.uniform(0.25, 0.75) * period,
        np.ones(world.results, dtype=np.intp),
    )


def worse_segment(flow: Traffic, share: float = 0.05, rate: float = 0.2, *, pair: bool = False) -> Traffic:
    flow.chance[flow.plant(share, pair=pair) & flow.after] = rate
    return flow


def new_segment(flow: Traffic, share: float = 0.1, rate: float = 0.2) -> Traffic:
    arrived = flow.per_conversation(share) & flow.after
    code = flow.codes["p0"].max() + 1
    flow.codes["p0"] = np.where(arrived, code, flow.codes["p0"])
    flow.chance[arrived] = rate
    flow.truth["p0"] = f"v{code}"
    return flow


def broad_change(flow: Traffic, rate: float = 0.1) -> Traffic:
    flow.chance[flow.after] = rate
    return flow


def edit(flow: Traffic, rate: float = 0.1) -> Traffic:
    flow.versions[flow.after] += 1
    return broad_change(flow, rate)


def harmless_edit(flow: Traffic) -> Traffic:
    """An edit at least a tenth of the period away from the change."""
    distance = flow.random.uniform(0.1, 0.22) * flow.random.choice([-1, 1]) * flow.times[-1]
    flow.versions[flow.times >= flow.changed_at + distance] += 1
    return flow


def mix_shift(flow: Traffic) -> Traffic:
    """A hard kind of traffic grows until the total has gone from 5% to 10%."""
    before, easy = flow.random.uniform(0.05, 0.15), flow.random.uniform(0.02, 0.035)
    hard = easy + (0.05 - easy) / before
    grown = flow.per_conversation(np.where(flow.after, (0.1 - easy) / (hard - easy), before))
    flow.codes["p1"] = np.where(grown, 0, np.maximum(flow.codes["p1"], 1))
    flow.chance = np.where(grown, hard, easy)
    flow.truth["p1"] = "v0"
    return flow
