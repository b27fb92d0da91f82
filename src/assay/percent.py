"""Percentages, as replies give them and as people read them. Only a true 0 or 100 becomes one."""


def percentage(fraction: float) -> float:
    """To two decimals."""
    exact = round(100 * fraction, 9)
    return round(min(max(exact, 0.01), 99.99) if 0 < exact < 100 else exact, 2)


def percent(rate: float | None) -> str:
    """A percentage as text: 95.3%, 99.98%, 100%, or a dash for none."""
    if rate is None:
        return "–"
    rate = percentage(rate / 100)
    gap = min(rate, 100 - rate)
    return f"{rate:.{0 if gap == 0 else 2 if round(gap, 2) < 0.1 else 1}f}%"
