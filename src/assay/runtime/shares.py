"""The rule by which projects share a limited space that they fill as they please."""

from collections import Counter
from typing import TypeVar

Sender = TypeVar("Sender")

_TIMES_WHAT_IS_FREE = 9
_ALWAYS_OPEN = 0.05


def may_add(sender: Sender, held: Counter[Sender], limit: int) -> bool:
    """A sender may hold nine times what is still free: alone, nine tenths. So the largest is refused first.

    The request that crosses the line is let in whole, and other nodes add unseen, so nothing may be free.
    A twentieth of the limit therefore stays open even then, in equal parts.
    """
    free = limit - held.total()
    return held[sender] < max(_TIMES_WHAT_IS_FREE * free, _ALWAYS_OPEN * limit / max(1, len(held)))
