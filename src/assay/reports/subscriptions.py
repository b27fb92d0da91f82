"""What reports and alerts share: each belongs to an evaluation, has recipients, and is saved the same way."""

import uuid
from abc import ABC, abstractmethod
from collections.abc import Sequence
from datetime import datetime
from typing import Annotated, Any, ClassVar, Generic, TypeVar

import sqlalchemy as sa
from pydantic import AliasChoices, Field, StringConstraints

from assay.errors import InvalidInput, NotFound
from assay.evaluations.evaluation import Evaluation
from assay.model import Editable
from assay.reports.addresses import AddressBook, SavedRecipients
from assay.reports.recipients import Recipient
from assay.store.database import Database
from assay.store.tables.accounts import projects
from assay.times import now

SAVED_FIELDS = frozenset({"id", "project_id", "created_by", "created_at", "updated_at"})


class Subscription(Editable):
    evaluation: str = Field(validation_alias=AliasChoices("evaluation", "evaluation_id", "evaluationId"))
    """The evaluation's id. It cannot change later."""
    name: Annotated[str, StringConstraints(strip_whitespace=True, max_length=200)] = ""
    """Tells it apart from the evaluation's others."""
    delivery_targets: list[Recipient] = Field([], max_length=20)
    """E-mail, Slack and webhooks. Without any, messages are only saved."""
    enabled: bool = True

    @property
    def active(self) -> bool:
        return self.enabled


class SavedSubscription(Subscription):
    read_only = frozenset()

    id: str
    project_id: int
    created_by: str
    created_at: datetime
    updated_at: datetime
    revision: int = Field(exclude=True)
    sealed_targets: dict[str, str] = Field(exclude=True)

    @property
    def saved_recipients(self) -> SavedRecipients:
        return [(recipient, self.sealed_targets[recipient.id]) for recipient in self.delivery_targets]


Written = TypeVar("Written", bound=Subscription)
Stored = TypeVar("Stored", bound=SavedSubscription)


class Subscriptions(ABC, Generic[Written, Stored]):
    table: ClassVar[sa.Table]
    noun: ClassVar[str]
    written: type[Written]
    stored: type[Stored]

    def __init__(self, database: Database, addresses: AddressBook) -> None:
        self._database = database
        self._addresses = addresses

    @abstractmethod
    def _prepare(self, new: Written, evaluation: Evaluation, old: Stored | None) -> dict[str, Any]:
        """Check and complete `new`, and return the columns that follow from it."""

    def all(self, project_id: int, evaluation_id: str | None = None) -> list[Stored]:
        """Newest first."""
        of_evaluation = self.table.c.evaluation_id == evaluation_id if evaluation_id else sa.true()
        return self._load(self.table.c.project_id == project_id, of_evaluation)

    def enabled(self) -> list[Stored]:
        """Of all projects."""
        return self._load(self.table.c.enabled)

    def get(self, project_id: int, id: str) -> Stored:
        if found := self._load(self.table.c.project_id == project_id, self.table.c.id == id):
            return found[0]
        raise NotFound(f"There is no {self.noun} {id[:40]!r} in this project. List them to find its id.")

    def create(self, new: Written, evaluation: Evaluation, author: str) -> Stored:
        id = str(uuid.uuid4())
        project_id = evaluation.project_id
        columns, shown = self._columns(new, evaluation, None)
        fixed = {"id": id, "project_id": project_id, "evaluation_id": evaluation.id, "created_by": author}
        self._database.change(self.table.insert().values(**fixed, **columns, revision=1, created_at=now()))
        return self.get(project_id, id).model_copy(update={"delivery_targets": shown})

    def update(self, id: str, evaluation: Evaluation, changes: dict[str, Any]) -> Stored:
        if changes.get("evaluation", evaluation.id) != evaluation.id:
            raise InvalidInput(f"`evaluation` cannot change. Create another {self.noun}.", attr="evaluation")
        while True:
            old = self.get(evaluation.project_id, id)
            new = self.written.parse(self._definition(old) | changes)
            columns, shown = self._columns(new, evaluation, old)
            with self._database.write() as connection:
                if self.update_if_unchanged(connection, old, **columns):
                    break
        return self.get(evaluation.project_id, id).model_copy(update={"delivery_targets": shown})

    def update_if_unchanged(self, connection: sa.Connection, old: Stored, **columns: Any) -> bool:
        """False, and nothing changes, if anyone has changed it since `old` was read."""
        unchanged = self.table.update().where(
            self.table.c.id == old.id, self.table.c.revision == old.revision
        )
        return connection.execute(unchanged.values(revision=old.revision + 1, **columns)).rowcount > 0

    def _columns(
        self, new: Written, evaluation: Evaluation, old: Stored | None
    ) -> tuple[dict[str, Any], Sequence[Recipient]]:
        columns = self._prepare(new, evaluation, old)
        known = old.saved_recipients if old else []
        sealed, shown = self._addresses.seal(evaluation.project_id, new.delivery_targets, known)
        new.delivery_targets = [recipient.masked() for recipient in shown]
        columns |= {"definition": self._definition(new), "sealed_targets": sealed}
        return columns | {"enabled": new.active, "updated_at": now()}, shown

    def _definition(self, subscription: Subscription) -> dict[str, Any]:
        return subscription.model_dump(mode="json", include=set(self.written.model_fields))

    def _load(self, *conditions: sa.ColumnElement[bool]) -> list[Stored]:
        # A deleted project falls silent at once, though removing its rows takes a while.
        living = self.table.c.project_id.in_(sa.select(projects.c.id).where(projects.c.deleted_at.is_(None)))
        query = self.table.select().where(living, *conditions).order_by(self.table.c.created_at.desc())
        return [
            self.stored.model_validate(
                {name: value for name, value in row._mapping.items() if name in self.stored.model_fields}
                | row.definition
            )
            for row in self._database.all(query)
        ]
