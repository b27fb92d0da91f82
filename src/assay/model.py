"""The base of the typed models that cross package borders."""

from pydantic import BaseModel, ConfigDict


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
