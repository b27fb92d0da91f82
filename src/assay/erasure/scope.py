"""What a deletion takes: the events on a tombstone, those before an instant, or a whole project."""

import hashlib
from collections.abc import Collection
from dataclasses import dataclass
from typing import Protocol

from assay.chunks import in_chunks
from assay.evaluations.kinds import KINDS, TargetKind
from assay.events.arrival import Arrival
from assay.store.clickhouse.driver import ClickHouse, instant, literal
from assay.store.clickhouse.events import text_set
from assay.store.tombstones import Tombstone

IDS_AT_ONCE = 10_000
"""Of any length, within the limit on a query's size."""
_KEYS_AT_ONCE = 200_000
"""Each statement rewrites the files again, so it takes as many short keys as fit."""


class Scope(Protocol):
    """Conditions are our own SQL. They hold no subquery, since ClickHouse deletes in the background."""

    def event_conditions(self) -> list[str]:
        """An event goes if it meets any of them."""

    def result_conditions(self) -> list[str]:
        """As `event_conditions`, for results and their history. No row meets two of them."""

    def covers(self, event: Arrival) -> bool: ...

    def affected(self, kind: TargetKind, ids: Collection[str]) -> set[str]:
        """Those of these targets that lose an event. Ask before the events are deleted."""


@dataclass(frozen=True)
class Listed:
    tombstone: Tombstone

    def event_conditions(self) -> list[str]:
        is_the_erased_copy = (
            f"(origin != 'import' OR received_at <= {instant(self.tombstone.received_until)})"
        )
        return [
            f"uuid IN {literal(some)} AND {is_the_erased_copy}"
            for some in in_chunks(self.tombstone.uuids, _KEYS_AT_ONCE)
        ]

    def result_conditions(self) -> list[str]:
        keys: list[tuple[str, str | int]] = [
            (kind.name, uuid) for kind in KINDS.values() if not kind.is_group for uuid in self.tombstone.uuids
        ]
        keys += [
            (kind, digest) for kind, digests in self.tombstone.group_digests.items() for digest in digests
        ]
        return [_is_among(some) for some in in_chunks(keys, _KEYS_AT_ONCE)]

    def covers(self, event: Arrival) -> bool:
        return self.tombstone.covers(event)

    def affected(self, kind: TargetKind, ids: Collection[str]) -> set[str]:
        if not KINDS[kind].is_group:
            return self.tombstone.uuids.intersection(ids)
        digests = self.tombstone.group_digests.get(kind, ())  # a tombstone may be older than the kind
        return {id for id in ids if digest_of(id) in digests}


@dataclass(frozen=True)
class OlderThan:
    clickhouse: ClickHouse
    project_id: int
    cutoff: int

    def event_conditions(self) -> list[str]:
        return [f"timestamp < {instant(self.cutoff)}"]

    def result_conditions(self) -> list[str]:
        return self.event_conditions()  # a result has its target's time

    def covers(self, event: Arrival) -> bool:
        return event.timestamp < self.cutoff

    def affected(self, kind: TargetKind, ids: Collection[str]) -> set[str]:
        found: set[str] = set()
        for some in in_chunks(ids, IDS_AT_ONCE):
            sql = f"""
                SELECT DISTINCT toString({KINDS[kind].column}) AS id FROM events
                WHERE project = {self.project_id} AND timestamp < {instant(self.cutoff)}
                    AND id IN {text_set(some)}
            """
            found.update(id for (id,) in self.clickhouse.rows(sql, tuple[str]))
        return found


class Everything:
    def event_conditions(self) -> list[str]:
        return ["true"]

    def result_conditions(self) -> list[str]:
        return ["true"]

    def covers(self, event: Arrival) -> bool:
        return True

    def affected(self, kind: TargetKind, ids: Collection[str]) -> set[str]:
        return set(ids)


def empty_tombstone() -> Tombstone:
    return Tombstone(set(), 0, {kind.name: set() for kind in KINDS.values() if kind.is_group})


def digest_of(id: str) -> int:
    """Stands for an id that may be personal itself: ClickHouse keeps the text of a deletion on disk."""
    return int.from_bytes(hashlib.sha256(id.encode()).digest()[:8], "little")


_DIGEST_OF_TARGET_ID = "reinterpretAsUInt64(substring(SHA256(target_id), 1, 8))"


def _is_among(keys: Collection[tuple[str, str | int]]) -> str:
    """A target is its kind and its id together: with counters, a trace and a session are both called 2."""
    tests = []
    for kind in KINDS.values():
        if ids := [id for its_kind, id in keys if its_kind == kind.name]:
            column = _DIGEST_OF_TARGET_ID if kind.is_group else "target_id"
            tests.append(f"(target_type = {literal(kind.wire_name)} AND {column} IN {literal(ids)})")
    return " OR ".join(tests)
