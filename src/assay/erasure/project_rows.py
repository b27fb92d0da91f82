"""Deletes a project's rows from the relational database."""

import sqlalchemy as sa

from assay.store.deletions import DELETE
from assay.store.tables import all_tables
from assay.store.tables.accounts import projects
from assay.store.tables.deletions import deletions
from assay.store.tables.evaluations import evaluations
from assay.store.tables.queues import inbox, jobs

_KEPT_HERE = (projects, deletions, inbox)
"""The first two record that the project is deleted. The inbox may lie in a database of its own."""


def delete_project_rows(connection: sa.Connection, project_id: int) -> None:
    """Goes by the tables' columns and references, so that a new table needs no mention here."""
    for table in reversed(all_tables().sorted_tables):
        if table not in _KEPT_HERE and (belongs := _belongs_to(table, project_id)) is not None:
            statement = table.delete().where(belongs)
            connection.execute(statement.where(jobs.c.kind != DELETE) if table is jobs else statement)


def _belongs_to(table: sa.Table, project_id: int) -> sa.ColumnElement[bool] | None:
    """None for a table that holds nothing of any one project."""
    if "project_id" in table.c:
        return table.c.project_id == project_id
    references = [(key.parent, key.column) for key in table.foreign_keys]
    if "evaluation_id" in table.c:
        references.append((table.c.evaluation_id, evaluations.c.id))
    for column, parent in references:
        if (parent_belongs := _belongs_to(parent.table, project_id)) is not None:
            return column.in_(sa.select(parent).where(parent_belongs))
    return None
