"""The base of the typed models that cross package borders."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator
from pydantic_core import ErrorDetails

from assay.errors import InvalidInput


class Model(BaseModel):
    """An unknown field is an error, and a field's docstring is its description in OpenAPI and MCP."""

    model_config = ConfigDict(
        extra="forbid",
        allow_inf_nan=False,
        use_attribute_docstrings=True,
        validate_by_name=True,
        # Validators are built on first use, which keeps start-up short.
        defer_build=True,
    )

    @classmethod
    def parse(cls, fields: object) -> Self:
        """Validate a user's input, raising InvalidInput."""
        try:
            return cls.model_validate(fields)
        except ValidationError as failure:
            raise invalid_input(failure) from None


class Editable(Model):
    """A model that clients read, change and send back, read-only fields included."""

    read_only: ClassVar[frozenset[str]] = frozenset()

    @model_validator(mode="before")
    @classmethod
    def _ignore_read_only(cls, fields: Any) -> Any:
        if isinstance(fields, Mapping):
            return {name: value for name, value in fields.items() if name not in cls.read_only}
        return fields


def invalid_input(failure: ValidationError) -> InvalidInput:
    """The first problem names `code` and `attr`; the detail lists a few, so one retry can fix them all."""
    # A misspelt field is also a missing one, and the misspelling is the better clue.
    problems = sorted(failure.errors(), key=lambda problem: problem["type"] != "extra_forbidden")
    code = {"missing": "required", "extra_forbidden": "unknown_field"}.get(problems[0]["type"])
    attr = "__".join(map(str, problems[0]["loc"])) or None
    return InvalidInput(" ".join(map(_describe, problems[:4])), code=code, attr=attr)


def _describe(problem: ErrorDetails) -> str:
    path = ".".join(map(str, problem["loc"]))[:200]
    if problem["type"] == "missing":
        return f"`{path}` is required."
    if problem["type"] == "extra_forbidden":
        return f"`{path}` is not a known field here."
    message = problem["msg"].removeprefix("Value error, ")
    message += "" if message.endswith((".", "?")) else "."
    return f"`{path}`: {message}" if path else message
