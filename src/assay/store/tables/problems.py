"""What an operator must hear of."""

import sqlalchemy as sa

from assay.store.tables import Instant, metadata

problems = sa.Table(
    "problems",
    metadata,
    sa.Column("key", sa.Text, primary_key=True),
    sa.Column("kind", sa.Text, nullable=False),
    sa.Column("project_id", sa.Integer),  # null: it concerns the whole server
    sa.Column("detail", sa.Text, nullable=False),
    sa.Column("since", Instant, nullable=False),
    sa.Column("acknowledged_at", Instant),
)
