"""Parts that the requests and replies of many operations share."""

from collections.abc import Sequence
from typing import Annotated, Any, Generic, TypeVar

from pydantic import AliasChoices, BeforeValidator, ConfigDict, Field, SkipValidation, create_model
from pydantic_core import from_json

from assay.model import Editable, Model
from assay.operations.context import Context
from assay.results.period import Period

Item = TypeVar("Item")


def _from_query_string(value: object) -> object:
    if not isinstance(value, str):
        return value
    return from_json(value) if value.startswith(("[", "{")) else [item for item in value.split(",") if item]


QueryList = Annotated[list[Item], BeforeValidator(_from_query_string)]
"""In a query string: comma-separated, repeated, or a JSON array."""


class Nothing(Model):
    pass


class OfEvaluation(Model):
    id: str = Field(validation_alias=AliasChoices("id", "evaluationId", "evaluation_id"))
    """The evaluation's id."""


class InPeriod(Model):
    date_from: str = "-7d"
    """ISO 8601, a distance back such as -24h or -30d, or `all`."""
    date_to: str | None = None
    """The same. The default is now, and a bare day includes that day."""

    def period(self, context: Context) -> Period:
        return Period.parse(self.date_from, self.date_to, context.project.zone)


class Paged(Model):
    limit: int = Field(100, ge=1, le=1000)
    offset: int = Field(0, ge=0, le=1_000_000)


# A class that is made at run time has no source, and pydantic's search for one is a fifth of the start.
_WITHOUT_SOURCE = ConfigDict(use_attribute_docstrings=False)


class Page(Model, Generic[Item]):
    model_config = _WITHOUT_SOURCE

    count: int
    next: str | None = Field(None, description="Over REST, the address of the next page.")
    previous: str | None = None
    results: list[Item]


def page_of(items: Sequence[Item], request: Paged) -> Page[Item]:
    return Page(count=len(items), results=list(items[request.offset : request.offset + request.limit]))


class Patch(Editable):
    """Changes to another model. Only what is sent changes."""

    def changes(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.model_fields_set - {"id"}}


def patch_of(model: type[Model]) -> Any:
    """A Patch with the model's fields, none required and none with a default that clients would send along.

    The fields show their types, and are checked once they are merged into the model.
    """
    fields: dict[str, Any] = {
        name: (
            SkipValidation[field.annotation],  # type: ignore[misc, name-defined]
            Field(default_factory=lambda: None, description=field.description),
        )
        for name, field in model.model_fields.items()
    }
    return create_model(f"{model.__name__}Patch", __base__=Patch, __config__=_WITHOUT_SOURCE, **fields)
