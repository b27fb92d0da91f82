"""Finds the events of a user or a trace, wherever they are, and makes the tombstone that lists them.

Events move from the inbox to ClickHouse while the search runs. So each pass reads the inbox first: an event
that has left it by then is stored, and none slips between the two.
"""

import hashlib
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import msgspec

from assay.chunks import in_chunks
from assay.erasure.owners import Step, steps_of_user
from assay.erasure.scope import digest_of, empty_tombstone
from assay.evaluations.kinds import KINDS, HasIds
from assay.events.event import Event
from assay.events.ids import shortened_id
from assay.results.query import ResultQuery
from assay.store.clickhouse.driver import literal
from assay.store.clickhouse.events import text_set
from assay.store.deletions import ErasureKind
from assay.store.store import Store
from assay.store.tombstones import Tombstone

_TRACES_AT_ONCE = 2000
_LONGEST_NEEDLE = 100
_SPACE = r"[\t-\r\x1c-\x1f\x85\p{Z}]"
"""For ClickHouse, the characters that Python's `strip` removes."""
_SPACE_AROUND = f"^{_SPACE}+|{_SPACE}+$"
# A ClickHouse server would keep the text of a query, and with it parts of the id.
_UNLOGGED = "SETTINGS log_queries = 0"


def plan_erasure(store: Store, project_id: int, kind: ErasureKind, id: str) -> Tombstone:
    search = _Search(store, project_id, frozenset({id.strip(), shortened_id(id), shortened_id(id.strip())}))
    tombstone = empty_tombstone()
    for step in search.steps_of_user() if kind == "user" else search.steps_of_trace():
        tombstone.received_until = max(tombstone.received_until, step.received_at)
        _add(tombstone, step)
    for ids in search.targets_of_results("distinct_id" if kind == "user" else "trace_id"):
        _add(tombstone, ids)
    return tombstone


def _add(tombstone: Tombstone, ids: HasIds) -> None:
    if ids.uuid:
        tombstone.uuids.add(ids.uuid)
    for kind, digests in tombstone.group_digests.items():
        if id := KINDS[kind].id_of(ids):
            digests.add(digest_of(id))


class _ResultIds(NamedTuple):
    uuid: str
    """Empty where the target is a group."""
    trace_id: str
    session_id: str
    distinct_id: str


@dataclass(frozen=True)
class _Search:
    store: Store
    project_id: int
    ids: frozenset[str]
    """The spellings under which the id may be stored."""

    def steps_of_trace(self) -> Iterator[Step]:
        yield from (Step.of(event) for event in self._waiting() if event.trace_id.strip() in self.ids)
        yield from self._stored(self._is_the_id("trace_id"))

    def steps_of_user(self) -> Iterator[Step]:
        trace_ids = set()
        for step in map(Step.of, self._waiting()):
            if step.names(self.ids):
                trace_ids.add(step.trace_id)
                yield step
        for step in self._stored(f"trace_id = '' AND {self._may_name_the_user()}"):
            if step.names(self.ids):
                yield step
        sql = (
            f"SELECT DISTINCT trace_id FROM events WHERE {self._ours(self._may_name_the_user())} {_UNLOGGED}"
        )
        trace_ids.update(id for (id,) in self.store.clickhouse.rows(sql, tuple[str]))
        for trace in self._traces(trace_ids - {""}):
            yield from steps_of_user(self.ids, trace)

    def targets_of_results(self, column: str) -> list[_ResultIds]:
        """A result may quote an event that is no longer there to be found, as after damage to its file."""
        single_events = [kind.wire_name for kind in KINDS.values() if not kind.is_group]
        uuid = f"if(target_type IN {literal(single_events)}, target_id, '')"
        every_row = ResultQuery.of_project(self.project_id).unmerged().including_closing_rows()
        sql = every_row.where(self._is_the_id(column)).select(
            f"DISTINCT {uuid}, trace_id, session_id, distinct_id", _UNLOGGED
        )
        return self.store.clickhouse.rows(sql, _ResultIds)

    def _traces(self, trace_ids: set[str]) -> Iterator[list[Step]]:
        waiting = _by_trace(Step.of(event) for event in self._waiting() if event.trace_id in trace_ids)
        for some in in_chunks(trace_ids, _TRACES_AT_ONCE):
            stored = _by_trace(self._stored(f"trace_id IN {text_set(some)}"))
            yield from (waiting[id] + stored[id] for id in some)

    def _waiting(self) -> Iterator[Event]:
        return self.store.inbox.events_of(self.project_id)

    def _stored(self, condition: str) -> Iterator[Step]:
        sql = f"""
            SELECT uuid, distinct_id, toUnixTimestamp64Micro(timestamp), toUnixTimestamp64Micro(received_at),
                properties
            FROM events WHERE {self._ours(condition)} {_UNLOGGED}
        """
        rows = self.store.clickhouse.rows(sql, tuple[str, str, int, int, str])
        for uuid, distinct_id, timestamp, received_at, properties in rows:
            yield Step.of(
                Event(uuid, "", distinct_id, timestamp, msgspec.json.decode(properties), received_at)
            )

    def _ours(self, condition: str) -> str:
        return f"project = {self.project_id} AND ({condition})"

    def _is_the_id(self, column: str) -> str:
        digests = [hashlib.sha256(id.encode()).hexdigest().upper() for id in self.ids]
        trimmed = f"replaceRegexpAll({column}, {literal(_SPACE_AROUND)}, '')"
        return f"({self._may_hold_the_id(column)} AND hex(SHA256({trimmed})) IN {literal(digests)})"

    def _may_hold_the_id(self, column: str) -> str:
        # Metadata may be JSON text inside JSON, where only letters and digits are sure to stand unescaped.
        needles = {max(re.findall("[A-Za-z0-9]*", id), key=len)[:_LONGEST_NEEDLE] for id in self.ids}
        return f"multiSearchAny({column}, {literal(needles)})"

    def _may_name_the_user(self) -> str:
        """True for every event that names the user, and for a few more. `Step.names` has the last word."""
        in_metadata = f"""{self._may_hold_the_id("properties")}
            AND multiSearchAnyCaseInsensitive(properties, ['user', 'distinct'])"""
        return f"({self._is_the_id('distinct_id')} OR ({in_metadata}))"


def _by_trace(steps: Iterable[Step]) -> dict[str, list[Step]]:
    traces = defaultdict(list)
    for step in steps:
        traces[step.trace_id].append(step)
    return traces
