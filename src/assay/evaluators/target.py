"""What an evaluator grades: one event, or the events of a trace or session."""

from collections.abc import Sequence

from assay.evaluations.kinds import KINDS, TargetKind
from assay.evaluators.hog_globals import SINGLE_KINDS, HogGlobals
from assay.events.event import Event
from assay.llm.prompts import is_own_call


class Target:
    __slots__ = ("event", "events", "hog_globals", "id", "is_own_call", "kind", "partial")

    def __init__(
        self, kind: TargetKind, id: str, event: Event, events: Sequence[Event], partial: bool = False
    ) -> None:
        self.kind = kind
        self.id = id
        self.event = event
        """The event that set it off; of a trace or session, the first such. Its time is the target's."""
        self.events = events
        """Oldest first."""
        self.partial = partial
        """Some of the trace or session had not arrived when it was graded."""
        self.is_own_call = kind in SINGLE_KINDS and is_own_call(event.properties)
        self.hog_globals = HogGlobals(kind, id, events)

    @property
    def timestamp(self) -> int:
        return self.event.timestamp

    @classmethod
    def of(cls, event: Event, kind: TargetKind = "generation") -> "Target":
        """For a kind whose targets are single events."""
        return cls(kind, event.uuid, event, (event,))

    @classmethod
    def of_group(cls, kind: TargetKind, id: str, events: Sequence[Event], partial: bool) -> "Target":
        row = KINDS[kind]
        first = next((event for event in events if event.event == row.trigger), events[0])
        return cls(kind, id, first, events, partial or (row.holds_whole_traces and _lacks_a_parent(events)))


def _lacks_a_parent(events: Sequence[Event]) -> bool:
    known = {"", *(event.trace_id for event in events), *(event.text("$ai_span_id") for event in events)}
    return any(event.text("$ai_parent_id") not in known for event in events)
