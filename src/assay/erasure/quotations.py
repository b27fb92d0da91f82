"""Takes what was quoted from erased traffic out of saved messages."""

from collections import defaultdict
from collections.abc import Mapping, Set

import sqlalchemy as sa

from assay.erasure.scope import Scope
from assay.evaluations.kinds import TargetKind
from assay.insights.diagnosis.models import FailureGroup
from assay.reports.content import Content
from assay.reports.figures import with_examples
from assay.reports.markup import with_sections
from assay.store.database import Database
from assay.store.tables.reports import messages

_AT_ONCE = 500


def forget_quotations(
    database: Database, project_id: int, scope: Scope, kinds: Mapping[str, TargetKind]
) -> int:
    """Counts the messages that changed. Their figures stay. `kinds` says what each evaluation grades."""
    in_project = messages.c.project_id == project_id
    # One that is being written may have read them already. This makes its writer start again.
    unwritten = messages.update().where(in_project, messages.c.content.is_(None))
    database.change(unwritten.values(erasures=messages.c.erasures + 1))

    columns = sa.select(messages.c.id, messages.c.evaluation_id, messages.c.quoted)
    listing = columns.where(in_project, messages.c.evaluation_id.in_(kinds)).order_by(messages.c.id)
    changed, last_id = 0, ""
    while rows := database.all(listing.where(messages.c.id > last_id).limit(_AT_ONCE)):
        quoted: dict[TargetKind, set[str]] = defaultdict(set)
        for row in rows:
            quoted[kinds[row.evaluation_id]].update(row.quoted)
        gone = {kind: scope.affected(kind, ids) for kind, ids in quoted.items()}
        for row in rows:
            erased = gone[kinds[row.evaluation_id]]
            if not erased.isdisjoint(row.quoted):
                changed += _clean(database, row.id, erased)
        last_id = rows[-1].id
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
