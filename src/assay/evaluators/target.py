"""What an evaluator grades: one generation, or the events of a trace or session."""

from collections.abc import Sequence

from assay.evaluations.kinds import TargetKind
from assay.evaluators.hog_globals import HogGlobals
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
        """The generation, or the first one of a trace or session. Its time is the target's."""
        self.events = events
        """Oldest first."""
        self.partial = partial
        """Some of the trace or session had not arrived when it was graded."""
        self.is_own_call = kind == "generation" and is_own_call(event.properties)
        self.hog_globals = HogGlobals(kind, id, events)

    @property
    def timestamp(self) -> int:
        return self.event.timestamp

    @classmethod
    def of(cls, generation: Event) -> "Target":
        return cls("generation", generation.uuid, generation, (generation,))


def target_id(kind: TargetKind, generation: Event) -> str:
    """'' where the generation belongs to no such trace or session."""
    if kind == "generation":
        return generation.uuid
    return generation.trace_id if kind == "trace" else generation.session_id
