"""Applies conditions to stored traffic, newest first, for dry runs and backfills."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from assay.evaluations.conditions import Choice, Condition, Selector
from assay.evaluations.repository import Evaluations
from assay.evaluations.settling import TargetKind
from assay.evaluators.target import target_id
from assay.scoring.targets import Found, Targets
from assay.store.accounts import Project
from assay.store.clickhouse import instant, literal
from assay.store.events import Decision

_PAGE_SIZE = 24 << 20


class Cursor(NamedTuple):
    """The last generation looked at. A walk goes on with the ones before it."""

    timestamp: int
    uuid: str = "00000000-0000-0000-0000-000000000000"


@dataclass
class Page:
    chosen: list[tuple[Found, Choice]]
    looked_at: int
    """Generations."""
    next: Cursor | None


class Selection:
    def __init__(
        self,
        targets: Targets,
        evaluations: Evaluations,
        project: Project,
        kind: TargetKind,
        conditions: Sequence[Condition],
        salt: str,
    ) -> None:
        self._targets, self._project_id, self._kind = targets, project.id, kind
        self._selector = Selector(conditions, salt, project.zone)
        self._gates = [evaluations.get(project.id, id, deleted=True) for id in self._selector.gates]

    def page(self, start: int, before: Cursor, limit: int) -> Page:
        """The targets chosen among up to `limit` generations. A trace may be on several pages."""
        end = instant(before.timestamp)
        where = f"""
            timestamp >= {instant(start)} AND timestamp <= {end}
            AND (timestamp < {end} OR uuid < toUUID({literal(before.uuid)}))
        """
        order = f"ORDER BY timestamp DESC, uuid DESC LIMIT {limit}"
        generations = self._targets.generations(self._project_id, where, order, _PAGE_SIZE)
        if not generations:
            return Page([], 0, None)
        last = generations[-1].target.event
        return Page(self.choose(generations), len(generations), Cursor(last.timestamp, last.uuid))

    def choose(self, generations: Sequence[Found]) -> list[tuple[Found, Choice]]:
        grades = self._targets.gate_grades(self._gates, generations)
        chosen: dict[str, tuple[Found, Choice]] = {}
        for each in generations:
            id = target_id(self._kind, each.target.event)
            choice = self._selector.choose(each.target.event, id, grades)
            if choice.decision is Decision.SELECTED:
                chosen[id] = each, choice
        if self._kind == "generation":
            return list(chosen.values())
        near = [each.target.event.timestamp for each, _ in chosen.values()]
        wholes = self._targets.load(self._project_id, self._kind, chosen.keys(), near)
        return [(wholes[id], choice) for id, (_, choice) in chosen.items() if id in wholes]
