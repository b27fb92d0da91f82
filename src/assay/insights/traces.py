"""Finds traces, and reads them with their results."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from uuid import UUID

import msgspec

from assay.evaluations.filters import Filter
from assay.evaluations.kinds import KINDS, Kind
from assay.evaluations.repository import Evaluations
from assay.events.event import GENERATION, Event
from assay.events.previews import preview_of_input, preview_of_output
from assay.insights.links import Links
from assay.insights.trace_model import Trace, TraceResult, build_trace
from assay.results.period import Period
from assay.results.query import ResultQuery
from assay.results.reading import read_results
from assay.sql.run import events_condition, run_guarded
from assay.store.accounts.projects import Project
from assay.store.clickhouse.driver import ClickHouse, instant, literal
from assay.store.clickhouse.events import IS_IN_A_TRACE, read_events, timestamp_among, uuid_in

MAX_EVENTS = 10_000
MAX_BYTES = 64 << 20
MAX_LISTED_EVENTS = 1_000

_MARGIN = timedelta(minutes=10)


@dataclass(frozen=True)
class Traces:
    clickhouse: ClickHouse
    evaluations: Evaluations
    project: Project
    links: Links

    def read(self, id: str, period: Period | None = None, filters: Sequence[Filter] = ()) -> Trace | None:
        """The whole trace with this id, or the one that holds the event with this uuid.

        With a period or filters, only if one of its events matches them.
        """
        if not (found := self._locate(id)):
            return None
        trace_id, where, count = found
        if period or filters:
            near = period and period.widened(_MARGIN)
            matching = f"SELECT 1 {self._matching(filters, near)} AND {where} LIMIT 1"
            if not run_guarded(self.clickhouse, matching).rows:
                return None
        tail = f"ORDER BY timestamp, uuid LIMIT {MAX_EVENTS}"
        stored = read_events(self.clickhouse, self.project.id, where, tail, max_size=MAX_BYTES)
        events = [each.event for each in stored]
        if not events:  # retention deleted them just now
            return None
        if events[0].trace_id:
            its_own = f"trace_id = {literal(trace_id)}"
        else:  # an event on its own, under its uuid
            its_own = _is_of([kind for kind in KINDS.values() if not kind.is_group], trace_id)
        results = self._results(f"{its_own} AND timestamp >= {instant(events[0].timestamp)}")
        return self._build(trace_id, events, results, truncated=len(events) < count)

    def results_of_session(self, id: str) -> list[TraceResult]:
        """They belong to none of its traces."""
        return self._results(_is_of([KINDS["session"]], id))

    def newest(self, period: Period, filters: Sequence[Filter], limit: int, offset: int = 0) -> list[str]:
        """The ids of traces that have a matching event, by the time of the first such event."""
        wanted, whole = limit + offset, self._matching(filters, period)
        for ending in period.endings():
            since = literal(ending.start)
            recent = self._starts(f"{whole} AND timestamp >= {since}", wanted + limit)
            if len(recent) >= wanted:
                earlier = f"{whole} AND timestamp < {since} AND trace_id IN {literal(recent)}"
                began_earlier = set(self._starts(earlier, len(recent)))
                if len(recent := [id for id in recent if id not in began_earlier]) >= wanted:
                    return recent[offset:wanted]
        return self._starts(whole, wanted)[offset:]

    def at_random(self, period: Period, filters: Sequence[Filter], limit: int) -> list[str]:
        return self._starts(self._matching(filters, period), limit, order="rand()")

    def outlines(self, ids: Sequence[str]) -> list[Trace]:
        """These traces in this order, without messages and other large properties."""
        if not ids:
            return []
        where = f"trace_id IN {literal(ids)}"
        sql = f"""
            SELECT uuid, event, distinct_id, toUnixTimestamp64Micro(timestamp), properties, origin
            {self._ours} AND {IS_IN_A_TRACE} AND {where}
            ORDER BY timestamp, uuid LIMIT {MAX_LISTED_EVENTS + 1} BY trace_id
        """
        events: dict[str, list[Event]] = defaultdict(list)
        for uuid, name, user, at, json, origin in self.clickhouse.rows(sql, list):
            event = Event(uuid, name, user, at, msgspec.json.decode(json), at, origin)
            events[event.trace_id].append(event)
        times = [event.timestamp for each in events.values() for event in each] or [0]
        results: dict[str | None, list[TraceResult]] = defaultdict(list)
        for result in self._results(f"{where} AND timestamp >= {instant(min(times))}"):
            results[result.trace_id].append(result)
        traces = [
            self._build(id, found[:MAX_LISTED_EVENTS], results[id], truncated=len(found) > MAX_LISTED_EVENTS)
            for id in ids
            if (found := events[id])
        ]
        self._add_previews(traces, events)
        return traces

    def _add_previews(self, traces: Sequence[Trace], outlined: Mapping[str, list[Event]]) -> None:
        """Only the first and last generation of each trace are read with their messages."""
        generations = (
            [event for event in outlined[trace.id] if event.event == GENERATION] for trace in traces
        )
        ends = [(trace, each[0], each[-1]) for trace, each in zip(traces, generations, strict=True) if each]
        if not (wanted := [event for _, *pair in ends for event in pair]):
            return
        where = f"event = {literal(GENERATION)} AND {uuid_in(each.uuid for each in wanted)}"
        where += f" AND {timestamp_among(each.timestamp for each in wanted)}"
        stored = read_events(self.clickhouse, self.project.id, where, max_size=MAX_BYTES)
        whole = {each.event.uuid: each.event for each in stored}
        for trace, first, last in ends:
            trace.input_preview = preview_of_input(whole.get(first.uuid, first))
            trace.output_preview = preview_of_output(whole.get(last.uuid, last))

    @property
    def _ours(self) -> str:
        return f"FROM {self.clickhouse.events} WHERE project = {self.project.id}"

    def _matching(self, filters: Sequence[Filter], period: Period | None) -> str:
        condition = events_condition(filters, self.project.zone)
        return f"{self._ours} AND {IS_IN_A_TRACE} AND {period.sql() if period else 1} AND {condition}"

    def _starts(self, matching: str, count: int, order: str = "min(timestamp) DESC, trace_id") -> list[str]:
        sql = (
            f"SELECT trace_id {matching} AND trace_id != '' GROUP BY trace_id ORDER BY {order} LIMIT {count}"
        )
        return [id for (id,) in run_guarded(self.clickhouse, sql).rows]

    def _locate(self, id: str) -> tuple[str, str, int] | None:
        """The trace's id, the condition for its events, and their number."""
        where = f"{IS_IN_A_TRACE} AND trace_id = {literal(id)}"
        [(count,)] = self.clickhouse.rows(f"SELECT count() {self._ours} AND {where}", tuple[int])
        if id and count:
            return id, where, count
        try:
            uuid = str(UUID(id))
        except ValueError:
            return None
        where = f"{IS_IN_A_TRACE} AND uuid = {literal(uuid)}"
        for (trace_id,) in self.clickhouse.rows(f"SELECT trace_id {self._ours} AND {where}", tuple[str]):
            # An event that belongs to no trace is a trace of its own.
            return self._locate(trace_id) if trace_id else (uuid, where, 1)
        return None

    def _results(self, where: str) -> list[TraceResult]:
        evaluations = self.evaluations.all(self.project.id)
        names = {evaluation.id: evaluation.name for evaluation in evaluations}
        query = ResultQuery.of_project(self.project.id).where(where)
        order = "ORDER BY timestamp, evaluation_name, target_id"
        return [
            TraceResult(**dict(result), evaluation_name=names[result.evaluation_id])
            for result in read_results(self.clickhouse, query, evaluations, order)
        ]

    def _build(
        self, id: str, events: Sequence[Event], results: list[TraceResult], *, truncated: bool
    ) -> Trace:
        return build_trace(id, events, results, self.project.zone, self.links.trace(id), truncated=truncated)


def _is_of(kinds: Sequence[Kind], id: str) -> str:
    return f"target_type IN {literal(kind.wire_name for kind in kinds)} AND target_id = {literal(id)}"
