"""A project's Slack workspaces, each with its bot token sealed."""

from datetime import datetime
from typing import Literal

import sqlalchemy as sa

from assay.errors import NotFound
from assay.model import Model
from assay.store.store import Store
from assay.store.tables.reports import integrations
from assay.times import now


class Integration(Model):
    id: int
    """What a Slack target gives as `integration_id`."""
    kind: Literal["slack"]
    display_name: str
    created_by: str
    created_at: datetime


_SHOWN = [integrations.c[name] for name in Integration.model_fields]


class Integrations:
    def __init__(self, store: Store) -> None:
        self._database = store.database
        self._vault = store.vault

    def all(self, project_id: int) -> list[Integration]:
        query = sa.select(*_SHOWN).where(integrations.c.project_id == project_id).order_by(integrations.c.id)
        return [Integration(**row._mapping) for row in self._database.all(query)]

    def get(self, project_id: int, id: int) -> Integration:
        for integration in self.all(project_id):
            if integration.id == id:
                return integration
        raise NotFound(f"This project has no Slack integration {id}. Add one with its bot token first.")

    def token(self, project_id: int, id: int) -> str:
        query = sa.select(integrations.c.sealed_token).where(self._the(project_id, id))
        return self._vault.open(self._database.all(query)[0].sealed_token)

    def create(self, project_id: int, name: str, token: str, author: str) -> Integration:
        added = integrations.insert().values(
            project_id=project_id,
            kind="slack",
            display_name=name,
            sealed_token=self._vault.seal(token),
            created_by=author,
            created_at=now(),
        )
        with self._database.write() as connection:
            return Integration(**connection.execute(added.returning(*_SHOWN)).one()._mapping)

    def update(self, project_id: int, id: int, name: str | None, token: str | None) -> Integration:
        given = {"display_name": name, "sealed_token": token and self._vault.seal(token)}
        if values := {column: value for column, value in given.items() if value}:
            self._database.change(integrations.update().where(self._the(project_id, id)).values(values))
        return self.get(project_id, id)

    def delete(self, project_id: int, id: int) -> None:
        self._database.change(integrations.delete().where(self._the(project_id, id)))

    def _the(self, project_id: int, id: int) -> sa.ColumnElement[bool]:
        return integrations.c.id == self.get(project_id, id).id
