"""Has one project's inbox entries scored by workers, and leaves out what must not be stored.

Entries are scored before ClickHouse is asked which of their events it holds already. That is nearly always
none. Where there are some, their slice is scored again without them.
"""

from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass

from assay.capture.room import BYTES_FOR_A_VALUE
from assay.events.arrival import Arrival
from assay.events.packing import Packed, split
from assay.ingest.batch import Participant, Piece, ScoredSlice, Slice, score_slice, unpack_arrivals
from assay.ingest.duplicates import Duplicates
from assay.results.writing import Results
from assay.runtime.holds import Holds
from assay.runtime.memory import Hold
from assay.runtime.turns import Account
from assay.runtime.workers import Workers
from assay.scoring.compiled import CompiledEvaluation, CompiledEvaluations
from assay.scoring.score_job import SCORE
from assay.store.jobs import JobQueue
from assay.times import now_micros

_SLICE_SECONDS = 0.05
_SLICE_SIZE = 1 << 20
_SLICE_RESULT_SIZE = 4 << 20
_USUAL_SECONDS_FOR_A_RUN = 20e-6
_USUAL_RESULT_SIZE = 250
_ASCII = bytes(range(0x80))
"""In MessagePack, every value but a small integer begins with some other byte."""

SelectedBefore = Mapping[str, set[str]]
"""By evaluation, the events that an interrupted attempt scored or queued."""


@dataclass(frozen=True)
class IntakeParts:
    workers: Workers
    compiled: CompiledEvaluations
    results: Results
    jobs: JobQueue
    duplicates: Duplicates
    for_decoding: Holds
    """Of capture's share, in which every event has been decoded once already."""


@dataclass(frozen=True)
class Portion:
    """A slice, ready to be written."""

    pieces: list[Piece]
    arrivals: list[Arrival]
    scored: ScoredSlice


class Weight:
    """What one of a project's events has lately cost. Slices are cut by it, so that each is a short task."""

    def __init__(self, evaluations: int) -> None:
        self.evaluations = evaluations
        self._seconds = _USUAL_SECONDS_FOR_A_RUN * (evaluations + 2)
        self.result_bytes = float(_USUAL_RESULT_SIZE * evaluations)

    @property
    def events_in_a_slice(self) -> int:
        by_time = _SLICE_SECONDS / self._seconds
        return max(1, int(min(by_time, _SLICE_RESULT_SIZE / (self.result_bytes + 1))))

    def learn(self, portion: Portion) -> None:
        if events := len(portion.arrivals):
            self._seconds = (self._seconds + portion.scored.cpu_seconds / events) / 2 or self._seconds
            self.result_bytes = (self.result_bytes + len(portion.scored.result_rows) / events) / 2


class Intake:
    """Takes one batch of one project."""

    def __init__(
        self, parts: IntakeParts, project_id: int, evaluations: Sequence[CompiledEvaluation], weight: Weight
    ) -> None:
        self._parts, self._project_id, self._evaluations, self._weight = (
            parts,
            project_id,
            evaluations,
            weight,
        )
        # Stamped before the probe, so that a node which freezes after it loses to the one that takes over.
        self.scored_at = now_micros()

    def scored(self, bodies: dict[int, Packed]) -> Iterator[Portion]:
        """In order. It empties `bodies`. Only a few slices are sent ahead, so each learns from the last."""
        sent: deque[tuple[list[Piece], Future[ScoredSlice]]] = deque()
        try:
            for pieces in self._slices(bodies):
                sent.append((pieces, self._send(pieces, self._evaluations, {}, None)))
                if len(sent) > self._parts.workers.size:
                    yield self._learn_from(*sent.popleft())
            while sent:
                yield self._learn_from(*sent.popleft())
        finally:
            for _, task in sent:
                task.cancel()

    def confirmed(
        self, portions: Sequence[Portion], is_retry: bool, is_erased: Callable[[Arrival], bool] | None
    ) -> tuple[list[ScoredSlice], list[Arrival]]:
        """What to write, and its events. Nothing else of the project may be being written."""
        arrivals = [arrival for portion in portions for arrival in portion.arrivals]
        wanted = [arrival for arrival in arrivals if not is_erased(arrival)] if is_erased else arrivals
        new = self._parts.duplicates.new_among(self._project_id, wanted)
        before = self._selected_before(new) if new and is_retry else {}
        if len(new) == len(arrivals) and not before:
            return [portion.scored for portion in portions], new

        # One that was switched off since must still say that it selected them, or they would count twice.
        switched_off = before.keys() - {each.evaluation.id for each in self._evaluations}
        evaluations = [
            *(self._parts.compiled.get(self._project_id, id) for id in switched_off),
            *self._evaluations,
        ]
        kept = set(map(id, new))  # by identity, since two copies may be equal
        slices = [self._corrected(portion, kept, evaluations, before) for portion in portions]
        return [each.result() if isinstance(each, Future) else each for each in slices if each], new

    def _slices(self, bodies: dict[int, Packed]) -> Iterator[list[Piece]]:
        pieces: list[Piece] = []
        events = size = 0
        for entry_id in sorted(bodies):
            rest = deque([bodies.pop(entry_id)])
            while rest:
                most = self._weight.events_in_a_slice
                packed, *others = split(rest.popleft(), most, _SLICE_SIZE)
                rest.extendleft(reversed(others))
                if pieces and (events + packed.event_count > most or size + len(packed.body) > _SLICE_SIZE):
                    yield pieces
                    pieces, events, size = [], 0, 0
                pieces.append(Piece(entry_id, packed))
                events += packed.event_count
                size += len(packed.body)
        if pieces:
            yield pieces

    def _send(
        self,
        pieces: list[Piece],
        evaluations: Sequence[CompiledEvaluation],
        before: SelectedBefore,
        kept: list[bool] | None,
    ) -> Future[ScoredSlice]:
        participants = [
            Participant(
                each.blueprint,
                each.inline_credit.available() if each.may_run_inline else None,
                frozenset(before.get(each.evaluation.id, ())),
            )
            for each in evaluations
        ]
        task = Slice(self._project_id, pieces, participants, self.scored_at, kept)
        hold = self._memory_to_decode(pieces[0].packed.body)
        scored = self._parts.workers.submit(Account(self._project_id, "ingest"), "short", score_slice, task)
        if hold:
            scored.add_done_callback(lambda _: self._parts.for_decoding.release(hold))
        return scored

    def _memory_to_decode(self, body: bytes) -> Hold | None:
        """An event that is larger than a slice may hold millions of values, and take 70 times its size."""
        if len(body) <= _SLICE_SIZE:
            return None
        most_values = len(body.translate(None, _ASCII))
        return self._parts.for_decoding.take(most_values * BYTES_FOR_A_VALUE)

    def _learn_from(self, pieces: list[Piece], task: Future[ScoredSlice]) -> Portion:
        scored = task.result()
        for compiled in self._evaluations:
            if use := scored.uses.get(compiled.evaluation.id):
                compiled.inline_credit.charge(use.excess_seconds)
                causes = [compiled.runaway.check(outcome) for outcome in use.telling_outcomes]
                if cause := next(filter(None, causes), None):
                    self._parts.compiled.pause(compiled.evaluation, cause)
                    compiled.inline_credit.rest()
        portion = Portion(pieces, unpack_arrivals(scored.arrivals), scored)
        self._weight.learn(portion)
        return portion

    def _selected_before(self, arrivals: Sequence[Arrival]) -> SelectedBefore:
        selected = self._parts.results.scored_before(self._project_id, arrivals)
        evaluations = self._parts.compiled.evaluations.all(self._project_id, deleted=True)
        ids = [each.id for each in evaluations if not each.kind.is_group]
        for id, uuid in self._parts.jobs.waiting(SCORE, ids, [each.uuid for each in arrivals]):
            selected.setdefault(id, set()).add(uuid)
        return selected

    def _corrected(
        self,
        portion: Portion,
        kept: set[int],
        evaluations: Sequence[CompiledEvaluation],
        before: SelectedBefore,
    ) -> ScoredSlice | Future[ScoredSlice] | None:
        """None where nothing of it is left."""
        is_kept = [id(arrival) in kept for arrival in portion.arrivals]
        uuids = {arrival.uuid for arrival in portion.arrivals}
        its_own = {id: some for id, selected in before.items() if (some := selected & uuids)}
        if not any(is_kept):
            return None
        if all(is_kept) and not its_own:
            return portion.scored
        return self._send(portion.pieces, evaluations, its_own, is_kept)
