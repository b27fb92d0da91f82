"""Keeps people's labels, and draws the random sample that they label."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any, Literal

import sqlalchemy as sa
from pydantic import Field

from assay.evaluations.evaluation import Evaluation
from assay.model import Model
from assay.results.period import Period
from assay.results.query import ResultQuery
from assay.results.rates import RANDOM_ORDER
from assay.store.clickhouse.driver import ClickHouse
from assay.store.database import Database
from assay.store.tables.labels import labels
from assay.times import now

LabelValue = Literal["pass", "fail", "unsure"]


class NewLabel(Model):
    target_id: str = Field(min_length=1, max_length=1000)
    """The generation's uuid, or the id of the trace or session."""
    label: LabelValue
    """What the outcome should be. `unsure` leaves the queue and counts nowhere."""
    note: str = Field("", max_length=2000)


class Label(NewLabel):
    blind_label: LabelValue
    """The label as it was before any review beside the evaluator's verdict."""
    is_random: bool
    """The target was drawn at random, so `blind_label` feeds the corrected pass rate."""
    created_by: str
    created_at: datetime


class Labels:
    """Of one evaluation. A label is of the target, so it holds for every version of the evaluator."""

    def __init__(self, database: Database, evaluation: Evaluation) -> None:
        self._database, self._evaluation = database, evaluation
        self._own = labels.c.evaluation_id == evaluation.id

    def all(self) -> list[Label]:
        """Newest first."""
        query = sa.select(*(labels.c[name] for name in Label.model_fields))
        query = query.where(self._own, labels.c.label.is_not(None))
        rows = self._database.all(query.order_by(labels.c.created_at.desc(), labels.c.target_id))
        return [Label(**row._mapping) for row in rows]

    def save(self, new: Sequence[NewLabel], author: str, *, is_random: bool, reviewed: bool) -> None:
        stamp = {"evaluation_id": self._evaluation.id, "created_by": author, "created_at": now()}
        rows = {
            label.target_id: dict(label) | stamp | {"blind_label": label.label, "is_random": is_random}
            for label in new
        }
        insert = self._database.upsert(labels)
        given = insert.excluded
        changes: dict[str, sa.ColumnElement[Any]] = {
            name: given[name] for name in ("label", "blind_label", "note", "created_by", "created_at")
        }
        changes["is_random"] = sa.or_(labels.c.is_random, given.is_random)
        if reviewed:  # people look twice only where they disagree, which would flatter the evaluator
            changes["blind_label"] = sa.func.coalesce(labels.c.blind_label, given.blind_label)
        with self._database.write() as connection:
            upsert = insert.on_conflict_do_update(index_elements=labels.primary_key, set_=changes)
            connection.execute(upsert, list(rows.values()))

    def delete(self, target_id: str) -> bool:
        """A target that was drawn stays drawn, and returns to the queue."""
        labelled = labels.update().where(
            self._own, labels.c.target_id == target_id, labels.c.label.is_not(None)
        )
        return self._database.change(labelled.values(label=None, blind_label=None, note=None)) > 0

    def draw(self, clickhouse: ClickHouse, period: Period, count: int) -> dict[str, int]:
        """The next unlabelled targets in a fixed random order, with their timestamps.

        Labelled targets that come up on the way count as drawn too. Passing over them would leave the sample
        short of whatever people picked by hand, which is mostly failures.
        """
        labelled = {label.target_id for label in self.all()}
        graded = ResultQuery.of(self._evaluation).counted().with_verdict().within(period)
        sql = graded.select(
            "target_id, toUnixTimestamp64Micro(timestamp)",
            f"ORDER BY {RANDOM_ORDER} LIMIT {len(labelled) + count}",
        )
        ordered = clickhouse.rows(sql, tuple[str, int])
        drawn = []
        waiting: dict[str, int] = {}
        for target_id, timestamp in ordered:
            if len(waiting) == count:
                break
            drawn.append({"evaluation_id": self._evaluation.id, "target_id": target_id, "is_random": True})
            if target_id not in labelled:
                waiting[target_id] = timestamp
        if drawn:
            insert = self._database.upsert(labels)
            upsert = insert.on_conflict_do_update(index_elements=labels.primary_key, set_={"is_random": True})
            with self._database.write() as connection:
                connection.execute(upsert, drawn)
        return waiting
