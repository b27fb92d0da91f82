"""The kinds of target that an evaluation can grade. All that differs between them stands in this table.

Commands import it for their choices, so it loads nothing heavy.
"""

from collections.abc import Callable
from dataclasses import dataclass
from operator import attrgetter
from typing import TYPE_CHECKING, Literal, Protocol

from assay.events.event import GENERATION
from assay.times import DAY


class HasIds(Protocol):
    @property
    def uuid(self) -> str: ...

    @property
    def trace_id(self) -> str: ...

    @property
    def session_id(self) -> str: ...

    @property
    def distinct_id(self) -> str: ...


@dataclass(frozen=True)
class Waiting:
    """How long a group of events is waited for, unless an evaluation says otherwise."""

    strategy: Literal["fixed_window", "inactivity"]
    quiet_period_seconds: int
    max_age_seconds: int


@dataclass(frozen=True)
class Kind:
    name: str
    column: Literal["uuid", "trace_id", "session_id", "distinct_id"]
    """The column of `events` that holds a target's id. Erasure needs it in `HasIds` and in each result."""
    wire_name: str
    """Its `$ai_target_type`, which results also store."""
    trigger: str = GENERATION
    """The event that conditions are tested on, and that sets a target off."""
    reach: int = 0
    """How far apart in time the events of one target are looked for, in microseconds."""
    waiting: Waiting | None = None
    """None where a target is one event, and so complete when it arrives."""
    holds_whole_traces: bool = False
    """Then a step whose parent is missing shows that more is to come."""
    spans_traces: bool = False
    """Then a result belongs to no one trace."""
    page: str | None = None
    """Where a group is shown, under its id, if it has a page. A single event is shown within its trace."""

    @property
    def is_group(self) -> bool:
        return self.waiting is not None

    @property
    def trigger_sql(self) -> str:
        """The condition for the rows of `events` that set a target off."""
        return f"event = '{self.trigger}'"

    @property
    def trigger_noun(self) -> str:
        """For messages, such as `generation`."""
        return self.trigger.removeprefix("$ai_")

    @property
    def id_type(self) -> Literal["UUID", "String"]:
        """The type of `column` in ClickHouse."""
        return "UUID" if self.column == "uuid" else "String"

    @property
    def id_of(self) -> Callable[[HasIds], str]:
        """Gives the id of the target that an event belongs to, or '' for none."""
        return attrgetter(self.column)


KINDS: dict[str, Kind] = {
    kind.name: kind
    for kind in (
        Kind("generation", column="uuid", wire_name="generation_uuid"),
        Kind(
            "trace",
            column="trace_id",
            wire_name="trace_id",
            reach=DAY,
            waiting=Waiting("fixed_window", quiet_period_seconds=300, max_age_seconds=7200),
            holds_whole_traces=True,
            page="/ai-observability/traces",
        ),
        Kind(
            "session",
            column="session_id",
            wire_name="session_id",
            reach=30 * DAY,
            waiting=Waiting("inactivity", quiet_period_seconds=3600, max_age_seconds=86_400),
            spans_traces=True,
            page="/ai-observability/sessions",
        ),
    )
}
DEFAULT_KIND = "generation"
TRIGGERS = tuple(dict.fromkeys(kind.trigger for kind in KINDS.values()))
"""The names of the events that set off a target of some kind."""

# Requests, schemas and commands take exactly the table's names. A type checker cannot read a table.
if TYPE_CHECKING:
    TargetKind = str
    TriggerEvent = str
else:
    TargetKind = Literal[*KINDS]
    TriggerEvent = Literal[*TRIGGERS]


def single_event_kinds() -> str:
    """For messages, in the plural."""
    return " or ".join(f"{kind.name}s" for kind in KINDS.values() if not kind.is_group)


def single_kind_of(event: str) -> Kind:
    """The kind whose targets are single events of this name."""
    return next(kind for kind in KINDS.values() if kind.trigger == event and not kind.is_group)
