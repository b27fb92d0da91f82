"""How numbers, times and texts are written on pages."""

import json
import re
from collections.abc import Callable
from datetime import datetime
from typing import Any

from markupsafe import Markup, escape

from assay.events.strict_json import parse_or_keep
from assay.llm.providers import PROVIDERS
from assay.percent import percent
from assay.times import now
from assay.wording import dollars, plural

_NOTHING = "–"
_BRANDS = {
    "openai": "OpenAI",
    "azure_openai": "Azure OpenAI",
    "openrouter": "OpenRouter",
    "together_ai": "Together AI",
    "openai_compatible": "OpenAI-compatible server",
}
PROVIDER_NAMES = {name: _BRANDS.get(name, name.title()) for name in PROVIDERS}
_CODE = re.compile(r"`([^`\n]+)`")
_UNITS = ((86_400, "d"), (3600, "h"), (60, "min"))


def number(value: float | None) -> str:
    """Whole numbers in full, and others to about three digits."""
    if value is None:
        return _NOTHING
    if abs(value) >= 1e15:
        return f"{value:.3g}"
    return f"{value:,.0f}" if value == int(value) or abs(value) >= 1000 else f"{value:.4g}"


def plain_number(value: object) -> object:
    """For a field: 5.0 as 5, with no digit lost."""
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e15:
        return int(value)
    return value


def seconds(value: float | None) -> str:
    if value is None:
        return _NOTHING
    if value < 1:
        return f"{value * 1000:.0f} ms"
    return f"{value:.2f} s" if value < 120 else f"{number(round(value / 60, 1))} min"


def ago(instant: datetime) -> str:
    elapsed = (now() - instant).total_seconds()
    for length, unit in _UNITS:
        if abs(elapsed) >= length:
            return (
                f"{elapsed // length:.0f} {unit} ago"
                if elapsed > 0
                else f"in {-elapsed // length:.0f} {unit}"
            )
    return "just now"


def day_and_time(instant: datetime) -> str:
    year = "" if instant.year == now().year else f" {instant.year}"
    return f"{instant.day} {instant:%b}{year}, {instant:%H:%M}"


def words(name: str) -> str:
    return name.replace("_", " ").capitalize()


def pretty(value: object) -> str:
    """JSON, indented unless short, for what is or holds an object or a list, and text as it is."""
    parsed = parse_or_keep(value) if isinstance(value, str) else value
    if isinstance(value, str) and not isinstance(parsed, dict | list):
        return value
    one_line = json.dumps(parsed, ensure_ascii=False)
    return one_line if len(one_line) <= 72 else json.dumps(parsed, indent=2, ensure_ascii=False)


def prose(text: str) -> Markup:
    """One of Assay's own messages, with what it has in backticks set as code."""
    return Markup(_CODE.sub(r"<code>\1</code>", str(escape(text))))


FILTERS: dict[str, Callable[..., Any]] = {
    each.__name__: each
    for each in (
        number,
        plain_number,
        percent,
        dollars,
        seconds,
        ago,
        day_and_time,
        plural,
        words,
        pretty,
        prose,
    )
}
