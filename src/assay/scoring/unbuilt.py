"""Stand-ins for the parts of a stored evaluation that can no longer be built. Its targets stay queued."""

from collections.abc import Mapping
from datetime import UTC

from assay.errors import AssayError
from assay.evaluations.conditions import Choice, Selector
from assay.evaluators.protocol import Answer, Blocked
from assay.evaluators.target import Target
from assay.events.event import Event
from assay.store.clickhouse.events import Decision

INVALID_DEFINITION = "invalid_definition"


def cannot_be_built(failure: Exception) -> Blocked:
    # Only our own errors are written for users.
    why = str(failure) if isinstance(failure, AssayError) else type(failure).__name__
    detail = f"It can no longer run as it was saved, and needs an edit. {why}"
    return Blocked(INVALID_DEFINITION, detail[:1000], retry_seconds=None)


class UnbuiltEvaluator:
    concurrency = 1

    def __init__(self, cause: Blocked) -> None:
        self.cause = cause

    async def evaluate(self, target: Target) -> Answer:
        raise self.cause


class UnbuiltSelector(Selector):
    """Takes everything for now. The conditions decide once they are mended."""

    def __init__(self) -> None:
        super().__init__([], "", UTC)

    def choose(self, event: Event, target_id: str, grades: Mapping[str, Mapping[str, str]]) -> Choice:
        return Choice(Decision.SELECTED, waits=True) if target_id else Choice(Decision.FILTERED_OUT)
