"""Turns what the stores know of damage and full disks into problems, and acts on the operator's answer."""

import threading
import time
from contextlib import suppress

from assay.errors import Unavailable
from assay.store.clickhouse import part_checks
from assay.store.clickhouse.part import Part
from assay.store.problems import Problem
from assay.store.store import Store

_SECONDS_BETWEEN_INSPECTIONS = 60
_PART_KEY = "part:"
_MISSING_EVENTS_KEY = "missing:events:"
_RESULTS_REMAIN = (
    " The events' results still count in summaries, and may quote them out of erasure's reach, until"
    " `assay problems discard` deletes them."
)


def current_problems(store: Store) -> list[Problem]:
    """Cheap enough for every page: it does not ask ClickHouse."""
    _notice(store)
    return store.problems.all()


def acknowledge(store: Store, problem: Problem) -> None:
    if problem.key.startswith(_PART_KEY):
        table, _, name = problem.key.removeprefix(_PART_KEY).partition(":")
        part_checks.take_out(store.clickhouse, Part(table, name))
    store.problems.acknowledge(problem.key)
    if problem.key.startswith(_PART_KEY):
        _report_detached(store)


def discard_detached(store: Store) -> list[str]:
    """Deletes the detached parts, and gives their folders."""
    # A loss is on record before its evidence goes.
    _report_missing(store)
    _report_detached(store)
    found = part_checks.detached(store.clickhouse)
    for each in found:
        part_checks.delete_detached(store.clickhouse, each.part)
        _forget_if_acknowledged(store, each.part)
    for problem in _missing_events(store):
        if problem.acknowledged_at:
            store.problems.clear(problem.key)
    store.clickhouse.missing_parts = set()  # or the next inspection would report them anew
    return [each.folder for each in found]


def out_of_reach(store: Store) -> list[str]:
    """Sentences that say where damage may have left text that no erasure finds."""
    folders = [each.folder for each in part_checks.detached(store.clickhouse) if each.may_be_a_loss]
    notes = []
    if folders:
        more = f" and {len(folders) - 1:,} more" if len(folders) > 1 else ""
        notes.append(f"Erasure does not reach the text in detached parts: {folders[0]}{more}.")
    if _missing_events(store):
        notes.append("Erasure may not reach the results of events whose files vanished.")
    return [f"{note} `assay problems discard` deletes them." for note in notes]


def _missing_events(store: Store) -> list[Problem]:
    return [each for each in store.problems.all() if each.key.startswith(_MISSING_EVENTS_KEY)]


class DamageWatch:
    """Finds what no request has run into."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._lock = threading.Lock()
        self._next_inspection = 0.0
        self._seen_failures: set[str] = set()

    def look(self) -> None:
        # A store that is down says so to everything else that uses it.
        with self._lock, suppress(Unavailable):
            _notice(self._store)
            if time.monotonic() >= self._next_inspection:
                _report_missing(self._store)
                _report_detached(self._store)
                part_checks.check_after_failed_merges(self._store.clickhouse, self._seen_failures)
                self._next_inspection = time.monotonic() + _SECONDS_BETWEEN_INSPECTIONS


def _notice(store: Store) -> None:
    databases = (store.database, store.inbox.database)
    disks = [store.clickhouse.disk, *(database.disk for database in databases)]
    full = {disk.error().detail for disk in disks if disk.is_full}
    held = [Problem(key="disk_full", kind="disk_full", detail=" ".join(sorted(full)))] if full else []
    held += [
        Problem(key=f"damaged:{database.file.name}", kind="damage", detail=database.damage)
        for database in databases
        if database.file and database.damage
    ]
    store.problems.hold(held)
    with suppress(Unavailable):  # they are reported once the database can be written again
        for part in store.clickhouse.parts_run_into.copy():
            _forget_if_acknowledged(store, part)  # then that was an earlier part of this name
            _report(store, part, part_checks.describe_damaged(store.clickhouse, part))
            store.clickhouse.parts_run_into.discard(part)


def _report_missing(store: Store) -> None:
    for part in store.clickhouse.missing_parts:
        folder = f"{store.clickhouse.folder_of(part.table)}/{part.name}"
        detail = f"{folder} vanished while Assay was stopped. Its {part.contents} are lost."
        detail += f" {part.way_back}{_of_results(part)}"
        # Under a key of its own, since ClickHouse may give the name to a new part.
        store.problems.report(Problem(key=f"missing:{part.table}:{part.name}", kind="damage", detail=detail))


def _report_detached(store: Store) -> None:
    for part, folder, may_be_a_loss in part_checks.detached(store.clickhouse):
        if may_be_a_loss:
            unless = ", unless another replica holds them" if store.clickhouse.replicated else ""
            detail = (
                f"{folder} is damaged or was detached. Its {part.contents} are missing{unless}."
                f" {part.way_back} Erasure and retention do not reach its text:"
                f" `assay problems discard` deletes it.{_of_results(part)}"
            )
            _report(store, part, detail)


def _of_results(part: Part) -> str:
    return _RESULTS_REMAIN if part.table == "events" else ""


def _report(store: Store, part: Part, detail: str) -> None:
    store.problems.report(Problem(key=_key(part), kind="damage", detail=detail))


def _forget_if_acknowledged(store: Store, part: Part) -> None:
    known = store.problems.get(_key(part))
    if known and known.acknowledged_at:
        store.problems.clear(known.key)


def _key(part: Part) -> str:
    return f"{_PART_KEY}{part.table}:{part.name}"
