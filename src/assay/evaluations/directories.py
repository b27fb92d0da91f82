"""Directories group a project's evaluations. They do not nest."""

import uuid
from datetime import datetime

import sqlalchemy as sa

from assay.errors import InvalidInput, NotFound
from assay.model import Model
from assay.store.database import Database
from assay.store.tables.evaluations import directories
from assay.times import now


class Directory(Model):
    id: str
    project_id: int
    name: str
    created_by: str
    created_at: datetime
    updated_at: datetime


class Directories:
    def __init__(self, database: Database, project_id: int) -> None:
        self._database, self._project_id = database, project_id

    def all(self) -> list[Directory]:
        query = directories.select().where(directories.c.project_id == self._project_id)
        return [Directory(**row._mapping) for row in self._database.all(query.order_by(directories.c.name))]

    def get(self, id: str) -> Directory:
        for directory in self.all():
            if directory.id == id:
                return directory
        raise NotFound("There is no such directory in this project.")

    def create(self, name: str, author: str) -> Directory:
        id, at = str(uuid.uuid4()), now()
        values = {"project_id": self._project_id, "created_by": author, "created_at": at}
        return self._save(id, name, directories.insert().values(id=id, **values))

    def rename(self, id: str, name: str) -> Directory:
        return self._save(id, name, directories.update().where(directories.c.id == self.get(id).id))

    def delete(self, id: str) -> None:
        self._database.change(directories.delete().where(directories.c.id == self.get(id).id))

    def _save(self, id: str, name: str, statement: sa.Insert | sa.Update) -> Directory:
        if any(other.id != id and other.name.casefold() == name.casefold() for other in self.all()):
            raise InvalidInput(f"There is a directory named {name!r} already.", attr="name")
        self._database.change(statement.values(name=name, updated_at=now()))
        return self.get(id)
