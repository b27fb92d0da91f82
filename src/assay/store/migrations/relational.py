"""The formats of the relational database. Each is an Alembic revision in `versions/`."""

from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import sqlalchemy as sa

from assay.errors import CannotStart

if TYPE_CHECKING:
    from alembic.config import Config

FOLDER = Path(__file__).parent


class Identity(NamedTuple):
    """What every format says of an installation, so that it can be read before a migration."""

    id: str
    restoring: bool


def revisions() -> list[str]:
    # A revision is named by its file's number, so an up-to-date start need not import Alembic.
    return sorted(path.name[:4] for path in (FOLDER / "versions").glob("[0-9]*.py"))


def stored_revision(connection: sa.Connection) -> str | None:
    """None for a database that Assay has not used yet."""
    if not sa.inspect(connection).has_table("alembic_version"):
        return None
    stored: str | None = connection.exec_driver_sql("SELECT version_num FROM alembic_version").scalar()
    if stored is not None and stored not in revisions():
        raise CannotStart(f"The database holds format {stored}, from a newer Assay. Upgrade Assay.")
    return stored


def identity(connection: sa.Connection) -> Identity | None:
    if stored_revision(connection) is None:
        return None
    row = connection.exec_driver_sql("SELECT id, restoring FROM installation").first()
    return Identity(row.id, bool(row.restoring)) if row else None


def upgrade(connection: sa.Connection, revision: str) -> None:
    """Both databases change tables inside the caller's transaction, so a crash undoes all of it."""
    if stored_revision(connection) != revision:
        from alembic import command

        command.upgrade(alembic_settings(connection), revision)


def alembic_settings(connection: sa.Connection) -> "Config":
    from alembic.config import Config

    settings = Config(attributes={"connection": connection})
    settings.set_main_option("script_location", str(FOLDER).replace("%", "%%"))
    return settings


def table_names(revision: str) -> list[str]:
    """Those of Assay at a revision. A database may hold other programs' tables beside them."""
    engine = sa.create_engine("sqlite://", poolclass=sa.NullPool)
    with engine.connect() as scratch:
        upgrade(scratch, revision)
        return sa.inspect(scratch).get_table_names()


def stored_tables(connection: sa.Connection, names: Collection[str]) -> list[sa.Table]:
    """As they are in the database, whatever its format. Each comes after those that it refers to."""
    metadata = sa.MetaData()
    sa.event.listen(metadata, "column_reflect", _mend_type)
    metadata.reflect(connection, only=list(names))
    return [table for table in metadata.sorted_tables if table.name in names]


def _mend_type(_inspector: object, _table: object, column: dict[str, Any]) -> None:
    """So that a value read from either kind of database is written rightly to the other."""
    stored = column["type"]
    if isinstance(stored, sa.JSON):
        # Otherwise a missing value would be written as the JSON text `null`, which IS NULL does not find.
        column["type"] = sa.JSON(none_as_null=column["nullable"])
    elif isinstance(stored, sa.CHAR) and stored.length == 32:  # how SQLite holds a uuid
        column["type"] = sa.Uuid()
