"""The size limits that hold for every field of every request, beside any smaller one that its model sets.

They are checked on what the user sends, and not by the models, because those also load what is stored.
"""

from collections.abc import Mapping

from assay.errors import InvalidInput

MAX_TEXT_LENGTH = 100_000
MAX_ITEMS = 10_000
"""Of a list or an object."""
MAX_KEY_LENGTH = 1000
MAX_DEPTH = 50
MAX_TOTAL_SIZE = 2_000_000
"""Characters and values, in all fields together. Each limit above could be met thousands of times over."""

BULK_FIELDS = frozenset({"csv", "events", "labels", "receipts", "distinct_id", "trace_id"})
"""Fields at the top of a request that carry data, or name an id just as capture was sent it.

Their models and the size of the body limit them.
"""

Path = tuple[str | int, ...]


def check_sizes(arguments: object) -> None:
    """Raises InvalidInput."""
    if isinstance(arguments, Mapping):
        _size({name: value for name, value in arguments.items() if name not in BULK_FIELDS}, ())


def _size(value: object, path: Path) -> int:
    if isinstance(value, str):
        _check(len(value), MAX_TEXT_LENGTH, "characters", path)
        return 1 + len(value)
    if not isinstance(value, Mapping | list | tuple):
        return 1
    _check(len(value), MAX_ITEMS, "items", path)
    _check(len(path), MAX_DEPTH, "levels of nesting", path[:1])
    total = 1
    for key, item in value.items() if isinstance(value, Mapping) else enumerate(value):
        if isinstance(key, str):
            _check(len(key), MAX_KEY_LENGTH, "characters in a key", path)
            total += len(key)
        total += _size(item, (*path, key))
        _check(total, MAX_TOTAL_SIZE, "characters and values in all", path)
    return total


def _check(size: int, most: int, unit: str, path: Path) -> None:
    if size > most:
        steps = [str(step) for step in path]
        subject = f"`{'.'.join(steps)}`" if steps else "The request"
        raise InvalidInput(
            f"{subject} has more than {most:,} {unit}, which is the limit. Send less.",
            code="too_large",
            attr="__".join(steps) or None,
        )
