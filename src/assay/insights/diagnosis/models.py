"""A diagnosis as users get it. Rates are percentages, and their changes percentage points."""

from datetime import datetime
from typing import Literal

from pydantic import Field, JsonValue

from assay.insights.summary import Point
from assay.model import Model

Metric = Literal["pass_rate", "negative_share", "category_share", "mean_score"]
Direction = Literal["worse", "better", "up", "down"]


class Movement(Model):
    before: float | None
    """The metric outside the period of the change."""
    after: float | None
    """The metric from `changed_at` until `ended_at`."""
    change: float | None
    interval: tuple[float, float] | None
    """95%, for `change`."""
    before_count: int
    after_count: int


class Segment(Movement):
    """For a new segment, `before` is the traffic that it replaced or joined."""

    filters: dict[str, JsonValue]
    """One or two properties of the generation. Null stands for a missing property."""
    is_new: bool
    """The value came into use at the change. Before, there was a trickle of it at most."""
    changed_at: datetime
    share_before: float
    """Of the traffic."""
    share_after: float
    rest: Movement
    """All other traffic."""
    same_as: dict[str, JsonValue]
    """Other property values that pick exactly the same results."""
    example_id: str | None = None
    """The newest generation, trace or session in it that was examined."""


class Replay(Model):
    """Both versions of the Hog source, run on the same targets."""

    targets: int
    differing: int
    """How many of them the two versions grade differently."""
    old: float | None
    """The metric under the old version."""
    new: float | None
    confirms: bool
    """Whether the edit accounts for the change."""


class Edit(Model):
    """An edit that coincides with the change. Unless `cause` is `evaluator`, its replay has cleared it."""

    from_version: int
    to_version: int
    replay: Replay | None
    """Null for a judge, whose calls cost money."""


class Example(Model):
    target_id: str
    trace_id: str | None
    timestamp: datetime
    reasoning: str
    url: str


class FailureGroup(Model):
    pattern: str
    """The most common reasoning, with numbers, ids and quoted values masked."""
    count: int
    before_count: int
    after_count: int
    """In the period of the change or, without one, in the later half of the results."""
    trend: Literal["new", "growing", "steady", "shrinking"]
    examples: list[Example]


class VersionMark(Model):
    version: int
    at: datetime
    """The time of its first result in the period."""


class Conclusion(Model):
    status: Literal["changed", "unchanged", "too_little_data"]
    changed: bool = False
    changed_at: datetime | None = None
    changed_between: tuple[datetime, datetime] | None = None
    """The earliest and the latest start that fit the data."""
    ended_at: datetime | None = None
    """Set if things have gone back to what they were."""
    direction: Direction | None = None
    """`up` and `down` are for results without a passing rule."""
    cause: Literal["evaluator", "segment", "traffic_mix", "broad"] | None = None
    segments: list[Segment] = Field([])
    """Best first. For `traffic_mix`, the kinds of traffic whose share moved."""
    edit: Edit | None = None
    overall: Movement | None = None
    p_value: float | None = None
    """Corrected for the segments and change points tried."""
    detectable_change: float | None = None
    """Where nothing changed, about the smallest change of the total that would have been found."""
    unsteady: bool = False
    """No one change was found, but the metric swings far more than chance explains."""
    failure_groups: list[FailureGroup] = Field([])


class _Opening(Model):
    headline: str
    """The answer in one sentence."""


# The fields of the last base come first.
class Diagnosis(Conclusion, _Opening):
    evaluation_id: str
    date_from: datetime
    date_to: datetime
    metric: Metric
    value: float | None
    """The metric over the whole period."""
    graded: int
    examined: int
    """How many of the graded results were tested. A long period is sampled."""
    properties_examined: list[str]
    series: list[Point]
    """As the summary's."""
    versions: list[VersionMark]
