"""Saves evaluations, with a version for each change of evaluator and a log of every edit."""

import uuid
from collections.abc import Callable
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from assay.errors import InvalidInput, NotFound
from assay.evaluations.conditions import AS_STORED
from assay.evaluations.definition import Definition
from assay.evaluations.evaluation import Activity, ActivityKind, Change, Evaluation, Version
from assay.evaluations.gates import check_gates
from assay.store.database import Database
from assay.store.inbox.entries import Inbox
from assay.store.tables.accounts import projects
from assay.store.tables.evaluations import activity, directories, evaluation_versions, evaluations
from assay.times import now

SYSTEM = "Assay"
_RUNNING = {"status_reason": None, "status_reason_detail": None, "retry_at": None}


class Evaluations:
    def __init__(self, database: Database, inbox: Inbox) -> None:
        """Make it before capture begins."""
        self._database, self._inbox = database, inbox
        self._parsed: dict[str, Evaluation] = {}
        self._lower_marks()

    def all(self, project_id: int, *, deleted: bool = False) -> list[Evaluation]:
        """Newest first. Do not change what is returned: it is cached."""
        with self._database.read() as connection:
            found = self._load(connection, evaluations.c.project_id == project_id)
        return [evaluation for evaluation in found if deleted or not evaluation.deleted]

    def get(self, project_id: int, id: str, *, deleted: bool = False) -> Evaluation:
        with self._database.read() as connection:
            found = self._load(connection, evaluations.c.project_id == project_id, evaluations.c.id == id)
        if not found:
            raise NotFound(f"There is no evaluation {id[:40]!r} in this project. List them to find its id.")
        if found[0].deleted and not deleted:
            raise NotFound(f"Evaluation {id} was deleted. Update it with `deleted: false` to restore it.")
        return found[0]

    def create(self, project_id: int, definition: Definition, author: str) -> Evaluation:
        id, at = str(uuid.uuid4()), now()
        newest_entry = self._inbox.newest_id()
        with self._database.write() as connection:
            self._check_references(connection, project_id, id, definition)
            connection.execute(
                evaluations.insert().values(
                    id=id,
                    project_id=project_id,
                    definition=definition.written(),
                    version=1,
                    revision=1,
                    enabled_at=at if definition.enabled else None,
                    enabled_after=newest_entry,
                    created_by=author,
                    created_at=at,
                    updated_at=at,
                )
            )
            _add_version(connection, id, 1, definition, author)
            _log(connection, id, "created", author, 1, [])
        return self.get(project_id, id, deleted=True)

    def update(self, before: Evaluation, after: Definition, author: str) -> Evaluation | None:
        """None if someone else edited it after `before` was read."""
        changes = _changes(before, after)
        if not changes:
            return before
        version = before.version + (after.spec != before.spec)
        values = {
            "definition": after.written(),
            "version": version,
            "enabled_at": (before.enabled_at or now()) if after.enabled else None,
            "updated_at": now(),
        }
        if after.enabled and not before.enabled:
            values["enabled_after"] = self._inbox.newest_id()
        if version != before.version or not after.enabled:
            values |= _RUNNING
        unchanged = evaluations.c.updated_at == before.updated_at
        with self._database.write() as connection:
            self._check_references(connection, before.project_id, before.id, after)
            if not _revise(connection, before.id, values, unchanged):
                return None
            if version != before.version:
                _add_version(connection, before.id, version, after, author)
            _log(connection, before.id, _kind_of_edit(before, after), author, version, changes)
        return self.get(before.project_id, before.id, deleted=True)

    def pause(
        self,
        evaluation: Evaluation,
        reason: str,
        detail: str,
        retry_at: datetime | None,
        notify: Callable[[sa.Connection], None],
    ) -> None:
        """Record that this version cannot go on. `notify` is called once, when the reason is new."""
        still_applies = (evaluations.c.version == evaluation.version) & evaluations.c.enabled_at.is_not(None)
        is_new = evaluations.c.status_reason.is_distinct_from(reason)
        values = {"status_reason": reason, "status_reason_detail": detail[:2000], "retry_at": retry_at}
        with self._database.write() as connection:
            if _revise(connection, evaluation.id, values, still_applies & is_new):
                change = Change(field="status_reason", before=evaluation.status_reason, after=reason)
                _log(connection, evaluation.id, "paused", SYSTEM, evaluation.version, [change])
                notify(connection)
            else:
                _revise(connection, evaluation.id, values, still_applies)

    def resume(self, evaluation: Evaluation, actor: str = SYSTEM) -> None:
        with self._database.write() as connection:
            if _revise(connection, evaluation.id, _RUNNING, evaluations.c.status_reason.is_not(None)):
                change = Change(field="status_reason", before=evaluation.status_reason, after=None)
                _log(connection, evaluation.id, "resumed", actor, evaluation.version, [change])

    def retry_paused(self, project_id: int | None) -> None:
        """A key, a cap or the approval changed, so whatever waits for one need not wait any longer."""
        paused = evaluations.update().where(evaluations.c.retry_at.is_not(None))
        if project_id is not None:
            paused = paused.where(evaluations.c.project_id == project_id)
        self._database.change(paused.values(retry_at=now()))

    def versions(self, project_id: int, id: str | None = None) -> list[Version]:
        """Newest first, of one evaluation or of all."""
        query = _of_evaluations(evaluation_versions, project_id, id)
        rows = self._database.all(query.order_by(evaluation_versions.c.created_at.desc()))
        return [Version.model_validate(row._asdict(), context=AS_STORED) for row in rows]

    def activity(self, project_id: int, id: str | None = None) -> list[Activity]:
        """Newest first, of one evaluation or of all."""
        query = _of_evaluations(activity, project_id, id).order_by(activity.c.id.desc())
        return [
            Activity(**{name: row._mapping[name] for name in Activity.model_fields})
            for row in self._database.all(query)
        ]

    def _lower_marks(self) -> None:
        """The inbox's ids start again after a restore, and what comes then must not pass for old."""
        # Read first: a mark that another node sets meanwhile may rightly be above the newest id seen here.
        marks = self._database.all(sa.select(evaluations.c.id, evaluations.c.enabled_after))
        newest = self._inbox.newest_id()
        for id, mark in marks:
            if mark > newest:
                with self._database.write() as connection:
                    _revise(connection, id, {"enabled_after": newest}, evaluations.c.enabled_after == mark)

    def _load(self, connection: sa.Connection, *conditions: sa.ColumnElement[bool]) -> list[Evaluation]:
        listing = sa.select(evaluations.c.id, evaluations.c.revision).where(*conditions)
        revisions = connection.execute(listing.order_by(evaluations.c.number.desc())).all()
        parsed = self._parsed
        if stale := [id for id, revision in revisions if id not in parsed or parsed[id].revision != revision]:
            for row in connection.execute(evaluations.select().where(evaluations.c.id.in_(stale))):
                columns = {
                    name: value for name, value in row._mapping.items() if name in Evaluation.model_fields
                }
                parsed[row.id] = Evaluation.model_validate(row.definition | columns, context=AS_STORED)
        return [parsed[id] for id, _ in revisions]

    def _check_references(self, connection: sa.Connection, project_id: int, id: str, new: Definition) -> None:
        in_project = directories.c.project_id == project_id
        if new.directory_id is not None and not connection.scalar(
            sa.select(directories.c.id).where(in_project, directories.c.id == new.directory_id)
        ):
            raise InvalidInput("There is no such directory in this project.", attr="directory_id")
        if new.gates:
            # Two edits at once could each close half of a cycle.
            connection.execute(projects.select().where(projects.c.id == project_id).with_for_update())
            saved = {each.id: each for each in self._load(connection, evaluations.c.project_id == project_id)}
            check_gates(id, new, saved[id].gates if id in saved else set(), saved)


def _revise(connection: sa.Connection, id: str, values: dict[str, Any], only: sa.ColumnElement[bool]) -> bool:
    statement = evaluations.update().where(evaluations.c.id == id, only)
    return connection.execute(statement.values(revision=evaluations.c.revision + 1, **values)).rowcount > 0


def _of_evaluations(table: sa.Table, project_id: int, id: str | None) -> sa.Select[Any]:
    query = table.select().join(evaluations).where(evaluations.c.project_id == project_id)
    return query if id is None else query.where(evaluations.c.id == id)


def _changes(before: Definition, after: Definition) -> list[Change]:
    old, new = before.written(), after.written()
    return [Change(field=name, before=old[name], after=new[name]) for name in new if old[name] != new[name]]


def _kind_of_edit(before: Definition, after: Definition) -> ActivityKind:
    if before.deleted != after.deleted:
        return "deleted" if after.deleted else "restored"
    if before.enabled != after.enabled:
        return "enabled" if after.enabled else "disabled"
    return "updated"


def _add_version(
    connection: sa.Connection, id: str, version: int, definition: Definition, author: str
) -> None:
    evaluator = definition.spec.model_dump(mode="json")
    connection.execute(
        evaluation_versions.insert().values(
            evaluation_id=id, version=version, evaluator=evaluator, created_by=author, created_at=now()
        )
    )


def _log(
    connection: sa.Connection, id: str, kind: ActivityKind, actor: str, version: int, changes: list[Change]
) -> None:
    entry = Activity(
        evaluation_id=id, activity=kind, actor=actor, version=version, changes=changes, created_at=now()
    )
    connection.execute(activity.insert().values(entry.model_dump()))
