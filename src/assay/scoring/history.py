"""The one walk over stored traffic: newest first, in pages that grow, taking what some conditions choose."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

from assay.evaluations.conditions import Choice, Condition
from assay.evaluations.kinds import Kind
from assay.runtime.holds import Holds
from assay.runtime.memory import MEGABYTE, Hold
from assay.scoring.choosing import Chooser
from assay.scoring.stored_targets import BATCH_SIZE, StoredTarget, StoredTargets, fitting, memory_for
from assay.scoring.tasks import RawTarget
from assay.store.accounts.projects import Project
from assay.store.clickhouse.driver import instant, literal
from assay.store.clickhouse.events import Decision, RawStoredEvent

_FIRST_PAGE, _LARGEST_PAGE = 16, 8192
_FIRST_PAGE_SIZE = MEGABYTE
_MEMORY_FOR_A_BYTE = 2
"""Less than a target needs, since only a few of a page's events are being scored at a time."""
_REMEMBERED = 200_000


class Cursor(NamedTuple):
    """The last event looked at. A walk goes on with the ones before it."""

    timestamp: int
    uuid: str = "00000000-0000-0000-0000-000000000000"


@dataclass(frozen=True)
class HistoryPage:
    chosen: list[tuple[StoredTarget, Choice]]
    end: Cursor
    memory: Hold

    @property
    def targets(self) -> list[StoredTarget]:
        return [target for target, _ in self.chosen]


class HistoryWalk:
    """Close it to give back the memory of its pages."""

    def __init__(
        self,
        targets: StoredTargets,
        chooser: Chooser,
        project: Project,
        kind: Kind,
        conditions: Sequence[Condition],
        salt: str,
    ) -> None:
        self._targets, self._chooser, self._project = targets, chooser, project
        self._kind, self._conditions, self._salt = kind, conditions, salt
        self._holds = Holds(targets.allowance)
        self._most_events, self._most_bytes = _FIRST_PAGE, _FIRST_PAGE_SIZE
        self._given: set[str] = set()
        """Groups, which would else be read again for each page that they reach into."""
        self.looked_at = 0
        """Events that could set off a target."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._holds.close()

    def batches(self, start: int, end: int) -> Iterator[list[StoredTarget]]:
        """Some are empty, which lets the caller look at the clock while nothing matches."""
        cursor = Cursor(end)
        while page := self.page(start, cursor):
            yield page.targets
            cursor = page.end
            self.release(page)

    def page(self, start: int, before: Cursor, largest: int = BATCH_SIZE) -> HistoryPage | None:
        """None at the end. In a very long walk a group may come twice."""
        size = min(self._most_bytes, largest)
        memory = self._holds.take(_MEMORY_FOR_A_BYTE * size)
        rows = self._triggers(start, before, size)
        if not rows:
            self._holds.release(memory)
            return None
        # Pages start small for whoever wants only a few targets, and grow for whoever wants them all.
        self._most_events = min(_LARGEST_PAGE, 2 * self._most_events, 4 * len(rows))
        self._most_bytes = min(BATCH_SIZE, 2 * self._most_bytes)
        choices = self.choose(rows)
        if not self._kind.is_group:
            self.looked_at += len(rows)
            name = self._kind.name
            chosen = [
                (StoredTarget.of_row(name, row), choice)
                for row, choice in zip(rows, choices, strict=True)
                if choice.decision is Decision.SELECTED
            ]
            return HistoryPage(chosen, _cursor_at(rows[-1]), memory)
        id_of = self._kind.id_of
        looked_at = [(id_of(row), _cursor_at(row), choice) for row, choice in zip(rows, choices, strict=True)]
        del rows
        self._holds.release(memory)
        return self._page_of_groups(looked_at, largest)

    def release(self, page: HistoryPage) -> None:
        page.chosen.clear()
        self._holds.release(page.memory)

    def choose(self, rows: Sequence[RawStoredEvent]) -> list[Choice]:
        name, id_of = self._kind.name, self._kind.id_of
        targets = [RawTarget(name, id_of(row), [row.event]) for row in rows]
        project = self._project
        return self._chooser.choose(project.id, project.timezone, self._conditions, self._salt, targets)

    def _triggers(self, start: int, before: Cursor, size: int) -> list[RawStoredEvent]:
        end = instant(before.timestamp)
        where = f"""
            timestamp >= {instant(start)} AND timestamp <= {end}
            AND (timestamp < {end} OR uuid < toUUID({literal(before.uuid)}))
        """
        order = f"ORDER BY timestamp DESC, uuid DESC LIMIT {self._most_events}"
        return self._targets.triggers(self._project.id, self._kind, where, order, size)

    def _page_of_groups(self, looked_at: Sequence[tuple[str, Cursor, Choice]], size: int) -> HistoryPage:
        """The groups of the chosen events. The page ends where they reach `size`."""
        positions: dict[str, int] = {}
        for position, (id, _, choice) in enumerate(looked_at):
            if choice.decision is Decision.SELECTED and id not in self._given:
                positions.setdefault(id, position)
        near = [looked_at[position][1].timestamp for position in positions.values()]
        extents = self._targets.measure(self._project.id, self._kind, positions.keys(), near)
        taken = fitting(extents.values(), size)
        last = positions[taken[-1].id] if len(taken) < len(extents) else len(looked_at) - 1
        self.looked_at += last + 1
        if len(self._given) > _REMEMBERED:
            self._given.clear()
        self._given.update(extent.id for extent in taken)
        memory = self._holds.take(memory_for(taken))
        groups = self._targets.read(self._project.id, self._kind, taken)
        chosen = [(group, looked_at[positions[group.id]][2]) for group in groups]
        return HistoryPage(chosen, looked_at[last][1], memory)


def _cursor_at(row: RawStoredEvent) -> Cursor:
    return Cursor(row.event.timestamp, row.event.uuid)
