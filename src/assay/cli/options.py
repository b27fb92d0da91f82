"""Arguments that several commands take."""

import json
import re
from typing import Annotated, Any

from cyclopts import Parameter

from assay.errors import InvalidInput

Evaluation = Annotated[str, Parameter(help="An evaluation's name or id.")]
Since = Annotated[
    str, Parameter(allow_leading_hyphen=True, help="A distance back, such as 24h or 30d; ISO 8601; or `all`.")
]
Until = Annotated[str | None, Parameter(allow_leading_hyphen=True, help="The same. The default is now.")]
Hog = Annotated[
    str, Parameter(allow_leading_hyphen=True, help="Hog code, a .hog file, or - for standard input.")
]
Where = Annotated[
    list[str] | None,
    Parameter(help="Take only generations with this property, as in '$ai_model=gpt-4o'. Can be repeated."),
]
Fields = Annotated[
    list[str] | None,
    Parameter(
        name="--set", help="Any field of the API, as in output_config.allows_na=true. Can be repeated."
    ),
]


def period(
    since: str | None, until: str | None, names: tuple[str, str] = ("date_from", "date_to")
) -> dict[str, Any]:
    """`7d` says the same as the API's `-7d`."""
    ends = (f"-{end}" if end and re.fullmatch(r"[0-9]+[a-zA-Z]+", end) else end for end in (since, until))
    return dict(zip(names, ends, strict=True))


def conditions(where: list[str] | None, sample: float | None = None) -> list[dict[str, Any]] | None:
    if where is None and sample is None:
        return None
    filters = [{"key": key, "value": value} for key, value in map(_pair, where or [])]
    return [{"properties": filters, "rollout_percentage": 100 if sample is None else sample}]


def with_fields(body: dict[str, Any], assignments: list[str] | None) -> dict[str, Any]:
    """The body without what was not given, and with each `a.b=value`. A value that is not JSON is text."""
    body = {name: value for name, value in body.items() if value is not None}
    for path, text in map(_pair, assignments or []):
        *parents, name = path.split(".")
        holder = body
        for parent in parents:
            if not isinstance(holder := holder.setdefault(parent, {}), dict):
                raise InvalidInput(f"`{parent}` has no fields, so `{path}` cannot be set.")
        try:
            holder[name] = json.loads(text, parse_constant=str)
        except ValueError:
            holder[name] = text
    return body


def _pair(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not (name and equals):
        raise InvalidInput(f"Write {text!r} as NAME=VALUE. In a shell, a name with $ needs single quotes.")
    return name, value
