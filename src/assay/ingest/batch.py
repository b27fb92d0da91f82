"""Turns packed events into the rows and jobs that store them. This runs in a worker, and writes nothing.

Quick evaluators score each event here, while it is decoded and in the processor's cache. Every other
evaluation that selects an event gets a job.
"""

import math
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from itertools import compress
from typing import NamedTuple

import msgspec

from assay.evaluations.conditions import WAITING
from assay.evaluations.kinds import TargetKind
from assay.evaluators.outcome import Outcome, try_local
from assay.evaluators.protocol import LIMIT_HIT
from assay.evaluators.target import Target
from assay.events.arrival import Arrival
from assay.events.event import Event
from assay.events.packing import Packed, unpack
from assay.results.rows import Provenance, TargetCells
from assay.scoring.blueprint import Blueprint, Built, build
from assay.scoring.score_job import job_for
from assay.store.clickhouse.events import UNDECIDED, Decision, Decisions, encode_events
from assay.store.new_job import NewJob
from assay.times import SECOND

INLINE_TIME_LIMIT = 0.05
"""Seconds of CPU for one target. What needs more is run again from the queue."""
SECONDS_FOR_A_TARGET = 0.0005
"""What an evaluation may spend on average. Beyond that it draws on its credit."""
_MOST_INLINE_SECONDS = 1.0
_MOST_ROW_BYTES = 32 << 20
"""For all evaluations of one slice together. Past either, the remaining targets are queued."""
JOB_HOLD = 3 * SECOND
"""A new job waits for its event to be stored, or this long if the server dies first."""

_pack_arrivals = msgspec.msgpack.Encoder().encode
unpack_arrivals = msgspec.msgpack.Decoder(list[Arrival]).decode


class Piece(NamedTuple):
    """Events of one inbox entry."""

    entry_id: int
    packed: Packed


class Participant(NamedTuple):
    blueprint: Blueprint
    credit_seconds: float | None
    """None where it is not to run inline."""
    selected_before: frozenset[str] = frozenset()
    """The events that an interrupted attempt scored or queued."""


class Slice(NamedTuple):
    """As many events as a worker gets through in one short task."""

    project_id: int
    pieces: list[Piece]
    participants: list[Participant]
    """Each after its gates."""
    scored_at: int
    kept: list[bool] | None = None
    """For each event, where some are duplicates or erased."""


@dataclass
class InlineUse:
    """How one evaluation's runs went."""

    excess_seconds: float = 0
    """Its CPU time beyond what its targets allow. Negative if it took less."""
    telling_outcomes: list[Outcome] = field(default_factory=list)
    """In order: each limit hit, and the first run before and after it."""


class ScoredSlice(NamedTuple):
    arrivals: bytes
    """Of the events that were kept, in the order in which they came."""
    event_rows: bytes
    result_rows: bytes
    jobs: list[NewJob]
    uses: dict[str, InlineUse]
    """By evaluation, for those that ran inline."""
    cpu_seconds: float


def score_slice(task: Slice) -> ScoredSlice:
    scoring = _Scoring(task)  # which may compile, and that is no measure of the events
    began = time.thread_time()
    events = [(piece.entry_id, event) for piece in task.pieces for event in unpack(piece.packed.body)]
    if task.kept is not None:
        events = list(compress(events, task.kept))
    by_trigger: dict[str | None, list[tuple[int, Event]]] = defaultdict(list)
    for entry_id, event in events:
        is_live = event.event in scoring.triggers and event.origin != "import"
        by_trigger[event.event if is_live else None].append((entry_id, event))
    event_rows = [
        encode_events(task.project_id, [event for _, event in some], scoring.decide(trigger, some))
        for trigger, some in by_trigger.items()
    ]
    return ScoredSlice(
        _pack_arrivals([Arrival.of(event) for _, event in events]),
        b"".join(event_rows),
        b"".join(scoring.rows),
        scoring.jobs,
        scoring.uses,
        time.thread_time() - began,
    )


class _Scoring:
    def __init__(self, task: Slice) -> None:
        self.rows: list[bytes] = []
        self.jobs: list[NewJob] = []
        self.uses: dict[str, InlineUse] = {}
        self._scored_at = task.scored_at
        self._participants = [(build(each.blueprint), each) for each in task.participants]
        self.triggers = {built.spec.kind.trigger for built, _ in self._participants}
        self._gates = {gate for built, _ in self._participants for gate in built.selector.gates}
        self._grades: dict[str, dict[str, str]] = defaultdict(dict)
        self._row_bytes = 0
        self._inline_ends = time.thread_time() + _MOST_INLINE_SECONDS

    def decide(self, trigger: str | None, events: Sequence[tuple[int, Event]]) -> list[bytes]:
        """Adds to `rows` and `jobs`, and returns each event's encoded Decisions."""
        if trigger is None:
            return [UNDECIDED] * len(events)

        @cache
        def targets_of(kind: TargetKind) -> list[tuple[Target, TargetCells]]:
            """All evaluations share them, and with them whatever Hog has computed of an event."""
            targets = [Target.of(event, kind) for _, event in events]
            return [(target, TargetCells.of(target)) for target in targets]

        numbers, columns = [], []
        for built, participant in self._participants:
            if built.spec.kind.trigger == trigger:
                seconds = self._inline_seconds(participant, len(events))
                targets = targets_of(built.spec.target) if seconds else []
                numbers.append(built.evaluation.number)
                columns.append(self._decide_for(built, participant, events, targets, seconds))
        return list(map(cache(partial(_encode_decisions, numbers)), *columns))

    def _inline_seconds(self, participant: Participant, events: int) -> float:
        if participant.credit_seconds is None or self._row_bytes > _MOST_ROW_BYTES:
            return 0
        own = participant.credit_seconds + SECONDS_FOR_A_TARGET * events
        return max(0, min(own, self._inline_ends - time.thread_time()))

    def _decide_for(
        self,
        built: Built,
        participant: Participant,
        events: Sequence[tuple[int, Event]],
        targets: Sequence[tuple[Target, TargetCells]],
        inline_seconds: float,
    ) -> list[Decision]:
        # This loop runs for every event and evaluation, so what it needs is looked up once, here.
        evaluation, output = built.evaluation, built.spec.output_config
        enabled_after = evaluation.enabled_after if evaluation.enabled else math.inf
        selected_before, grades = participant.selected_before, self._grades[evaluation.id]
        choose, id_of, row = built.selector.choose, evaluation.kind.id_of, built.encoder.row
        evaluator = built.evaluator if inline_seconds else None
        is_gate, selected = evaluation.id in self._gates, Decision.SELECTED
        provenance_cells = cache(lambda rate: Provenance("live", rate).cells(self._scored_at))
        use, clock = InlineUse(), _CpuClock()
        credit, reached = participant.credit_seconds or 0, len(events)
        rows: list[bytes] = []
        decisions: list[Decision] = []
        is_telling = True
        for position, (entry_id, event) in enumerate(events):
            if event.uuid in selected_before:
                decisions.append(selected)
                grades[event.uuid] = WAITING  # whoever waits for this gate reads its stored result
                continue
            if entry_id <= enabled_after:
                decisions.append(Decision.NOT_ATTEMPTED)
                continue
            target_id = id_of(event)
            decision, sampling_rate, waits = choice = choose(event, target_id, self._grades)
            decisions.append(decision)
            if decision is not selected:
                continue

            outcome = None
            if evaluator and not waits:
                target, cells = targets[position]
                outcome = try_local(evaluator, output, target, INLINE_TIME_LIMIT)
                # Events that are still to come allow it nothing yet, so a slow one stops at the first few.
                if clock.has_used(min(inline_seconds, credit + SECONDS_FOR_A_TARGET * (position + 1))):
                    evaluator, reached = None, position + 1
            if outcome:
                rows.append(row(cells, outcome, provenance_cells(sampling_rate)))
                is_a_limit_hit = outcome.skip_reason == LIMIT_HIT
                if is_telling or is_a_limit_hit:
                    use.telling_outcomes.append(outcome if is_a_limit_hit else Outcome(outcome.state))
                is_telling = is_a_limit_hit
            else:
                self.jobs.append(job_for(evaluation, target_id, event, choice, self._scored_at + JOB_HOLD))
            if is_gate:
                grades[event.uuid] = (outcome.grade(output) or "") if outcome else WAITING

        if inline_seconds:
            use.excess_seconds = clock.used() - SECONDS_FOR_A_TARGET * reached
            self.uses[evaluation.id] = use
        self.rows += rows
        self._row_bytes += sum(map(len, rows))
        return decisions


class _CpuClock:
    def __init__(self) -> None:
        self._began, self._began_by_the_wall = time.thread_time(), time.perf_counter()

    def used(self) -> float:
        return time.thread_time() - self._began

    def has_used(self, seconds: float) -> bool:
        # Reading CPU time is a system call, and it never runs ahead of the wall clock.
        return time.perf_counter() - self._began_by_the_wall >= seconds and self.used() >= seconds


def _encode_decisions(numbers: Sequence[int], *decisions: Decision) -> bytes:
    def having(wanted: Decision) -> tuple[int, ...]:
        return tuple(number for number, each in zip(numbers, decisions, strict=True) if each is wanted)

    return Decisions(
        having(Decision.SELECTED), having(Decision.SAMPLED_OUT), having(Decision.FILTERED_OUT)
    ).encode()
