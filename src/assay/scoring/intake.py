"""Turns one project's inbox entries into the rows and jobs that store them.

Entries are scored before ClickHouse is asked which of their events it holds already. That is nearly always
none, and this way each event is decoded, scored and encoded while it is in the processor's cache.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from assay.events.arrival import Arrival
from assay.events.event import GENERATION, Event
from assay.scoring.live import LiveBatch
from assay.scoring.repeats import Repeats
from assay.scoring.results import Results
from assay.scoring.roster import Roster
from assay.scoring.work import SCORE
from assay.store.events import UNDECIDED, encode_events
from assay.store.inbox import Entry
from assay.store.jobs import JobQueue
from assay.store.store import Store
from assay.times import now_micros

_PORTION_SIZE = 512 << 10


@dataclass(frozen=True)
class Portion:
    """A few entries, ready to be written."""

    entries: Sequence[Entry]
    arrivals: list[Arrival]
    event_rows: bytes
    live: LiveBatch


class Intake:
    """Takes one batch of one project."""

    def __init__(
        self, project_id: int, roster: Roster, results: Results, jobs: JobQueue, repeats: Repeats
    ) -> None:
        self._project_id, self._roster, self._results = project_id, roster, results
        self._jobs, self._repeats = jobs, repeats
        self._evaluations = roster.enabled(project_id)
        # Stamped before the probe, so that a node which freezes after it loses to the one that takes over.
        self._scored_at = now_micros()
        self._portions: list[Portion] = []

    def prepare(self, entries: Sequence[Entry]) -> None:
        taken: set[str] = set()
        for some in _portions_of(entries):
            events = [event for entry in some for event in self._repeats.unseen(entry, taken)]
            self._portions.append(self._portion(some, events, {}))
        self._repeats.remember(taken)

    def confirmed(self, is_erased: Callable[[Arrival], bool] | None = None) -> list[Portion]:
        """The portions, less what is erased or stored already. Earlier batches must have been written."""
        arrivals = [arrival for portion in self._portions for arrival in portion.arrivals]
        left_out, scored = self._repeats.stored(arrivals), {}
        if is_erased:
            left_out |= {arrival.uuid for arrival in arrivals if is_erased(arrival)}
        if arrivals and any(entry.retried for portion in self._portions for entry in portion.entries):
            scored = self._selected_before(arrivals)
            # One that was switched off since must still say that it selected them, or they would count twice.
            off = scored.keys() - {ready.evaluation.id for ready in self._evaluations}
            self._evaluations = [self._roster.get(self._project_id, id) for id in off] + self._evaluations
        if not (known := left_out.union(*scored.values())):
            return self._portions
        return [
            self._again(portion, left_out, scored)
            if any(each.uuid in known for each in portion.arrivals)
            else portion
            for portion in self._portions
        ]

    def _selected_before(self, arrivals: Sequence[Arrival]) -> dict[str, set[str]]:
        """By evaluation, the generations that an interrupted attempt scored or queued."""
        selected = self._results.scored_before(self._project_id, arrivals)
        evaluations = self._roster.evaluations.all(self._project_id, deleted=True)
        ids = [each.id for each in evaluations if each.target == "generation"]
        for id, uuid in self._jobs.waiting(SCORE, ids, [each.uuid for each in arrivals]):
            selected.setdefault(id, set()).add(uuid)
        return selected

    def _again(self, portion: Portion, left_out: set[str], scored: Mapping[str, set[str]]) -> Portion:
        first = {
            event.uuid: event for entry in reversed(portion.entries) for event in reversed(entry.events())
        }
        new = [first[each.uuid] for each in portion.arrivals if each.uuid not in left_out]
        return self._portion(portion.entries, new, scored)

    def _portion(
        self, entries: Sequence[Entry], events: list[Event], scored: Mapping[str, set[str]]
    ) -> Portion:
        generations: list[Event] = []
        others: list[Event] = []
        for event in events:
            (generations if event.event == GENERATION and event.origin != "import" else others).append(event)
        live = LiveBatch(self._roster, self._evaluations, scored, self._scored_at)
        decisions = live.score(generations) + [UNDECIDED] * len(others)
        rows = encode_events(self._project_id, generations + others, decisions)
        return Portion(entries, list(map(Arrival.of, events)), rows, live)


class Intakes:
    """Makes the drain's intakes, and keeps what they share from one batch to the next."""

    def __init__(self, store: Store, roster: Roster, results: Results) -> None:
        self._store, self._roster, self._results = store, roster, results
        self._repeats: dict[int, Repeats] = {}

    def prepare(self, project_id: int, entries: Sequence[Entry]) -> Intake:
        repeats = self._repeats.setdefault(project_id, Repeats(self._store.clickhouse, project_id))
        intake = Intake(project_id, self._roster, self._results, self._store.jobs, repeats)
        intake.prepare(entries)
        return intake

    def stored(self, intakes: Sequence[Intake]) -> None:
        """Call once their events are inserted, and before their entries leave the inbox."""

    def close(self) -> None:
        """Call once the last batch is written."""


def _portions_of(entries: Sequence[Entry]) -> Iterator[Sequence[Entry]]:
    start = size = 0
    for end, entry in enumerate(entries, start=1):
        size += len(entry.body)
        if size >= _PORTION_SIZE or end == len(entries):
            yield entries[start:end]
            start, size = end, 0
