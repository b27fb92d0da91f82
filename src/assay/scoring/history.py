"""Applies conditions to stored traffic, newest first, for dry runs and backfills."""

import math
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from assay.evaluations.conditions import Choice, Condition, Selector
from assay.evaluations.kinds import TargetKind
from assay.evaluations.repository import Evaluations
from assay.evaluators.target import target_id
from assay.scoring.stored_targets import StoredTarget, Targets
from assay.store.accounts.projects import Project
from assay.store.clickhouse.driver import instant, literal
from assay.store.clickhouse.events import Decision

_PAGE_SIZE = 24 << 20
_REMEMBERED = 200_000


class Cursor(NamedTuple):
    """The last generation looked at. A walk goes on with the ones before it."""

    timestamp: int
    uuid: str = "00000000-0000-0000-0000-000000000000"


@dataclass
class Page:
    candidates: deque[StoredTarget]
    choose: Callable[[StoredTarget], Choice]
    looked_at: int
    """Generations."""
    next: Cursor | None

    def take(self) -> Iterator[tuple[StoredTarget, Choice]]:
        """The chosen candidates. It uses them up, so that each is freed once the caller is done with it."""
        while self.candidates:
            found = self.candidates.popleft()
            if (choice := self.choose(found)).decision is Decision.SELECTED:
                yield found, choice


class HistoryWalk:
    """Serves one walk."""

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
        self._given: set[str] = set()
        """Traces and sessions, which would else be read again for each page that they reach into."""

    def page(self, start: int, before: Cursor, limit: int) -> Page:
        """The targets chosen among up to `limit` generations. In a long walk a trace may come twice."""
        end = instant(before.timestamp)
        where = f"""
            timestamp >= {instant(start)} AND timestamp <= {end}
            AND (timestamp < {end} OR uuid < toUUID({literal(before.uuid)}))
        """
        order = f"ORDER BY timestamp DESC, uuid DESC LIMIT {limit}"
        generations = self._targets.generations(self._project_id, where, order, _PAGE_SIZE)
        return self._page_of(generations, _PAGE_SIZE)

    def choose(self, generations: Sequence[StoredTarget]) -> list[tuple[StoredTarget, Choice]]:
        return list(self._page_of(generations).take())

    def _page_of(self, generations: Sequence[StoredTarget], max_size: float = math.inf) -> Page:
        grades = self._targets.gate_grades(self._gates, generations)

        def choose(generation: StoredTarget) -> Choice:
            event = generation.target.event
            return self._selector.choose(event, target_id(self._kind, event), grades)

        cursor = _cursor_at(generations[-1]) if generations else None
        page = Page(deque(generations), choose, len(generations), cursor)
        return page if self._kind == "generation" else self._as_wholes(page, max_size)

    def _as_wholes(self, page: Page, max_size: float) -> Page:
        """The traces or sessions of the chosen generations. The page ends where they reach `max_size`."""
        positions = {generation.id: position for position, generation in enumerate(page.candidates, start=1)}
        newest: dict[str, Cursor] = {}
        choices: dict[str, Choice] = {}
        for generation, choice in page.take():
            if (id := target_id(self._kind, generation.target.event)) not in self._given:
                newest.setdefault(id, _cursor_at(generation))
                choices[id] = choice
        near = [cursor.timestamp for cursor in newest.values()]
        wholes = self._targets.load(self._project_id, self._kind, newest.keys(), near, max_size)
        candidates = deque(wholes[id] for id in newest if id in wholes)
        if len(self._given) > _REMEMBERED:
            self._given.clear()
        self._given.update(wholes)
        if 0 < len(candidates) < len(newest):
            page.next = newest[candidates[-1].id]
            page.looked_at = positions[page.next.uuid]
        return Page(candidates, lambda whole: choices[whole.id], page.looked_at, page.next)


def _cursor_at(generation: StoredTarget) -> Cursor:
    return Cursor(generation.timestamp, generation.id)
