"""Reads stored generations, traces and sessions as targets, within the memory budget.

A session may hold 64 MB. So targets are measured first, and read only once there is room for them.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

import msgspec

from assay.evaluations.evaluation import Evaluation
from assay.evaluations.kinds import KINDS, Kind, TargetKind
from assay.evaluators.protocol import Skip
from assay.evaluators.target import Target
from assay.events.event import Event, RawEvent
from assay.runtime.holds import Holds
from assay.runtime.memory import MEGABYTE, Allowance
from assay.scoring.jobs import CLOCK_SLACK
from assay.scoring.tasks import RawTarget
from assay.store.clickhouse.driver import ClickHouse, instant
from assay.store.clickhouse.events import (
    IS_IN_A_TRACE,
    SIZE_OF_A_ROW,
    Decision,
    Decisions,
    RawStoredEvent,
    read_raw_events,
    text_set,
    timestamp_among,
    uuid_in,
)
from assay.times import now_micros

MAX_EVENTS = 2500
"""In one trace or session."""
MAX_SIZE = 64 * MEGABYTE
BATCH_SIZE = 24 * MEGABYTE
MEMORY_FOR_A_BYTE = 4
"""A target's text is held as it was read, on its way to a worker, as it arrives there, and decoded."""


class StoredTarget:
    __slots__ = ("decisions", "id", "problem", "raw", "timestamp")

    def __init__(
        self, raw: RawTarget, timestamp: int, decisions: Sequence[Decisions], problem: Skip | None = None
    ) -> None:
        self.raw = raw
        self.id = raw.id
        self.timestamp = timestamp
        self.decisions = decisions
        """Of each of its events."""
        self.problem = problem
        """Why it cannot be graded."""

    @classmethod
    def of_row(cls, kind: TargetKind, row: RawStoredEvent) -> "StoredTarget":
        return cls(RawTarget(kind, row.event.uuid, [row.event]), row.event.timestamp, (row.decisions,))

    @classmethod
    def of_given(cls, kind: TargetKind, id: str, events: Sequence[Event]) -> "StoredTarget":
        """For a dry run on events that a user has typed."""
        raw = msgspec.json.decode(msgspec.json.encode(events), type=list[RawEvent])
        return cls(RawTarget(kind, id, raw), events[0].timestamp, [Decisions()])

    @property
    def size(self) -> int:
        events = self.raw.events
        return len(events[0].properties) if len(events) == 1 else sum(len(each.properties) for each in events)

    def decoded(self) -> Target:
        """Anew each time, since it takes several times the memory."""
        return self.raw.decoded()

    def live_decision(self, evaluation: Evaluation) -> Decision:
        if len(self.decisions) == 1:
            return self.decisions[0].of(evaluation.number)
        return max(decisions.of(evaluation.number) for decisions in self.decisions)


class Extent(NamedTuple):
    """What is known of a target without reading its text."""

    id: str
    timestamp: int
    first_trigger: str
    """The uuid of the first event that set it off."""
    events: int
    size: int
    earliest: int
    latest: int
    """The timestamps between which its events lie."""
    first_arrival: int
    last_arrival: int
    """Of the events that did not arrive by a clock that was fast. 0 if all did."""

    @property
    def is_too_large(self) -> bool:
        return self.events > MAX_EVENTS or self.size > MAX_SIZE

    @property
    def size_to_read(self) -> int:
        return self.size // self.events if self.is_too_large else self.size

    def first_event_only(self) -> "Extent":
        """Enough to write a row for a target that is not graded."""
        return self._replace(events=1, size=self.size // self.events)


class StoredTargets:
    def __init__(self, clickhouse: ClickHouse, allowance: Allowance) -> None:
        self._clickhouse, self.allowance = clickhouse, allowance

    def triggers(
        self, project_id: int, kind: Kind, where: str, tail: str = "", max_size: int = 0
    ) -> list[RawStoredEvent]:
        """Events that set off a target of this kind. `where` and `tail` are our own SQL."""
        where = f"{kind.trigger_sql} AND {where}"
        return read_raw_events(self._clickhouse, project_id, where, tail, max_size=max_size)

    def measure(
        self, project_id: int, kind: Kind, ids: Collection[str], near: Collection[int] = ()
    ) -> dict[str, Extent]:
        """In the order of `ids`. `near` holds a timestamp of each target, where that is known."""
        if not ids:
            return {}
        is_trigger = kind.trigger_sql
        arrival = f"toUnixTimestamp64Micro(received_at), received_at <= {instant(now_micros() + CLOCK_SLACK)}"
        sql = f"""
            SELECT {kind.column}, minIf(toUnixTimestamp64Micro(timestamp) AS time, {is_trigger}),
                argMinIf(uuid, (timestamp, uuid), {is_trigger}), count(), sum({SIZE_OF_A_ROW}),
                min(time), max(time), minIf({arrival}), maxIf({arrival})
            FROM {self._clickhouse.events}
            WHERE project = {project_id} AND {_events_of(kind, ids)} AND {_around(kind, near)}
            GROUP BY {kind.column} HAVING countIf({is_trigger}) > 0
        """
        found = {extent.id: extent for extent in self._clickhouse.rows(sql, Extent)}
        return {id: found[id] for id in ids if id in found}

    def read(self, project_id: int, kind: Kind, extents: Sequence[Extent]) -> list[StoredTarget]:
        """In their order, without those that are gone. The caller holds the memory for them."""
        if not extents:
            return []
        rows: dict[str, list[RawStoredEvent]] = defaultdict(list)
        id_of = kind.id_of
        for row in read_raw_events(self._clickhouse, project_id, _rows_of(kind, extents)):
            rows[id_of(row)].append(row)
        return [_assembled(kind, extent, rows[extent.id]) for extent in extents if extent.id in rows]

    def in_batches(
        self, project_id: int, kind: TargetKind, ids: Collection[str], near: Collection[int] = ()
    ) -> Iterator[list[StoredTarget]]:
        """Those that exist, in the order of `ids`. Let go of each batch before taking the next."""
        extents = list(self.measure(project_id, KINDS[kind], ids, near).values())
        while batch := fitting(extents, BATCH_SIZE):
            with Holds(self.allowance) as holds:
                holds.take(memory_for(batch))
                yield self.read(project_id, KINDS[kind], batch)
            del extents[: len(batch)]

    def each(
        self, project_id: int, kind: TargetKind, ids: Collection[str], near: Collection[int] = ()
    ) -> Iterator[StoredTarget]:
        for batch in self.in_batches(project_id, kind, ids, near):
            yield from batch

    def one(
        self, project_id: int, kind: TargetKind, id: str, near: Collection[int] = ()
    ) -> StoredTarget | None:
        found = list(self.each(project_id, kind, [id], near))
        return found[0] if found else None


def fitting(extents: Iterable[Extent], room: int) -> list[Extent]:
    """The first ones, and at least one."""
    chosen: list[Extent] = []
    for extent in extents:
        room -= extent.size_to_read
        if chosen and room < 0:
            break
        chosen.append(extent)
    return chosen


def memory_for(extents: Iterable[Extent]) -> int:
    return MEMORY_FOR_A_BYTE * sum(extent.size_to_read for extent in extents)


def _events_of(kind: Kind, ids: Iterable[str]) -> str:
    if kind.is_group:
        return f"{IS_IN_A_TRACE} AND {kind.column} IN {text_set(ids)}"
    return f"{kind.trigger_sql} AND {uuid_in(ids)}"


def _around(kind: Kind, near: Collection[int]) -> str:
    if not near:
        return "true"
    if not kind.is_group:
        return timestamp_among(near)
    return f"timestamp BETWEEN {instant(min(near) - kind.reach)} AND {instant(max(near) + kind.reach)}"


def _rows_of(kind: Kind, extents: Sequence[Extent]) -> str:
    """Of a group that is too large, only the event that its skipped result needs."""
    whole = [extent for extent in extents if extent.events > 1 and not extent.is_too_large]
    single = [extent for extent in extents if extent.events == 1 or extent.is_too_large]
    parts = []
    if whole:
        earliest, latest = min(each.earliest for each in whole), max(each.latest for each in whole)
        when = f"timestamp BETWEEN {instant(earliest)} AND {instant(latest)}"
        parts.append(f"({_events_of(kind, (each.id for each in whole))} AND {when})")
    if single:
        which = f"{uuid_in(each.first_trigger for each in single)} AND {kind.trigger_sql}"
        parts.append(f"({which} AND {timestamp_among(each.timestamp for each in single)})")
    return " OR ".join(parts)


def _assembled(kind: Kind, extent: Extent, rows: list[RawStoredEvent]) -> StoredTarget:
    rows.sort(key=lambda row: (row.event.timestamp, row.event.uuid))
    problem = None
    if extent.is_too_large:
        detail = f"The {kind.name} has over {MAX_EVENTS} events or {MAX_SIZE // MEGABYTE} MB."
        problem = Skip(f"{kind.name}_too_large", detail)
    raw = RawTarget(kind.name, extent.id, [row.event for row in rows])
    return StoredTarget(raw, extent.timestamp, [row.decisions for row in rows], problem)
