"""Fills an empty database with the organisation, its first project and a first key."""

from assay.settings import Settings
from assay.store.accounts.api_keys import NewApiKey, add_key
from assay.store.accounts.projects import ProjectSettings, add_project
from assay.store.database import Database
from assay.store.tables.accounts import organization


def set_up(database: Database, settings: Settings) -> NewApiKey | None:
    """Returns the first key if this was the first start."""
    row = database.upsert(organization).values(id=1, name="Assay", is_ai_data_processing_approved=False)
    with database.write() as connection:
        if connection.execute(row.on_conflict_do_nothing().returning(organization.c.id)).first() is None:
            return None
        add_project(connection, ProjectSettings(name="Default project"), settings.project_token)
        value = settings.api_key.get_secret_value() if settings.api_key else None
        return add_key(connection, "admin", None, ["*"], value)
