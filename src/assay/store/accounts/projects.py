"""The organisation and its projects."""

import secrets
from datetime import datetime
from typing import Annotated, Any
from zoneinfo import ZoneInfo

import sqlalchemy as sa
from pydantic import AfterValidator, Field, StringConstraints

from assay.errors import InvalidInput, NotFound
from assay.model import Model
from assay.store.database import Database
from assay.store.tables.accounts import organization, projects
from assay.times import now

TOKEN_CACHE_SECONDS = 2
"""How long a node may remember which project a capture token belongs to."""
_EXISTS = projects.c.deleted_at.is_(None)

Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=200)]


def _known_zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise ValueError(f"{name[:60]!r} is not a time zone. Use a name such as UTC or Asia/Tokyo.") from None
    return name


ZoneName = Annotated[str, AfterValidator(_known_zone)]


class Organization(Model):
    name: Name
    is_ai_data_processing_approved: bool
    """Whether evaluated text may be sent to a model."""


class ProjectSettings(Model):
    name: Name
    timezone: ZoneName = "UTC"
    """Days are counted, and times shown, in this zone."""
    daily_cost_cap_usd: float = Field(10, ge=0)
    """The most that model calls may cost in a day."""
    daily_call_cap: int = Field(50_000, ge=0, le=10**12)
    """The most model calls in a day."""
    retention_days: int | None = Field(None, ge=1, le=36_500)
    """Delete events and results older than this. Null keeps everything."""
    redaction_patterns: list[str] = Field([], max_length=100)
    """Regular expressions (RE2) whose matches are hidden from judges."""


class Project(ProjectSettings):
    id: int
    api_token: str
    """The capture token. It can send events and nothing else, so it may be public."""
    created_at: datetime

    @property
    def zone(self) -> ZoneInfo:
        return ZoneInfo(self.timezone)


class Accounts:
    def __init__(self, database: Database) -> None:
        self._database = database

    def organization(self) -> Organization:
        columns = (organization.c[name] for name in Organization.model_fields)
        return Organization(**self._database.all(sa.select(*columns))[0]._mapping)

    def save_organization(self, changed: Organization, fields: set[str]) -> Organization:
        """Only `fields` are written, so that an edit of the others at the same time is kept."""
        if fields:
            self._database.change(organization.update().values(changed.model_dump(include=fields)))
        return self.organization()

    def projects(self) -> list[Project]:
        """At least one."""
        rows = self._database.all(projects.select().where(_EXISTS).order_by(projects.c.id))
        return [_project(row) for row in rows]

    def first_project(self) -> Project:
        return _project(
            self._database.all(projects.select().where(_EXISTS).order_by(projects.c.id).limit(1))[0]
        )

    def project(self, id: int) -> Project:
        if row := self._database.first(projects.select().where(projects.c.id == id, _EXISTS)):
            return _project(row)
        raise NotFound(f"There is no project {id}.")

    def project_id_of(self, token: str) -> int | None:
        row = self._database.first(sa.select(projects.c.id).where(projects.c.api_token == token, _EXISTS))
        return row.id if row else None

    def project_ids_by_token(self) -> dict[str, int]:
        rows = self._database.all(sa.select(projects.c.api_token, projects.c.id).where(_EXISTS))
        return {row.api_token: row.id for row in rows}

    def create_project(self, settings: ProjectSettings) -> Project:
        with self._database.write() as connection:
            return add_project(connection, settings)

    def save_project(self, id: int, settings: ProjectSettings, fields: set[str]) -> Project:
        """Only `fields` are written, so that an edit of the others at the same time is kept."""
        own = projects.c.id == id
        with self._database.write() as connection:
            saved = connection.execute(
                sa.select(projects.c.settings).where(own).with_for_update()
            ).scalar_one()
            saved |= settings.model_dump(mode="json", include=fields)
            connection.execute(projects.update().where(own).values(settings=saved))
        return self.project(id)

    def replace_token(self, id: int) -> Project:
        self._database.change(projects.update().where(projects.c.id == id).values(api_token=_new_token()))
        return self.project(id)


def add_project(connection: sa.Connection, settings: ProjectSettings, token: str | None = None) -> Project:
    values = {"api_token": token or _new_token(), "settings": settings.model_dump(mode="json")}
    added = projects.insert().values(values | {"created_at": now()}).returning(projects)
    return _project(connection.execute(added).one())


def mark_deleted(connection: sa.Connection, project_id: int) -> None:
    """Its row stays, emptied, so that its number never passes to another project."""
    existing = connection.scalars(sa.select(projects.c.id).where(_EXISTS).with_for_update()).all()
    if list(existing) == [project_id]:
        raise InvalidInput("This is the only project. Create another one first.")
    emptied = projects.update().values(deleted_at=now(), settings={}, api_token=_new_token())
    connection.execute(emptied.where(projects.c.id == project_id))


def _new_token() -> str:
    return f"phc_{secrets.token_hex(20)}"


def _project(row: sa.Row[Any]) -> Project:
    return Project(id=row.id, api_token=row.api_token, created_at=row.created_at, **row.settings)
