"""Named API keys, stored hashed."""

import hashlib
import secrets
import uuid
from collections.abc import Sequence
from datetime import datetime
from typing import Any, Literal

import sqlalchemy as sa

from assay.model import Model
from assay.store.database import Database
from assay.store.tables.accounts import api_keys
from assay.times import now

Scope = Literal[
    "*",
    "evaluation:read",
    "evaluation:write",
    "llm_analytics:read",
    "llm_analytics:write",
    "llm_provider_key:read",
    "llm_provider_key:write",
    "query:read",
    "project:read",
    "project:write",
    "organization:read",
    "organization:write",
    "api_key:read",
    "api_key:write",
]
READ_ONLY_SCOPES: tuple[Scope, ...] = (
    "evaluation:read",
    "query:read",
    "llm_analytics:read",
    "llm_provider_key:read",
    "project:read",
)
AGENT_SCOPES: tuple[Scope, ...] = (*READ_ONLY_SCOPES, "evaluation:write")


class ApiKey(Model):
    id: str
    name: str
    """Stands as the author of what the key changes."""
    project_id: int | None
    """The one project that the key opens, or null for all."""
    scopes: list[Scope]
    masked: str
    created_at: datetime
    revoked_at: datetime | None

    def allows(self, scope: Scope) -> bool:
        return not {"*", scope, scope.replace(":read", ":write")}.isdisjoint(self.scopes)

    def opens(self, project_id: int | None) -> bool:
        """`None` stands for the whole organisation."""
        return self.project_id in (None, project_id)


class NewApiKey(ApiKey):
    value: str
    """The key itself. It is shown this once."""


class ApiKeys:
    def __init__(self, database: Database) -> None:
        self._database = database

    def create(self, name: str, project_id: int | None, scopes: Sequence[Scope]) -> NewApiKey:
        with self._database.write() as connection:
            return add_key(connection, name, project_id, scopes)

    def all(self) -> list[ApiKey]:
        return [_key(row) for row in self._database.all(api_keys.select().order_by(api_keys.c.created_at))]

    def by_value(self, value: str) -> ApiKey | None:
        return self._live(api_keys.c.digest == digest_of(value))

    def by_id(self, id: str) -> ApiKey | None:
        return self._live(api_keys.c.id == id)

    def revoke(self, id: str) -> None:
        live = api_keys.c.revoked_at.is_(None)
        self._database.change(api_keys.update().where(api_keys.c.id == id, live).values(revoked_at=now()))

    def _live(self, condition: sa.ColumnElement[bool]) -> ApiKey | None:
        row = self._database.first(api_keys.select().where(condition, api_keys.c.revoked_at.is_(None)))
        return _key(row) if row else None


def add_key(
    connection: sa.Connection,
    name: str,
    project_id: int | None,
    scopes: Sequence[Scope],
    value: str | None = None,
) -> NewApiKey:
    value = value or f"phx_{secrets.token_hex(24)}"
    key = ApiKey(
        id=str(uuid.uuid4()),
        name=name,
        project_id=project_id,
        scopes=list(scopes),
        masked=mask(value),
        created_at=now(),
        revoked_at=None,
    )
    connection.execute(api_keys.insert().values(digest=digest_of(value), **key.model_dump()))
    return NewApiKey(value=value, **key.model_dump())


def mask(secret: str) -> str:
    return f"{secret[:4]}...{secret[-4:]}" if len(secret) > 12 else "****"


def digest_of(value: str) -> str:
    # Keys are long and random, so a slow hash would add nothing.
    return hashlib.sha256(value.encode(errors="replace")).hexdigest()


def _key(row: sa.Row[Any]) -> ApiKey:
    return ApiKey(**{name: row._mapping[name] for name in ApiKey.model_fields})
