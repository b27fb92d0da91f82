"""Applies conditions to stored traffic, newest first, for dry runs and backfills."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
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
    candidates: deque[Found]
    choose: Callable[[Found], Choice]
    looked_at: int
    """Generations."""
    next: Cursor | None

    def take(self) -> Iterator[tuple[Found, Choice]]:
        """The chosen candidates. It uses them up, so that each is freed once the caller is done with it."""
        while self.candidates:
            found = self.candidates.popleft()
            if (choice := self.choose(found)).decision is Decision.SELECTED:
                yield found, choice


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
        return self._page_of(self._targets.generations(self._project_id, where, order, _PAGE_SIZE))

    def choose(self, generations: Sequence[Found]) -> list[tuple[Found, Choice]]:
        return list(self._page_of(generations).take())

    def _page_of(self, generations: Sequence[Found]) -> Page:
        grades = self._targets.gate_grades(self._gates, generations)

        def choose(generation: Found) -> Choice:
            event = generation.target.event
            return self._selector.choose(event, target_id(self._kind, event), grades)

        cursor = Cursor(generations[-1].timestamp, generations[-1].id) if generations else None
        page = Page(deque(generations), choose, len(generations), cursor)
        return page if self._kind == "generation" else self._as_wholes(page)

    def _as_wholes(self, page: Page) -> Page:
        """The traces or sessions of the page's chosen generations."""
        chosen = {
            target_id(self._kind, generation.target.event): (generation.timestamp, choice)
            for generation, choice in page.take()
        }
        near = [timestamp for timestamp, _ in chosen.values()]
        wholes = self._targets.load(self._project_id, self._kind, chosen.keys(), near)
        candidates = deque(wholes[id] for id in chosen if id in wholes)
        return Page(candidates, lambda whole: chosen[whole.id][1], page.looked_at, page.next)
