"""95% intervals for rates, as fractions."""

from math import hypot, sqrt

Z95 = 1.959963984540054


def wilson(successes: float, total: float) -> tuple[float, float]:
    """Wilson's score interval. Counts may be fractional (effective counts); with none it is (0, 1)."""
    if total <= 0:
        return 0.0, 1.0
    rate = min(max(successes / total, 0.0), 1.0)
    pull = Z95**2 / total
    centre = (rate + pull / 2) / (1 + pull)
    half = sqrt(pull * rate * (1 - rate) + pull**2 / 4) / (1 + pull)
    return (0.0 if rate == 0 else centre - half), (1.0 if rate == 1 else centre + half)


def rate_difference(
    before: float, before_total: float, after: float, after_total: float
) -> tuple[float, float]:
    """Newcombe's interval for the rate `after` minus the rate `before`."""
    before_low, before_high = wilson(before * before_total, before_total)
    after_low, after_high = wilson(after * after_total, after_total)
    return (
        after - before - hypot(after - after_low, before_high - before),
        after - before + hypot(after_high - after, before - before_low),
    )
