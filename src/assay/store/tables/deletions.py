"""Erasures, retention passes and deletions of projects: those under way, and those of the last days."""

import sqlalchemy as sa

from assay.store.tables import Instant, Serial, metadata, project_column

deletions = sa.Table(
    "deletions",
    metadata,
    sa.Column("id", Serial, primary_key=True),
    project_column(),
    sa.Column("kind", sa.Text, nullable=False),
    sa.Column("sealed_subject", sa.Text),  # the user's or trace's id, until there is a plan
    sa.Column("counts", sa.JSON(none_as_null=True)),
    sa.Column("finished_at", Instant),
    sa.Column("plan", sa.LargeBinary),  # last, so that SQLite reads the other columns without it
    sa.Index(None, "project_id"),
    sqlite_autoincrement=True,
)
