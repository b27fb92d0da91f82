"""Counts what capture refused, by day and reason."""

from collections import Counter
from collections.abc import Mapping
from datetime import date, datetime

from assay.model import Model
from assay.store.database import Database
from assay.store.tables.queues import refusals
from assay.times import now


class RefusalCount(Model):
    day: date
    reason: str
    total: int
    last_detail: str
    last_at: datetime


def count_refusals(
    database: Database, project_id: int, refused: Counter[str], details: Mapping[str, str]
) -> None:
    """`refused` counts events or requests by reason, and `details` has each reason's last."""
    at = now()
    with database.write() as connection:
        for reason, total in sorted(refused.items()):
            latest = {"last_detail": details[reason][:1000].replace("\0", ""), "last_at": at}
            connection.execute(
                database.upsert(refusals)
                .values(project_id=project_id, day=at.date(), reason=reason, total=total, **latest)
                .on_conflict_do_update(
                    index_elements=list(refusals.primary_key),
                    set_=latest | {"total": refusals.c.total + total},
                )
            )


def refusals_since(database: Database, project_id: int, day: date) -> list[RefusalCount]:
    query = (
        refusals.select()
        .with_only_columns(*(refusals.c[name] for name in RefusalCount.model_fields))
        .where(refusals.c.project_id == project_id, refusals.c.day >= day)
        .order_by(refusals.c.last_at.desc())
    )
    return [RefusalCount(**row._mapping) for row in database.all(query)]
