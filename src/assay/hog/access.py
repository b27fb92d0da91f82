"""Reading, changing and walking containers."""

from collections.abc import Sequence
from typing import Any

from assay.hog.errors import Failure
from assay.hog.values import CONTAINERS, Record, describe

STARTS_AT_ONE = "Indexes start at 1", "The first element is `[1]` and the last is `[-1]`."


def read(target: Any, key: Any) -> Any:
    """`target[key]` and `target.key`."""
    if isinstance(target, dict):
        return target.get(key if type(key) is str else as_key(key))
    if target is None:
        return None
    if not isinstance(target, (list, tuple, str)) or not isinstance(key, int):
        raise _no_such_place("read", target, key)
    if key == 0:
        raise Failure(*STARTS_AT_ONE)
    if abs(key) > len(target):
        return None
    return target[key - 1 if key > 0 else key]  # Hog counts from 1, and from -1 at the end


def write(target: Any, key: Any, value: Any) -> None:
    if isinstance(target, dict) and not isinstance(target, Record):
        target[key if type(key) is str else as_key(key)] = value
    elif isinstance(target, list) and isinstance(key, int):
        if not 1 <= key <= len(target):
            advice = "Indexes start at 1. To add an element, write `a := arrayPushBack(a, x)`."
            raise Failure(f"Cannot assign element {key} of an array of {len(target)}", advice)
        target[key - 1] = value
    elif target is not None:
        raise _no_such_place("assign", target, key)


def as_key(key: Any) -> Any:
    if isinstance(key, CONTAINERS) or callable(key):
        raise Failure(f"An object's key cannot be {describe(key)}", "Use `toString(key)`.")
    return key


def keys(collection: Any) -> list[Any]:
    if isinstance(collection, dict):
        return list(collection)
    return list(range(len(collection))) if isinstance(collection, (list, tuple)) else []


def values(collection: Any) -> list[Any]:
    if isinstance(collection, (list, tuple)):
        return list(collection)
    return list(collection.values()) if isinstance(collection, dict) else []


def _no_such_place(verb: str, target: Any, key: Any) -> Failure:
    place = f"`{key[:60]}`" if isinstance(key, str) else f"an index that is {describe(key)}"
    return Failure(f"Cannot {verb} {place} of {describe(target)}", _advice(target, key))


def _advice(target: Any, key: Any) -> str | None:
    if not isinstance(target, Sequence):
        return None
    if isinstance(key, float):
        return "Make it an integer with `toInt(x)`."
    if key == "length":
        return "Write `length(x)`."
    if isinstance(target, str):
        return "Hog has no methods. If the string holds JSON, read it with `jsonParse(x)` first."
    return "Pick an element first, as in `x[1]`." if isinstance(key, str) else None
