"""Decides which copy of a uuid is stored, before anything of it is written.

An event's results and jobs are written before the event, under its timestamp. From then on a copy with
another timestamp or name must give way, although ClickHouse does not hold the first one yet. The first stays
in the inbox until it is stored, so nothing is lost. Copies that agree in both share one claim: they write
the same keys, and ClickHouse folds them.
"""

import hashlib
import time
from collections import defaultdict
from collections.abc import Sequence

import sqlalchemy as sa

from assay.events.arrival import Arrival
from assay.ingest.recent_uuids import KEPT
from assay.store.database import Database
from assay.store.inbox.entries import Inbox
from assay.store.tables.nodes import uuid_claims
from assay.times import SECOND, now_micros

_SWEEP_SECONDS = 10
_SWEPT_AT_ONCE = 100_000
_CATCH_UP = 4
"""Claims expire at most this many times faster than time passes, however far the clock jumps."""

# In order of uuid, so that two nodes never each wait for a row of the other's. Lists go as one text each,
# since the driver would convert their items one by one.
_CLAIM = sa.text("""
    INSERT INTO uuid_claims (project_id, uuid, variant, claimed_at)
    SELECT :project_id, uuid, variant, :now
    FROM unnest(string_to_array(:uuids, ',')::uuid[], string_to_array(:variants, ',')::bigint[])
        AS wanted (uuid, variant)
    ORDER BY uuid
    ON CONFLICT DO NOTHING
""")
_HELD = sa.text("""
    SELECT uuid::text, variant FROM uuid_claims
    WHERE project_id = :project_id AND uuid = ANY(string_to_array(:uuids, ',')::uuid[])
""")


class LocalClaims:
    """Of a lone node, until the events are stored. After a crash the inbox gives the first copy first."""

    def __init__(self) -> None:
        self._held: dict[int, dict[str, Arrival]] = defaultdict(dict)

    def claim(self, project_id: int, arrivals: Sequence[Arrival]) -> list[Arrival]:
        """Those that must give way."""
        held, gave_way = self._held[project_id], []
        for arrival in arrivals:
            holder = held.setdefault(arrival.uuid, arrival)
            if holder is not arrival and _variant(holder) != _variant(arrival):
                gave_way.append(arrival)
        return gave_way

    def release(self, project_id: int, stored: Sequence[Arrival]) -> None:
        held = self._held[project_id]
        for arrival in stored:
            held.pop(arrival.uuid, None)


class SharedClaims:
    """Of all nodes, in PostgreSQL. They last the whole window, since no node sees what the others store."""

    def __init__(self, database: Database, inbox: Inbox) -> None:
        self._database, self._inbox = database, inbox
        self._expired_before = now_micros() - KEPT
        self._swept_at = time.monotonic()
        self._more_to_sweep = False

    def claim(self, project_id: int, arrivals: Sequence[Arrival]) -> list[Arrival]:
        """Those that must give way."""
        variants = list(map(_variant, arrivals))
        holders: dict[str, int] = {}
        for arrival, variant in zip(arrivals, variants, strict=True):
            holders.setdefault(arrival.uuid, variant)
        wanted = {"project_id": project_id, "uuids": ",".join(holders)}
        claims = wanted | {"variants": ",".join(map(str, holders.values())), "now": now_micros()}
        with self._database.write() as connection:
            if connection.execute(_CLAIM, claims).rowcount < len(holders):
                holders.update(connection.execute(_HELD, wanted).all())
        return [
            arrival
            for arrival, variant in zip(arrivals, variants, strict=True)
            if holders[arrival.uuid] != variant
        ]

    def release(self, project_id: int, stored: Sequence[Arrival]) -> None:
        """These stay claimed. The expired ones go."""
        elapsed = time.monotonic() - self._swept_at
        if elapsed < _SWEEP_SECONDS and not self._more_to_sweep:
            return
        self._swept_at += elapsed
        believable = self._expired_before + int(_CATCH_UP * elapsed * SECOND)
        self._expired_before = min(now_micros() - KEPT, believable)
        # A copy that waits in the inbox needs the claims of the day before it arrived.
        limit = min(self._expired_before, (self._inbox.oldest() or now_micros()) - KEPT)
        key = (uuid_claims.c.project_id, uuid_claims.c.uuid)
        expired = sa.select(*key).where(uuid_claims.c.claimed_at < limit).limit(_SWEPT_AT_ONCE)
        sweep = uuid_claims.delete().where(sa.tuple_(*key).in_(expired.with_for_update(skip_locked=True)))
        self._more_to_sweep = self._database.change(sweep) == _SWEPT_AT_ONCE

    def oldest(self) -> int | None:
        """Events from before it have no claim: they were restored, or stored by an earlier release."""
        oldest: int | None = self._database.all(sa.select(sa.func.min(uuid_claims.c.claimed_at)))[0][0]
        return oldest


def _variant(arrival: Arrival) -> int:
    """Tells the copies of one uuid apart, without keeping a sender's text."""
    digest = hashlib.blake2b(f"{arrival.timestamp} {arrival.event}".encode(), digest_size=8).digest()
    return int.from_bytes(digest, signed=True)
