"""Sign-in links and browser sessions. Each is a random secret that stands for an API key, stored hashed."""

import secrets
from datetime import timedelta
from typing import Literal

import sqlalchemy as sa

from assay.store.accounts.api_keys import ApiKey, ApiKeys, digest_of
from assay.store.database import Database
from assay.store.tables.accounts import sign_ins
from assay.times import now

Kind = Literal["link", "session"]

LIFETIMES: dict[Kind, timedelta] = {"link": timedelta(minutes=15), "session": timedelta(days=30)}
_CLOCK_SKEW = timedelta(minutes=5)


class SignIns:
    def __init__(self, database: Database) -> None:
        self._database, self._keys = database, ApiKeys(database)

    def create(self, kind: Kind, key_id: str) -> str:
        """Returns the secret. It is hexadecimal, so that a terminal takes all of it as part of a link."""
        secret, at = secrets.token_hex(24), now()
        new = sign_ins.insert().values(
            digest=digest_of(secret), kind=kind, key_id=key_id, created_at=at, expires_at=at + LIFETIMES[kind]
        )
        with self._database.write() as connection:
            # The table grows only here, so this is all the sweeping that it needs.
            connection.execute(sign_ins.delete().where(~_is_current()))
            connection.execute(new)
        return secret

    def key_of(self, kind: Kind, secret: str) -> ApiKey | None:
        """None if it has expired or been ended, or if its key is revoked."""
        row = self._database.first(sign_ins.select().where(_the(kind, secret), _is_current()))
        return self._keys.by_id(row.key_id) if row else None

    def end(self, kind: Kind, secret: str) -> bool:
        """Of several calls at the same moment, on any nodes, only one gets True."""
        return self._database.change(sign_ins.delete().where(_the(kind, secret))) > 0


def _the(kind: Kind, secret: str) -> sa.ColumnElement[bool]:
    return sa.and_(sign_ins.c.kind == kind, sign_ins.c.digest == digest_of(secret))


def _is_current() -> sa.ColumnElement[bool]:
    """One that was made while the clock was far ahead would otherwise hold for that much longer."""
    at = now()
    return sa.and_(sign_ins.c.created_at <= at + _CLOCK_SKEW, sign_ins.c.expires_at > at)
