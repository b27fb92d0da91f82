"""What a message says. Reports, alerts and notices all have this one form, and every channel renders it."""

from datetime import datetime
from typing import Any, Literal

from pydantic import Field

from assay.evaluations.kinds import TargetKind
from assay.evaluations.outputs import OutputType
from assay.insights.coverage import Coverage
from assay.insights.diagnosis.models import Example, FailureGroup, Segment
from assay.insights.distribution import Scores
from assay.model import Model

Kind = Literal["report", "alert", "recovery", "notice", "test"]


class Metrics(Model):
    """Rates are percentages. `previous_` is the period of the same length before this one."""

    output_type: OutputType
    output_config: dict[str, Any]
    """With the passing rule as it was when the report was written."""
    evaluation_version: int
    period_start: datetime
    period_end: datetime
    total_runs: int
    """Without skipped results."""
    result_counts: dict[str, int]
    """By `pass`, `fail` and `na`, or by sentiment label."""
    result_rates: dict[str, float]
    """Of `total_runs`."""
    pass_rate: float | None
    """Of pass and fail. Null with nothing graded."""
    interval: tuple[float, float] | None
    weighted: bool
    """Targets were sampled at different rates, so the pass rate counts each for the traffic it stands for."""
    skipped: int
    negative_rate: float | None
    scores: Scores | None
    categories: dict[str, int] | None
    previous_total_runs: int
    previous_result_counts: dict[str, int]
    previous_result_rates: dict[str, float]
    previous_pass_rate: float | None
    previous_negative_rate: float | None


class Finding(Model):
    """The gist of a diagnosis. It looks further back than the message's own period."""

    headline: str
    status: Literal["changed", "unchanged", "too_little_data"]
    changed: bool
    changed_at: datetime | None
    ended_at: datetime | None
    direction: Literal["worse", "better", "up", "down"] | None
    cause: Literal["evaluator", "segment", "traffic_mix", "broad"] | None
    segments: list[Segment]
    date_from: datetime
    date_to: datetime

    @property
    def quoted(self) -> list[str]:
        """A target of each segment. Where a segment is one person's traffic, erasing them erases it."""
        return [segment.example_id for segment in self.segments if segment.example_id]


class Narrative(Model):
    model: str
    paragraphs: list[str]
    """Plain text. `[1]` refers to the first of `cited`, and a leading `- ` marks an item of a list."""
    cited: list[Example]


class Section(Model):
    title: str
    content: str
    """Markdown, in which evaluated and model-written text is escaped."""


class Citation(Model):
    generation_id: str | None
    trace_id: str | None
    session_id: str | None
    reason: str
    url: str


class Content(Model):
    title: str
    evaluation_name: str
    evaluation_target: TargetKind
    url: str
    """The evaluation's page."""
    timezone: str
    sections: list[Section] = Field([])
    """The whole message as text, made from the fields below."""
    citations: list[Citation] = Field([])
    generation_status: Literal["completed", "metrics_unavailable"] = "completed"
    lead: str | None = None
    """Why the message was sent, where it is no ordinary report."""
    diagnosis: Finding | None = None
    metrics: Metrics | None = None
    failure_groups: list[FailureGroup] = Field([])
    skip_reasons: dict[str, int] = Field({})
    coverage: Coverage | None = None
    """Of the traffic whose own timestamps lie in the period."""
    narrative: Narrative | None = None
    notes: list[str] = Field([])
    """What is missing from the message, and why."""

    @property
    def quoted(self) -> list[str]:
        """The ids of the targets whose reasoning or property values stand in it, the narrative aside."""
        examples = [example.target_id for group in self.failure_groups for example in group.examples]
        return examples + (self.diagnosis.quoted if self.diagnosis else [])

    @property
    def subject(self) -> str:
        return f"{self.evaluation_name}: {self.title}"


class Letter(Model):
    """A message on its way to one target. It is also the body of a webhook."""

    id: str
    """The same in every attempt, so that a receiver can drop a repeat."""
    type: Kind
    project_id: int
    evaluation_id: str
    source_id: str
    """The report or the alert."""
    message_id: str
    """The report's run or the alert's event."""
    created_at: datetime
    content: Content
