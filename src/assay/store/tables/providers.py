"""Provider keys, what model calls have cost, and which daily notices went out."""

import sqlalchemy as sa

from assay.store.tables import Instant, metadata, project_column

provider_keys = sa.Table(
    "provider_keys",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    project_column(),
    sa.Column("settings", sa.JSON, nullable=False),
    sa.Column("sealed_secret", sa.Text),
    sa.Column("api_key_masked", sa.Text),
    sa.Column("state", sa.Text, nullable=False),
    sa.Column("error_message", sa.Text),
    sa.Column("created_by", sa.Text, nullable=False),
    sa.Column("created_at", Instant, nullable=False),
    sa.Column("updated_at", Instant, nullable=False),
    sa.Column("last_used_at", Instant),
)

active_provider_keys = sa.Table(
    "active_provider_keys",
    metadata,
    project_column(primary_key=True),
    sa.Column("key_id", sa.Text, nullable=False),  # may name a key from the environment, which has no row
    sa.Column("created_at", Instant, nullable=False),
    sa.Column("updated_at", Instant, nullable=False),
)

model_spending = sa.Table(
    "model_spending",
    metadata,
    project_column(primary_key=True),
    sa.Column("day", sa.Date, primary_key=True),
    sa.Column("evaluation_id", sa.Text, primary_key=True),  # '' for dry runs and reports
    sa.Column("calls", sa.BigInteger, nullable=False),
    sa.Column("nanodollars", sa.BigInteger, nullable=False),
)

daily_notices = sa.Table(
    "daily_notices",
    metadata,
    sa.Column("evaluation_id", sa.Text, primary_key=True),
    sa.Column("reason", sa.Text, primary_key=True),
    sa.Column("day", sa.Date, nullable=False),
)
