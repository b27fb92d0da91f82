"""Queued Hog and backfills start no target while the drain is scoring.

RE2 lets go of the interpreter for each search. Beside a thread that runs plain Python, the drain would wait
a whole switch interval to get it back, which is many times as long as the search.
"""

import threading
from asyncio import to_thread
from collections.abc import Iterator
from contextlib import contextmanager

_clear = threading.Event()
_clear.set()


@contextmanager
def right_of_way() -> Iterator[None]:
    _clear.clear()
    try:
        yield
    finally:
        _clear.set()


def give_way() -> None:
    if not _clear.is_set():
        _clear.wait()


async def give_way_async() -> None:
    if not _clear.is_set():
        await to_thread(_clear.wait)
