"""The daily caps. A call's highest possible cost is written down before it is made, and corrected after.

So a crash can only leave too much in the ledger, and every node reads the same ledger.
"""

import asyncio
import math
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date
from typing import NamedTuple

import sqlalchemy as sa

from assay.llm.batches import Batches
from assay.llm.failures import OverCap, not_approved
from assay.store.accounts.projects import Project
from assay.store.database import Database
from assay.store.tables.accounts import organization, projects
from assay.store.tables.providers import model_spending
from assay.times import now

COST_CAP = "daily_cost_cap_reached"
CALL_CAP = "daily_call_cap_reached"
_NANO = 1_000_000_000
_RECHECK_SECONDS = 0.1


@dataclass(frozen=True)
class Payer:
    """Whose caps a call counts against, beside the project's."""

    evaluation_id: str = ""
    daily_cost_cap_usd: float | None = None
    daily_call_cap: int | None = None
    share: float = 1
    """It may call only while the day's spending is within this share of each cap."""


class DaySpending(NamedTuple):
    calls: int
    cost_usd: float


@dataclass(slots=True, eq=False)
class Reservation:
    """The highest possible cost of one call, set aside while it runs."""

    project: Project
    payer: Payer
    day: date
    nanodollars: int


class _Release(NamedTuple):
    hold: Reservation
    calls: int
    nanodollars: int


class _Ledger:
    """One project's day, by evaluation, with the changes of one transaction."""

    def __init__(self) -> None:
        self.calls = Counter[str]()
        self.nanodollars = Counter[str]()
        self.changed: set[str] = set()

    def add(self, evaluation_id: str, calls: int, nanodollars: int) -> None:
        self.calls[evaluation_id] += calls
        self.nanodollars[evaluation_id] += nanodollars
        if calls or nanodollars:
            self.changed.add(evaluation_id)

    def refusal(self, hold: Reservation, apart_from: Iterable[Reservation] = ()) -> OverCap | None:
        project = hold.project
        payer = hold.payer
        id = hold.payer.evaluation_id
        spent = self.nanodollars.copy()
        for other in apart_from:
            if (other.project.id, other.day) == (project.id, hold.day):
                spent[other.payer.evaluation_id] -= other.nanodollars
        for code, owner, cap, total in (
            (CALL_CAP, "project", project.daily_call_cap, self.calls.total() + 1),
            (CALL_CAP, "evaluation", payer.daily_call_cap, self.calls[id] + 1),
            (COST_CAP, "project", project.daily_cost_cap_usd, spent.total() + hold.nanodollars),
            (COST_CAP, "evaluation", payer.daily_cost_cap_usd, spent[id] + hold.nanodollars),
        ):
            # A cost cap of zero stops the models without a price too.
            if cap is not None and (
                not cap or total > cap * payer.share * (_NANO if code == COST_CAP else 1)
            ):
                return OverCap(code, _explain(code, owner, cap, hold))
        return None


def _explain(code: str, owner: str, cap: float, hold: Reservation) -> str:
    amount, setting = (
        (f"{cap:,} calls", "daily_call_cap") if code == CALL_CAP else (f"{cap:g} USD", "daily_cost_cap_usd")
    )
    problem = f"Another model call could pass the {owner}'s daily cap of {amount}."
    if hold.payer.share < 1:
        problem = f"Backfills stop at {hold.payer.share:.0%} of the {owner}'s daily cap of {amount}."
    return f"{problem} Raise its `{setting}`, or wait until midnight ({hold.project.timezone})."


class Budget:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._entries: Batches[Reservation | _Release, Exception | None] = Batches(self._write)
        self._held: set[Reservation] = set()
        """This node's calls under way. Only `_write` touches it."""

    async def reserve(self, project: Project, payer: Payer, most_usd: float) -> Reservation:
        """Raises OverCap, or NotReady without approval. Every hold must be released."""
        while True:
            hold = Reservation(project, payer, today(project), math.ceil(most_usd * _NANO))
            try:
                refusal = await self._entries.submit(hold)
            except asyncio.CancelledError:
                self.release(hold, 0, sent=False)
                raise
            if refusal is None:
                return hold
            if not isinstance(refusal, _MayFitSoon):
                raise refusal
            await asyncio.sleep(_RECHECK_SECONDS)

    def release(self, hold: Reservation, cost_usd: float | None, *, sent: bool = True) -> None:
        """With an unknown cost, all that was held counts as spent."""
        change = 0 if cost_usd is None else round(cost_usd * _NANO) - hold.nanodollars
        # Nobody waits for it: if it is lost, the hold stays in the ledger.
        self._entries.submit(_Release(hold, 0 if sent else -1, change)).cancel()

    def spent(self, project_id: int, day: date) -> dict[str, DaySpending]:
        """By evaluation, calls under way included. '' stands for dry runs and reports."""
        rows = self._database.all(_of_day(project_id, day))
        return {row.evaluation_id: DaySpending(row.calls, row.nanodollars / _NANO) for row in rows}

    def _write(self, entries: list[Reservation | _Release]) -> list[Exception | None]:
        holds = [entry if isinstance(entry, Reservation) else entry.hold for entry in entries]
        by_day: dict[tuple[int, date], list[int]] = defaultdict(list)
        for position, hold in enumerate(holds):
            by_day[hold.project.id, hold.day].append(position)
        answers: list[Exception | None] = [None] * len(entries)
        try:
            with self._database.write() as connection:
                approved = bool(connection.scalar(sa.select(organization.c.is_ai_data_processing_approved)))
                for (project_id, day), positions in sorted(by_day.items()):
                    ledger = self._read_ledger(connection, project_id, day)
                    for position in positions:
                        answers[position] = self._enter(ledger, entries[position], approved)
                    self._save(connection, project_id, day, ledger)
        except Exception:
            self._held.difference_update(holds)
            raise
        return answers

    def _enter(self, ledger: _Ledger, entry: Reservation | _Release, approved: bool) -> Exception | None:
        if isinstance(entry, _Release):
            if entry.hold in self._held:
                self._held.remove(entry.hold)
                ledger.add(entry.hold.payer.evaluation_id, entry.calls, entry.nanodollars)
            return None
        if not approved:
            return not_approved()
        if ledger.refusal(entry):
            # Calls under way will cost less than is held for them.
            return ledger.refusal(entry, apart_from=self._held) or _MayFitSoon()
        ledger.add(entry.payer.evaluation_id, 1, entry.nanodollars)
        self._held.add(entry)
        return None

    def _read_ledger(self, connection: sa.Connection, project_id: int, day: date) -> _Ledger:
        if not self._database.is_sqlite:  # which has one writer anyway
            lock = sa.select(projects.c.id).where(projects.c.id == project_id).with_for_update(key_share=True)
            connection.execute(lock)
        ledger = _Ledger()
        for row in connection.execute(_of_day(project_id, day)):
            ledger.calls[row.evaluation_id] = row.calls
            ledger.nanodollars[row.evaluation_id] = row.nanodollars
        return ledger

    def _save(self, connection: sa.Connection, project_id: int, day: date, ledger: _Ledger) -> None:
        for id in ledger.changed:
            totals = {"calls": ledger.calls[id], "nanodollars": ledger.nanodollars[id]}
            its_row = _its_day(project_id, day) & (model_spending.c.evaluation_id == id)
            if not connection.execute(model_spending.update().where(its_row), totals).rowcount:
                identity = {"project_id": project_id, "day": day, "evaluation_id": id}
                connection.execute(model_spending.insert(), identity | totals)


class _MayFitSoon(Exception):
    """Only the holds of calls under way stand in the way."""


def today(project: Project) -> date:
    return now().astimezone(project.zone).date()


def _its_day(project_id: int, day: date) -> sa.ColumnElement[bool]:
    return (model_spending.c.project_id == project_id) & (model_spending.c.day == day)


def _of_day(project_id: int, day: date) -> sa.Executable:
    return model_spending.select().where(_its_day(project_id, day))
