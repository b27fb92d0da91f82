"""Values as text, in Hog's spelling."""

from collections.abc import Iterable, Iterator
from types import FunctionType
from typing import Any

from assay.hog.execution import Execution
from assay.hog.values import CONTAINERS, Date, DateTime, Error, instant_of

_ESCAPES = str.maketrans(
    {raw: f"\\{letter}" for raw, letter in zip("\b\f\r\n\t\0\a\v\\'", "bfrnt0av\\'", strict=True)}
)
_ESCAPED_BYTES = bytes(range(32)) + b"\\'\""
_LONGEST_ESCAPE = 5
_SMALL_TEXT = 1_000_000


def printed(run: Execution, value: object) -> str:
    """As `print` shows a value: a string is bare, unless it is inside a container."""
    if isinstance(value, str):
        return value
    if isinstance(value, CONTAINERS):
        reserve_written(run, value)
    return _literal(value)


def reserve_written(run: Execution, value: object) -> None:
    """Account for a value's text. Escapes lengthen it, and one wide character widens all of it."""
    size = run.weigh(value)
    if size > _SMALL_TEXT:
        width = 1
        for text in _strings_in(run, value):
            data = text.encode(errors="replace")
            size += _LONGEST_ESCAPE * (len(data) - len(data.translate(None, _ESCAPED_BYTES)))
            width = max(width, character_width(text))
        size *= width
    run.reserve(size)


def character_width(*texts: str) -> int:
    """The most bytes that a character takes in a string made of these."""
    return 1 if all(map(str.isascii, texts)) else 4


def _strings_in(run: Execution, value: object) -> Iterator[str]:
    pending = [value]
    while pending:
        item = run.timed(pending.pop())
        if isinstance(item, str):
            yield item
        elif isinstance(item, CONTAINERS):
            pending += [*item, *item.values()] if isinstance(item, dict) else item


def to_string(run: Execution, value: object) -> str:
    """As `printed`, but a date or a time is ISO text."""
    if type(value) is int:
        return str(value)
    if isinstance(value, (Date, DateTime)) and (instant := instant_of(value)):
        if isinstance(value, Date):
            return instant.date().isoformat()
        text = instant.isoformat(timespec="milliseconds")
        return text.replace("+00:00", "Z") if value["zone"] == "UTC" else text
    return printed(run, value)


def joined(run: Execution, items: Iterable[object], separator: str = "") -> str:
    """The items' texts in a row. Null is the empty string."""
    texts = []
    for item in items:
        if type(item) is not str:
            item = "" if item is None else run.keep(to_string(run, item))
        texts.append(item)
    size = sum(map(len, texts)) + len(separator) * len(texts)
    run.reserve(size * character_width(separator, *texts) if size > _SMALL_TEXT else size)
    return separator.join(texts)


def _literal(value: Any) -> str:
    match value:
        case None:
            return "null"
        case bool():
            return "true" if value else "false"
        case int() | float():
            return str(value)
        case str():
            return f"'{value.translate(_ESCAPES)}'"
        case list():
            return f"[{_listed(value)}]"
        case tuple():
            return f"({_listed(value)})" if len(value) > 1 else f"tuple({_listed(value)})"
        case Date():
            return f"Date({value['year']}, {value['month']}, {value['day']})"
        case DateTime():
            return f"DateTime({_listed((float(value['dt']), value['zone']))})"
        case Error():
            return f"{value['type']}({_listed(value[key] for key in ('message', 'payload') if value[key])})"
        case dict():
            return (
                "{" + ", ".join([f"{_literal(key)}: {_literal(item)}" for key, item in value.items()]) + "}"
            )
        case FunctionType():
            return str(value.__doc__)
    return "<unknown>"


def _listed(items: Iterable[object]) -> str:
    return ", ".join(map(_literal, items))
