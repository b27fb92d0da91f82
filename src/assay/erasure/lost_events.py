"""Finds the results whose events were lost to damage.

They may quote those events. Yet no erasure finds them, since only the events said whose they were.
"""

from collections import defaultdict
from collections.abc import Iterator

from assay.erasure.scope import Listed, digest_of, empty_tombstone
from assay.evaluations.kinds import KINDS, Kind
from assay.results.query import EVENT_COUNT, ResultQuery
from assay.store.clickhouse.driver import ClickHouse, literal
from assay.store.store import Store
from assay.store.tombstones import Tombstone

_ROWS_AT_ONCE = 1_000_000

_Target = tuple[int, str]
"""A project's id, and that of a target in it."""


class ResultsOfLostEvents(Listed):
    """Takes no event: one that turns up again after all is welcome."""

    def event_conditions(self) -> list[str]:
        return []

    def covers(self, event: object) -> bool:
        return False


def targets_of_lost_events(store: Store) -> dict[int, Tombstone]:
    """By project."""
    found: dict[int, Tombstone] = defaultdict(empty_tombstone)
    for kind in KINDS.values():
        for project_id, id in _lost(store, kind):
            if kind.is_group:
                found[project_id].group_digests[kind.name].add(digest_of(id))
            else:
                found[project_id].uuids.add(id)
    return dict(found)


def _lost(store: Store, kind: Kind) -> set[_Target]:
    """Results are written before their events, so those may be in the inbox, or have just left it."""
    suspects = set(_lacking_events(store.clickhouse, kind))
    for project_id in {project_id for project_id, _ in suspects}:
        suspects -= {(project_id, kind.id_of(event)) for event in store.inbox.events_of(project_id)}
    return suspects.intersection(_lacking_events(store.clickhouse, kind)) if suspects else suspects


def _lacking_events(clickhouse: ClickHouse, kind: Kind) -> Iterator[_Target]:
    """The targets that have fewer events than were scored. They are compared in shares that fit in memory."""
    shares = max(clickhouse.count("results"), clickhouse.count("events")) // _ROWS_AT_ONCE + 1
    every_row = ResultQuery.of_all_projects().unmerged().including_closing_rows()
    of_the_kind = every_row.where(f"target_type = {literal(kind.wire_name)}")
    for share in range(shares):
        is_in_the_share = f"cityHash64(id) % {shares} = {share}"
        scored = of_the_kind.where(is_in_the_share).select(
            f"project, target_id AS id, 0 AS stored, greatest(1, {EVENT_COUNT}) AS scored"
        )
        sql = f"""
            SELECT project, id FROM (
                {scored}
                UNION ALL
                SELECT project, toString({kind.column}) AS id, 1 AS stored, 0 AS scored
                FROM events WHERE {is_in_the_share}
            )
            GROUP BY project, id HAVING sum(stored) < max(scored)
        """
        yield from clickhouse.rows(sql, tuple[int, str])
