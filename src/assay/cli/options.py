"""Arguments that several commands take."""

import json
import re
from typing import Annotated, Any

from cyclopts import Parameter

from assay.cli.files import text_or_file
from assay.errors import InvalidInput

Evaluation = Annotated[str, Parameter(help="An evaluation's name or id.")]
Since = Annotated[
    str,
    Parameter(allow_leading_hyphen=True, help="A distance back (30min, 24h, 7d, 2mo), ISO 8601, or `all`."),
]
Until = Annotated[str | None, Parameter(allow_leading_hyphen=True, help="The same. The default is now.")]
Hog = Annotated[
    str, Parameter(allow_leading_hyphen=True, help="Hog code, a .hog file, or - for standard input.")
]
Prompt = Annotated[str | None, Parameter(help="A judge's rubric, its file, or - for standard input.")]
JudgeModel = Annotated[str | None, Parameter(help="The judge's model, as PROVIDER/MODEL.")]
Sample = Annotated[float | None, Parameter(help="The per cent of matching generations to score.")]
Where = Annotated[
    list[str] | None,
    Parameter(help="A property's filter, with = != < <= > or >=, as in '$ai_model=gpt-4o'. Can be repeated."),
]
Fields = Annotated[
    list[str] | None,
    Parameter(
        name="--set", help="Any field of the API, as in output_config.allows_na=true. Can be repeated."
    ),
]

_OPERATORS = {"==": "exact", "!=": "is_not", "<=": "lte", ">=": "gte", "=": "exact", "<": "lt", ">": "gt"}
_FILTER = re.compile(rf"([^=!<>]+)({'|'.join(_OPERATORS)})(.*)", re.DOTALL)
_UNITS_IN_API = {"min": "M", "mo": "m"}


def period(
    since: str | None, until: str | None, names: tuple[str, str] = ("date_from", "date_to")
) -> dict[str, Any]:
    return dict(zip(names, map(_in_api_spelling, (since, until)), strict=True))


def _in_api_spelling(time: str | None) -> str | None:
    """`7d` says the same as the API's `-7d`."""
    if not (distance := re.fullmatch(r"([0-9]+)([a-zA-Z]+)", time or "")):
        return time
    count, unit = distance.groups()
    if unit == "m":  # months to the API, and minutes to most other commands
        raise InvalidInput(f"{time} could be minutes or months. Write {count}min or {count}mo.")
    return f"-{count}{_UNITS_IN_API.get(unit, unit)}"


def conditions(where: list[str] | None, sample: float | None = None) -> list[dict[str, Any]] | None:
    if where is None and sample is None:
        return None
    return [{"properties": filters(where), "rollout_percentage": 100 if sample is None else sample}]


def filters(where: list[str] | None) -> list[dict[str, str]]:
    return list(map(_filter, where or []))


def _filter(text: str) -> dict[str, str]:
    if not (found := _FILTER.fullmatch(text.strip())):
        raise InvalidInput(f"Write {text!r} as NAME=VALUE. In a shell, a name with $ needs single quotes.")
    key, operator, value = map(str.strip, found.groups())
    return {"key": key, "operator": _OPERATORS[operator], "value": _filter_value(value)}


def _filter_value(text: str) -> str:
    """As SQL and Python spell it, too. Taken literally, `'pro'` and `True` would match nothing."""
    if quoted := re.fullmatch(r"(['\"])(.*)\1", text, re.DOTALL):
        return quoted[2]
    return text.lower() if text.lower() in ("true", "false") else text


def evaluator_fields(hog: str | None, prompt: str | None, model: str | None) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    if hog is not None:
        fields |= {"evaluation_type": "hog", "evaluation_config": {"source": text_or_file(hog, ".hog")}}
    if prompt is not None:
        config = {"prompt": text_or_file(prompt, ".txt", ".md")}
        fields |= {"evaluation_type": "llm_judge", "evaluation_config": config}
    if model is not None:
        provider, slash, name = model.partition("/")
        if not slash:
            raise InvalidInput("Write --model as PROVIDER/MODEL. `assay providers models` lists them.")
        fields["model_configuration"] = {"provider": provider, "model": name}
    return fields


def changed_fields(body: dict[str, Any], assignments: list[str] | None) -> dict[str, Any]:
    """`with_fields`, for a command that updates."""
    if not (fields := with_fields(body, assignments)):
        raise InvalidInput("Nothing to change. --help lists the options.")
    return fields


def with_fields(body: dict[str, Any], assignments: list[str] | None) -> dict[str, Any]:
    """The body without what was not given, and with each `a.b=value`. A value that is not JSON is text."""
    body = {name: value for name, value in body.items() if value is not None}
    for assignment in assignments or []:
        path, equals, text = assignment.partition("=")
        if not (path and equals):
            raise InvalidInput(f"Write {assignment!r} as NAME=VALUE.")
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
