"""A saved evaluation, its versions and its activity log."""

from datetime import datetime
from typing import Literal

from pydantic import Field, JsonValue, computed_field

from assay.evaluations.definition import Definition, EvaluatorSpec
from assay.evaluations.outputs import HOGQL
from assay.model import Model


class Evaluation(Definition):
    read_only = frozenset()

    id: str
    project_id: int
    version: int
    status_reason: str | None
    """Why the evaluation paused itself."""
    status_reason_detail: str | None
    created_by: str
    """The name of an API key."""
    created_at: datetime
    updated_at: datetime

    number: int = Field(exclude=True)
    revision: int = Field(exclude=True)
    enabled_at: datetime | None = Field(exclude=True)
    enabled_after: int = Field(exclude=True)
    """It scores the inbox entries with a higher id. Unlike `enabled_at`, this holds if the clock is wrong."""

    @computed_field  # type: ignore[prop-decorator]
    @property
    def status(self) -> Literal["active", "paused", "error"]:
        """`paused`: switched off by a user. `error`: paused by itself; it catches up once that is fixed."""
        return "paused" if not self.enabled else "error" if self.status_reason else "active"

    @computed_field  # type: ignore[prop-decorator]
    @property
    def fail_predicate(self) -> str | None:
        """HogQL that is true for failing results. Null without a passing rule."""
        return self.output_config.fails_sql(HOGQL)


class Version(Model):
    evaluation_id: str
    version: int
    evaluator: EvaluatorSpec
    created_by: str
    created_at: datetime


class Change(Model):
    field: str
    before: JsonValue
    after: JsonValue


ActivityKind = Literal[
    "created", "updated", "enabled", "disabled", "deleted", "restored", "paused", "resumed"
]


class Activity(Model):
    evaluation_id: str
    activity: ActivityKind
    """`paused` and `resumed` are the evaluation's own doing."""
    actor: str
    """The name of an API key, or `Assay`."""
    version: int
    changes: list[Change]
    created_at: datetime
