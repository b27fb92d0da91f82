"""What scoring has to tell people. It queues a notice, and reports deliver it."""

from datetime import date

import msgspec
import sqlalchemy as sa

from assay.evaluations.evaluation import Evaluation
from assay.llm.budget import today
from assay.store.new_job import NewJob
from assay.store.store import Store
from assay.store.tables.providers import daily_notices
from assay.times import now_micros

NOTICE = "notice"
"""The kind of job. Its subject is the evaluation."""


class Notice(msgspec.Struct):
    evaluation_id: str
    reason: str
    detail: str


def notice_job(evaluation: Evaluation, reason: str, detail: str, occasion: int | date) -> NewJob:
    """One notice waits for each reason and occasion."""
    notice = msgspec.json.encode(Notice(evaluation.id, reason, detail))
    return NewJob(NOTICE, evaluation.id, f"{reason}/{occasion}", evaluation.project_id, notice, now_micros())


def notify_once_a_day(store: Store, evaluation: Evaluation, reason: str, detail: str) -> None:
    """For what can happen over and over, such as a rate limit or a spent cap."""
    day = today(store.accounts.project(evaluation.project_id))
    with store.database.write() as connection:
        if connection.execute(_first_of_the_day(store, evaluation.id, reason, day)).first():
            store.jobs.add([notice_job(evaluation, reason, detail, day)], connection)


def _first_of_the_day(store: Store, evaluation_id: str, reason: str, day: date) -> sa.Executable:
    return (
        store.database.upsert(daily_notices)
        .values(evaluation_id=evaluation_id, reason=reason, day=day)
        .on_conflict_do_update(
            index_elements=["evaluation_id", "reason"], set_={"day": day}, where=daily_notices.c.day != day
        )
        .returning(daily_notices.c.day)
    )
