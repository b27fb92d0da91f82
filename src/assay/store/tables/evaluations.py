"""Evaluations, their versions, directories and activity log."""

import sqlalchemy as sa

from assay.store.tables import Instant, Serial, metadata, project_column

evaluations = sa.Table(
    "evaluations",
    metadata,
    sa.Column("number", sa.Integer, primary_key=True),  # how events refer to it
    sa.Column("id", sa.Text, nullable=False, unique=True),
    project_column(),
    sa.Column("definition", sa.JSON, nullable=False),
    sa.Column("version", sa.Integer, nullable=False),
    sa.Column("revision", sa.Integer, nullable=False),  # rises with every change, so caches can tell
    sa.Column("enabled_at", Instant),  # null while it is off
    # The newest request in the inbox when it was switched on. It scores the later ones.
    sa.Column("enabled_after", sa.BigInteger, nullable=False, server_default="0"),
    sa.Column("status_reason", sa.Text),
    sa.Column("status_reason_detail", sa.Text),
    sa.Column("retry_at", Instant),  # while it has paused itself; null waits for an edit
    sa.Column("created_by", sa.Text, nullable=False),
    sa.Column("created_at", Instant, nullable=False),
    sa.Column("updated_at", Instant, nullable=False),
    sa.Index(None, "project_id"),
)

evaluation_versions = sa.Table(
    "evaluation_versions",
    metadata,
    sa.Column("evaluation_id", sa.ForeignKey("evaluations.id"), primary_key=True),
    sa.Column("version", sa.Integer, primary_key=True),
    sa.Column("evaluator", sa.JSON, nullable=False),
    sa.Column("created_by", sa.Text, nullable=False),
    sa.Column("created_at", Instant, nullable=False),
)

activity = sa.Table(
    "activity",
    metadata,
    sa.Column("id", Serial, primary_key=True),
    sa.Column("evaluation_id", sa.ForeignKey("evaluations.id"), nullable=False, index=True),
    sa.Column("activity", sa.Text, nullable=False),
    sa.Column("actor", sa.Text, nullable=False),
    sa.Column("version", sa.Integer, nullable=False),
    sa.Column("changes", sa.JSON, nullable=False),
    sa.Column("created_at", Instant, nullable=False),
)

directories = sa.Table(
    "directories",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    project_column(),
    sa.Column("name", sa.Text, nullable=False),
    sa.Column("created_by", sa.Text, nullable=False),
    sa.Column("created_at", Instant, nullable=False),
    sa.Column("updated_at", Instant, nullable=False),
)
