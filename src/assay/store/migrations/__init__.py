"""Brings a relational database to the current format."""

from pathlib import Path

import sqlalchemy as sa

from assay.errors import CannotStart
from assay.store.database import Database

_FOLDER = Path(__file__).parent


def revisions() -> list[str]:
    # A revision is named by its file's number, so an up-to-date start need not import Alembic.
    return sorted(path.name[:4] for path in (_FOLDER / "versions").glob("[0-9]*.py"))


def migrate(database: Database) -> None:
    known = revisions()
    with database.write_alone() as connection:
        stored = _revision(connection)
        if stored == known[-1]:
            return
        if stored is not None and stored not in known:
            raise CannotStart(f"The database holds format {stored}, from a newer Assay. Upgrade Assay.")
        _upgrade(connection)


def _revision(connection: sa.Connection) -> str | None:
    if not sa.inspect(connection).has_table("alembic_version"):
        return None
    return connection.exec_driver_sql("SELECT version_num FROM alembic_version").scalar()


def _upgrade(connection: sa.Connection) -> None:
    from alembic import command, config

    settings = config.Config(attributes={"connection": connection})
    settings.set_main_option("script_location", str(_FOLDER).replace("%", "%%"))
    command.upgrade(settings, "head")
