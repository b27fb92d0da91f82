"""Takes what was quoted from erased traffic out of saved messages."""

from collections.abc import Set

import sqlalchemy as sa

from assay.insights.diagnosis.models import FailureGroup
from assay.reports.content import Content
from assay.reports.figures import with_examples
from assay.reports.markup import with_sections
from assay.scoring.deletion import Gone
from assay.store.database import Database
from assay.store.tables.reports import messages

_AT_ONCE = 500


def forget_quotations(database: Database, project_id: int, gone: Gone) -> int:
    in_project, changed, last = messages.c.project_id == project_id, 0, ""
    # One that is being written may have read them already. This makes its writer start again.
    unwritten = messages.update().where(in_project, messages.c.content.is_(None))
    database.change(unwritten.values(erasures=messages.c.erasures + 1))
    listing = sa.select(messages.c.id, messages.c.quoted).where(in_project).order_by(messages.c.id)
    while rows := database.all(listing.where(messages.c.id > last).limit(_AT_ONCE)):
        erased = gone({id for row in rows for id in row.quoted})
        changed += sum(_clean(database, row.id, erased) for row in rows if not erased.isdisjoint(row.quoted))
        last = rows[-1].id
    return changed


def _clean(database: Database, id: str, erased: Set[str]) -> int:
    its_row = messages.c.id == id
    with database.write() as connection:
        if not (row := connection.execute(messages.select().where(its_row).with_for_update()).first()):
            return 0
        content = Content.model_validate(row.content)
        content.failure_groups = [_group(group, erased) for group in content.failure_groups]
        if content.diagnosis and not erased.isdisjoint(content.diagnosis.quoted):
            content.diagnosis = None
            content.notes.append("The diagnosis was removed, because it named properties of erased data.")
        if content.narrative:  # its model was shown everything that the message quotes
            content.narrative = None
            content.notes.append("The narrative was removed, because it drew on erased data.")
        values = {"content": with_sections(content).model_dump(mode="json"), "quoted": content.quoted}
        return connection.execute(messages.update().where(its_row).values(values)).rowcount


def _group(group: FailureGroup, erased: Set[str]) -> FailureGroup:
    return with_examples(group, [example for example in group.examples if example.target_id not in erased])
