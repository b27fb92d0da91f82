"""The two ways in which targets get their outcomes: in a worker, or from a model that the owner asks."""

from asyncio import to_thread
from collections.abc import Sequence
from typing import Protocol

import msgspec

from assay.errors import Unavailable
from assay.evaluators.outcome import Outcome, run_model, skipped
from assay.evaluators.protocol import WORKER_DIED, Blocked, ModelEvaluator, Skip, TryLater
from assay.evaluators.target import Target
from assay.results.rows import Provenance
from assay.runtime.turns import Account
from assay.runtime.worker_process import WorkerDied
from assay.runtime.workers import Workers
from assay.scoring.blueprint import Blueprint, build
from assay.scoring.stored_targets import StoredTarget
from assay.scoring.tasks import Turn, pack_targets, score_targets
from assay.times import now_micros

_FIRST_CHUNK, _LARGEST_CHUNK = 64, 2000
CHUNK_SIZE = 2 << 20
_DECODED_AT_ONCE = 256 << 10
"""A larger target is decoded in a thread, so that the event loop goes on."""


class ToScore(msgspec.Struct, gc=False, eq=False):
    """A target to score."""

    target: StoredTarget
    provenance: Provenance | None = None
    """What its row will say. None in a dry run."""
    known: Outcome | None = None
    """Its outcome, where that needs no run."""


class Scorer(Protocol):
    @property
    def concurrency(self) -> int:
        """How many chunks it can usefully work on at once."""

    @property
    def chunk_length(self) -> int:
        """How many targets to give it next."""

    async def score(self, chunk: Sequence[ToScore]) -> Turn:
        """It may get through only the first. Raises TryLater."""


class InWorkers:
    def __init__(self, workers: Workers, account: Account, blueprint: Blueprint) -> None:
        self._workers, self._account, self._blueprint = workers, account, blueprint
        # One worker is kept for live traffic, and one more is left to other evaluations.
        self.concurrency = max(1, workers.size - 2)
        self.chunk_length = _FIRST_CHUNK

    async def score(self, chunk: Sequence[ToScore]) -> Turn:
        targets = pack_targets([item.target.raw for item in chunk])
        provenances = [item.provenance for item in chunk if item.provenance] or None
        try:
            turn = await self._workers.run(
                self._account, "long", score_targets, self._blueprint, targets, provenances
            )
        except Unavailable as failure:
            raise TryLater(failure.detail) from None
        except WorkerDied:
            return await self._narrow_down(chunk)
        if len(turn.outcomes) < len(chunk) or len(chunk) == self.chunk_length:
            self.chunk_length = min(_LARGEST_CHUNK, 2 * len(turn.outcomes) or 1)
        return turn

    async def _narrow_down(self, chunk: Sequence[ToScore]) -> Turn:
        """Smaller and smaller chunks find the target that ends its worker every time."""
        if len(chunk) > 1:
            self.chunk_length = max(1, len(chunk) // 8)
            return Turn([], [], None)
        outcome = skipped(Skip(WORKER_DIED, "Scoring it crashed or hung a worker process, every time."))
        return await to_thread(without_a_run, self._blueprint, [(chunk[0], outcome)])


class ByModel:
    chunk_length = 1

    def __init__(self, evaluator: ModelEvaluator, concurrency: int, blueprint: Blueprint) -> None:
        self._evaluator, self._built = evaluator, build(blueprint)
        self.concurrency = concurrency

    async def score(self, chunk: Sequence[ToScore]) -> Turn:
        [item] = chunk
        if self._built.obstacle:
            return Turn([], [], self._built.obstacle)
        target = await _decoded(item.target)
        try:
            outcome = await run_model(self._evaluator, self._built.spec.output_config, target)
        except Blocked as cause:
            return Turn([], [], cause)
        if item.provenance is None:
            return Turn([outcome], [], None)
        return Turn(
            [outcome], [self._built.encoder.encode(target, outcome, item.provenance, now_micros())], None
        )


def without_a_run(blueprint: Blueprint, outcomes: Sequence[tuple[ToScore, Outcome]]) -> Turn:
    built, now = build(blueprint), now_micros()
    rows = [
        built.encoder.encode(item.target.decoded(), outcome, item.provenance, now)
        for item, outcome in outcomes
        if item.provenance
    ]
    return Turn([outcome for _, outcome in outcomes], rows, None)


async def _decoded(target: StoredTarget) -> Target:
    return target.decoded() if target.size <= _DECODED_AT_ONCE else await to_thread(target.decoded)
