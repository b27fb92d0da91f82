"""Notices of what can happen over and over, such as a rate limit or a spent cap. Each goes out once a day."""

from datetime import date

import msgspec
import sqlalchemy as sa

from assay.evaluations.evaluation import Evaluation
from assay.llm.budget import today
from assay.scoring.notices import NOTICE, Notice
from assay.store.jobs import NewJob
from assay.store.store import Store
from assay.store.tables.providers import daily_notices
from assay.times import now_micros


def notify_once_a_day(store: Store, evaluation: Evaluation, reason: str, detail: str) -> None:
    day = today(store.accounts.project(evaluation.project_id))
    with store.database.write() as connection:
        if connection.execute(_first_of_the_day(store, evaluation.id, reason, day)).first():
            notice = msgspec.json.encode(Notice(evaluation.id, reason, detail))
            job = NewJob(
                NOTICE, evaluation.id, f"{reason}/{day}", evaluation.project_id, notice, now_micros()
            )
            store.jobs.add([job], connection)


def _first_of_the_day(store: Store, evaluation_id: str, reason: str, day: date) -> sa.Executable:
    return (
        store.database.upsert(daily_notices)
        .values(evaluation_id=evaluation_id, reason=reason, day=day)
        .on_conflict_do_update(
            index_elements=["evaluation_id", "reason"], set_={"day": day}, where=daily_notices.c.day < day
        )
        .returning(daily_notices.c.day)
    )
