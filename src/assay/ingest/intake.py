"""Turns one project's inbox entries into the rows and jobs that store them.

Entries are scored before ClickHouse is asked which of their events it holds already. That is nearly always
none, and this way each event is decoded, scored and encoded while it is in the processor's cache.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import compress

from assay.events.arrival import Arrival
from assay.events.event import GENERATION, Event
from assay.ingest.batch import LiveBatch
from assay.ingest.duplicates import Duplicates
from assay.results.writing import Results
from assay.scoring.compiled import CompiledEvaluations
from assay.scoring.jobs import SCORE
from assay.store.clickhouse.events import UNDECIDED, encode_events
from assay.store.inbox.entries import Entry
from assay.store.jobs import JobQueue
from assay.store.store import Store
from assay.times import now_micros

_PORTION_SIZE = 512 << 10


@dataclass(frozen=True)
class Portion:
    """A few entries, ready to be written."""

    entries: Sequence[Entry]
    arrivals: list[Arrival]
    """Of the events in `event_rows`, in the order in which they came."""
    event_rows: bytes
    live: LiveBatch


class Intake:
    """Takes one batch of one project."""

    def __init__(
        self,
        project_id: int,
        roster: CompiledEvaluations,
        results: Results,
        jobs: JobQueue,
        duplicates: Duplicates,
    ) -> None:
        self._project_id, self._roster, self._results = project_id, roster, results
        self._jobs, self._duplicates = jobs, duplicates
        self._evaluations = roster.enabled(project_id)
        # Stamped before the probe, so that a node which freezes after it loses to the one that takes over.
        self._scored_at = now_micros()
        self._portions: list[Portion] = []
        self._new: list[Arrival] = []

    def prepare(self, entries: Sequence[Entry]) -> None:
        self._portions += [self._portion(some, _events_of(some), {}) for some in _portions_of(entries)]

    def confirmed(self, is_erased: Callable[[Arrival], bool] | None = None) -> list[Portion]:
        """The portions, less what is erased or a duplicate. No other batch may be being written."""
        arrivals = [arrival for portion in self._portions for arrival in portion.arrivals]
        wanted = [arrival for arrival in arrivals if not is_erased(arrival)] if is_erased else arrivals
        self._new = new = self._duplicates.new_among(self._project_id, wanted)
        scored: dict[str, set[str]] = {}
        if new and any(entry.retried for portion in self._portions for entry in portion.entries):
            scored = self._selected_before(new)
            # One that was switched off since must still say that it selected them, or they would count twice.
            off = scored.keys() - {ready.evaluation.id for ready in self._evaluations}
            self._evaluations = [self._roster.get(self._project_id, id) for id in off] + self._evaluations
        if len(new) == len(arrivals) and not scored:
            return self._portions
        kept = set(map(id, new))  # by identity, since two copies may be equal
        return [
            self._corrected(portion, [id(arrival) in kept for arrival in portion.arrivals], scored)
            for portion in self._portions
        ]

    def stored(self) -> None:
        self._duplicates.stored(self._project_id, self._new)

    def _selected_before(self, arrivals: Sequence[Arrival]) -> dict[str, set[str]]:
        """By evaluation, the generations that an interrupted attempt scored or queued."""
        selected = self._results.scored_before(self._project_id, arrivals)
        evaluations = self._roster.evaluations.all(self._project_id, deleted=True)
        ids = [each.id for each in evaluations if each.target == "generation"]
        for id, uuid in self._jobs.waiting(SCORE, ids, [each.uuid for each in arrivals]):
            selected.setdefault(id, set()).add(uuid)
        return selected

    def _corrected(self, portion: Portion, kept: Sequence[bool], scored: Mapping[str, set[str]]) -> Portion:
        """`kept` has an item for each of the portion's events."""
        uuids = {arrival.uuid for arrival in portion.arrivals}
        if all(kept) and all(map(uuids.isdisjoint, scored.values())):
            return portion
        return self._portion(portion.entries, list(compress(_events_of(portion.entries), kept)), scored)

    def _portion(
        self, entries: Sequence[Entry], events: Sequence[tuple[int, Event]], scored: Mapping[str, set[str]]
    ) -> Portion:
        generations: list[Event] = []
        entry_ids: list[int] = []
        others: list[Event] = []
        for entry_id, event in events:
            if event.event == GENERATION and event.origin != "import":
                generations.append(event)
                entry_ids.append(entry_id)
            else:
                others.append(event)
        live = LiveBatch(self._roster, self._evaluations, scored, self._scored_at)
        decisions = live.score(generations, entry_ids) + [UNDECIDED] * len(others)
        rows = encode_events(self._project_id, generations + others, decisions)
        return Portion(entries, [Arrival.of(event) for _, event in events], rows, live)


class Intakes:
    """Makes the drain's intakes, and keeps what they share from one batch to the next."""

    def __init__(self, store: Store, roster: CompiledEvaluations, results: Results) -> None:
        self._store, self._roster, self._results = store, roster, results
        self._duplicates = Duplicates(store)

    def prepare(self, project_id: int, entries: Sequence[Entry]) -> Intake:
        intake = Intake(project_id, self._roster, self._results, self._store.jobs, self._duplicates)
        intake.prepare(entries)
        return intake

    def stored(self, intakes: Sequence[Intake]) -> None:
        """Call once their events are inserted, and before their entries leave the inbox."""
        for intake in intakes:
            intake.stored()

    def close(self) -> None:
        """Call once the last batch is written."""
        self._duplicates.close()


def _events_of(entries: Sequence[Entry]) -> list[tuple[int, Event]]:
    """Each with the id of its entry."""
    return [(entry.id, event) for entry in entries for event in entry.events()]


def _portions_of(entries: Sequence[Entry]) -> Iterator[Sequence[Entry]]:
    start = size = 0
    for end, entry in enumerate(entries, start=1):
        size += len(entry.body)
        if size >= _PORTION_SIZE or end == len(entries):
            yield entries[start:end]
            start, size = end, 0
