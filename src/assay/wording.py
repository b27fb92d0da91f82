"""Counts and money as people read them, alike on pages, in messages and in commands."""


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def dollars(amount: float | None) -> str:
    """A dash for none. One model call often costs far less than a cent."""
    if amount is None:
        return "–"
    if 0 < amount < 0.0001:
        return "<$0.0001"
    return f"${amount:.4f}" if 0 < amount < 0.1 else f"${amount:,.2f}"
