"""Reads stored generations, traces and sessions as targets."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from assay.evaluations.conditions import WAITING
from assay.evaluations.evaluation import Evaluation
from assay.evaluations.kinds import TargetKind
from assay.evaluators.protocol import Skip
from assay.evaluators.target import Target, target_id
from assay.events.event import GENERATION, TRACE_EVENTS, Event, RawEvent
from assay.results.writing import CurrentResult, Results, of_evaluation
from assay.scoring.jobs import queued_among
from assay.store.clickhouse.driver import ClickHouse, instant, literal
from assay.store.clickhouse.events import (
    Decision,
    Decisions,
    read_events,
    read_raw_events,
    text_set,
    timestamp_among,
    uuid_in,
)
from assay.store.jobs import JobQueue
from assay.times import DAY

MAX_EVENTS = 2500
"""In one trace or session."""
MAX_SIZE = 64 << 20
REACH: dict[TargetKind, int] = {"generation": 0, "trace": DAY, "session": 30 * DAY}
"""How far apart in time the events of one target are looked for."""
ID_COLUMNS: dict[TargetKind, str] = {"generation": "uuid", "trace": "trace_id", "session": "session_id"}
IS_GENERATION = f"event = {literal(GENERATION)}"
IS_IN_A_TRACE = f"event IN {literal(TRACE_EVENTS)}"


class StoredTarget:
    """A stored target. A generation is decoded when `target` is first read."""

    __slots__ = ("_source", "decisions", "id", "problem", "timestamp")

    def __init__(
        self, source: Target | RawEvent, decisions: Sequence[Decisions], problem: Skip | None = None
    ) -> None:
        self._source = source
        self.id = source.uuid if isinstance(source, RawEvent) else source.id
        self.timestamp = source.timestamp
        self.decisions = decisions
        """Of each of its generations."""
        self.problem = problem
        """Why it cannot be graded."""

    @property
    def target(self) -> Target:
        if isinstance(self._source, RawEvent):
            self._source = Target.of(self._source.decoded())
        return self._source

    def live_decision(self, evaluation: Evaluation) -> Decision:
        if len(self.decisions) == 1:
            return self.decisions[0].of(evaluation.number)
        return max(decisions.of(evaluation.number) for decisions in self.decisions)


class _Extent(NamedTuple):
    id: str
    events: int
    size: int
    first_generation: str


class Targets:
    def __init__(self, clickhouse: ClickHouse, jobs: JobQueue, results: Results) -> None:
        self._clickhouse, self._jobs, self._results = clickhouse, jobs, results

    def generations(
        self, project_id: int, where: str, tail: str = "", max_size: int = 0
    ) -> list[StoredTarget]:
        stored = read_raw_events(
            self._clickhouse, project_id, f"{IS_GENERATION} AND {where}", tail, max_size=max_size
        )
        return [StoredTarget(each.event, (each.decisions,)) for each in stored]

    def load(
        self,
        project_id: int,
        kind: TargetKind,
        ids: Collection[str],
        near: Collection[int] = (),
        max_size: float = math.inf,
    ) -> dict[str, StoredTarget]:
        """`near` holds a generation's timestamp for each target, where that is known.

        Of traces and sessions, only the first `ids` are read, up to about `max_size` bytes.
        """
        if not ids:
            return {}
        if kind == "generation":
            found = self.generations(
                project_id, f"{uuid_in(ids)} AND {timestamp_among(near) if near else 'true'}"
            )
        else:
            reach = REACH[kind]
            when = (
                f"timestamp BETWEEN {instant(min(near) - reach)} AND {instant(max(near) + reach)}"
                if near
                else "true"
            )
            scope = f"{IS_IN_A_TRACE} AND {when}"
            extents = self._extents(project_id, kind, ids, scope)
            found = self._wholes(project_id, kind, _fitting(ids, extents, max_size), scope)
        return {each.id: each for each in found}

    def gate_grades(
        self, gates: Iterable[Evaluation], found: Collection[StoredTarget]
    ) -> dict[str, dict[str, str]]:
        """What a Selector needs to know of its gates, for stored generations."""
        grades: dict[str, dict[str, str]] = defaultdict(dict)
        for gate in gates:
            if gate.target != "generation":  # its grade of a generation would never come
                continue
            queued = queued_among(self._jobs, gate, [each.id for each in found])
            standings = self._results.standings(gate, found).values()
            grades[gate.id] = dict.fromkeys(queued, WAITING) | {
                standing.target_id: standing.grade if standing.is_result else "" for standing in standings
            }
        return grades

    def events_graded(self, evaluation: Evaluation, standings: Collection[CurrentResult]) -> dict[str, int]:
        """How many events each of these traces or sessions had when it got its result."""
        if not standings:
            return {}
        sql = f"""
            SELECT target_id, JSONExtractUInt(properties, '$ai_evaluation_event_count') FROM results FINAL
            WHERE {of_evaluation(evaluation)} AND {timestamp_among(each.timestamp for each in standings)}
                AND target_id IN {text_set(each.target_id for each in standings)}
        """
        return dict(self._clickhouse.rows(sql, tuple[str, int]))

    def _extents(self, project_id: int, kind: TargetKind, ids: Collection[str], scope: str) -> list[_Extent]:
        column = ID_COLUMNS[kind]
        return self._clickhouse.rows(
            f"""
            SELECT {column}, count(),
                sum(byteSize(properties, input, output, output_choices, input_state, output_state, tools)),
                argMinIf(uuid, (timestamp, uuid), {IS_GENERATION})
            FROM {self._clickhouse.events}
            WHERE project = {project_id} AND {scope} AND {column} IN {text_set(ids)}
            GROUP BY {column} HAVING countIf({IS_GENERATION}) > 0
            """,
            _Extent,
        )

    def _wholes(
        self, project_id: int, kind: TargetKind, extents: list[_Extent], scope: str
    ) -> list[StoredTarget]:
        column = ID_COLUMNS[kind]
        too_large = {each.id: each for each in extents if each.events > MAX_EVENTS or each.size > MAX_SIZE}
        # Of one that is too large, only the generation that its skipped result needs is read.
        stand_ins = uuid_in(each.first_generation for each in too_large.values())
        wanted = f"""{scope} AND {column} IN {text_set(each.id for each in extents)}
            AND ({column} NOT IN {text_set(too_large)} OR {stand_ins})"""
        events: dict[str, list[Event]] = defaultdict(list)
        decisions: dict[str, list[Decisions]] = defaultdict(list)
        for stored in read_events(self._clickhouse, project_id, wanted, "ORDER BY timestamp, uuid"):
            events[id := target_id(kind, stored.event)].append(stored.event)
            decisions[id].append(stored.decisions)
        return [
            StoredTarget(
                _whole(kind, id, events[id]), decisions[id], _too_large(kind) if id in too_large else None
            )
            for id in events
        ]


def _fitting(ids: Iterable[str], extents: Iterable[_Extent], room: float) -> list[_Extent]:
    by_id = {each.id: each for each in extents}
    fitting = []
    for id in ids:
        if id in by_id and room > 0:
            fitting.append(by_id[id])
            room -= by_id[id].size
    return fitting


def _whole(kind: TargetKind, id: str, events: list[Event]) -> Target:
    first = next(event for event in events if event.event == GENERATION)
    known = {"", *(event.trace_id for event in events), *(event.text("$ai_span_id") for event in events)}
    # A session holds only the events that name it, which parents often do not.
    lacks_a_parent = kind == "trace" and any(event.text("$ai_parent_id") not in known for event in events)
    return Target(kind, id, first, events, partial=lacks_a_parent)


def _too_large(kind: TargetKind) -> Skip:
    return Skip(f"{kind}_too_large", f"The {kind} has over {MAX_EVENTS} events or {MAX_SIZE >> 20} MB.")
