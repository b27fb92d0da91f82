"""What every evaluator does: it answers, or says in one of three ways why it cannot."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple, Protocol

import msgspec

from assay.evaluations.definition import EvaluatorSpec
from assay.evaluators.target import Target

Trigger = Literal["live", "manual", "backfill"]

TIME_LIMIT = 1.0
"""Seconds of CPU for one target."""
LIMIT_HIT = "hog_limit"
WORKER_DIED = "worker_died"


class Answer(msgspec.Struct, gc=False):
    value: object
    """Not yet checked against the output type. None means "does not apply"."""
    reasoning: str = ""
    confidence: float | None = None
    cost_usd: float | None = None
    properties: Mapping[str, Any] | None = None
    """More properties for the result, such as the model and its tokens."""


class Skip(Exception):
    """This target cannot be graded. It gets a result without a verdict."""

    def __init__(
        self,
        reason: str,
        detail: str,
        *,
        cost_usd: float | None = None,
        properties: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__(detail)
        self.reason, self.cost_usd, self.properties = reason, cost_usd, properties


class OutOfTime(Skip):
    """With more time the evaluator may still finish."""


class TryLater(Exception):
    """A passing failure. The target stays queued."""

    def __init__(self, detail: str, seconds: float | None = None) -> None:
        super().__init__(detail)
        self.seconds = seconds


class ReadAgain(TryLater):
    """The target has changed since it was read, so another try with this copy would fail too."""


class Blocked(Exception):
    """No target can be graded until something changes. The evaluation pauses itself and keeps its queue."""

    def __init__(
        self, reason: str, detail: str, retry_seconds: float | None = 60, *, transient: bool = False
    ) -> None:
        super().__init__(detail)
        self.reason = reason
        self.retry_seconds = retry_seconds
        """None waits for an edit."""
        self.transient = transient
        """It mends itself and may come back often, so people hear of it once a day."""

    def __reduce__(self) -> tuple[Any, ...]:
        """So that it can come back from a worker."""
        return Blocked, (self.reason, str(self)), vars(self)


class LocalOptions(NamedTuple):
    """The server's settings that local evaluators read."""

    sentiment_model: str | None = None


class LocalEvaluator(Protocol):
    """Computes its answer, in a worker."""

    @classmethod
    def build(cls, spec: EvaluatorSpec, options: LocalOptions) -> "LocalEvaluator":
        """Raises InvalidInput for what could not run. The owner calls it too, so it must be quick."""

    def answer(self, target: Target, time_limit: float = TIME_LIMIT) -> Answer:
        """May raise Skip or Blocked."""


class ModelEvaluator(Protocol):
    """Asks a model for its answer, from the owner."""

    @property
    def concurrency(self) -> int:
        """How many targets it can usefully work on at once. Reading it may ask the database."""

    async def evaluate(self, target: Target) -> Answer:
        """Runs on the background loop, which it must not block. May raise Skip, TryLater or Blocked."""


def refuse_own_call(target: Target) -> None:
    if target.is_own_call:
        raise Skip("own_call", "This is one of Assay's own model calls, which a gateway has logged.")
