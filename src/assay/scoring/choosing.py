"""Applies conditions to stored targets."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import cast

from assay.evaluations.conditions import WAITING, Choice, Condition
from assay.evaluations.evaluation import Evaluation
from assay.evaluations.repository import Evaluations
from assay.events.event import Event
from assay.results.writing import Located, Results
from assay.runtime.turns import Account
from assay.runtime.workers import Workers
from assay.scoring.blueprint import build_selector, selector_blueprint
from assay.scoring.jobs import queued_among
from assay.scoring.tasks import RawTarget, choose_targets, pack_targets
from assay.store.jobs import JobQueue

_MOST_IN_A_TASK = 1000
_TASK_SIZE = 2 << 20

Grades = dict[str, dict[str, str]]


class Chooser:
    def __init__(self, workers: Workers, evaluations: Evaluations, jobs: JobQueue, results: Results) -> None:
        self._workers, self._evaluations, self._jobs, self._results = workers, evaluations, jobs, results

    def choose(
        self,
        project_id: int,
        timezone: str,
        conditions: Sequence[Condition],
        salt: str,
        targets: Sequence[RawTarget],
    ) -> list[Choice]:
        """Each target holds only events that set it off. An evaluation's id as `salt` samples as it does."""
        blueprint = selector_blueprint(conditions, salt, timezone)
        selector = build_selector(blueprint)
        gates = [self._evaluations.get(project_id, id, deleted=True) for id in selector.gates]
        grades = self._grades(gates, targets)
        if not selector.reads_properties:  # then the uuid is all that it asks of an event
            return [selector.choose(cast(Event, each.events[0]), each.id, grades) for each in targets]
        account = Account(project_id, salt or "dry runs")
        choices: list[Choice] = []
        most = _MOST_IN_A_TASK
        while some := _first_that_fit(targets[len(choices) : len(choices) + most]):
            task = self._workers.submit(
                account, "long", choose_targets, blueprint, pack_targets(some), _grades_of(some, grades)
            )
            choices += task.result()
            most = min(_MOST_IN_A_TASK, 2 * len(task.result()))  # a slow filter gets through few in its turn
        return choices

    def _grades(self, gates: Iterable[Evaluation], targets: Sequence[RawTarget]) -> Grades:
        """By gate and then by event: its grade, or WAITING."""
        grades: Grades = defaultdict(dict)
        for gate in gates:
            if gate.kind.is_group:  # its grade of a single event would never come
                continue
            events: Collection[Located] = [
                _Where(event.uuid, event.timestamp) for target in targets for event in target.events
            ]
            queued = queued_among(self._jobs, gate, [event.id for event in events])
            grades[gate.id] = dict.fromkeys(queued, WAITING)
            for id, current in self._results.current(gate, events).items():
                grades[gate.id][id] = current.grade if current.is_result else ""
        return grades


class _Where:
    def __init__(self, id: str, timestamp: int) -> None:
        self.id, self.timestamp = id, timestamp


def _first_that_fit(targets: Sequence[RawTarget]) -> Sequence[RawTarget]:
    size = 0
    for count, target in enumerate(targets, start=1):
        size += sum(len(event.properties) for event in target.events)
        if size >= _TASK_SIZE:
            return targets[:count]
    return targets


def _grades_of(targets: Sequence[RawTarget], grades: Grades) -> Grades:
    uuids = [event.uuid for target in targets for event in target.events]
    some: Grades = defaultdict(dict)
    for gate_id, by_event in grades.items():
        some[gate_id] = {uuid: by_event[uuid] for uuid in uuids if uuid in by_event}
    return some
