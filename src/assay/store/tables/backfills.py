"""Backfills and how far each has come."""

import sqlalchemy as sa

from assay.store.tables import Instant, metadata

backfills = sa.Table(
    "backfills",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("evaluation_id", sa.ForeignKey("evaluations.id"), nullable=False, index=True),
    sa.Column("status", sa.Text, nullable=False),
    sa.Column("status_detail", sa.Text),
    sa.Column("target", sa.Text, nullable=False),
    sa.Column("window_start", Instant, nullable=False),
    sa.Column("window_end", Instant, nullable=False),
    sa.Column("conditions", sa.JSON, nullable=False),
    sa.Column("rerun_existing", sa.Boolean, nullable=False),
    sa.Column("total_count", sa.BigInteger, nullable=False),
    sa.Column("dispatched_count", sa.BigInteger, nullable=False),
    sa.Column("skipped_count", sa.BigInteger, nullable=False),
    sa.Column("cursor", sa.JSON, nullable=False),
    sa.Column("created_by", sa.Text, nullable=False),
    sa.Column("created_at", Instant, nullable=False),
    sa.Column("finished_at", Instant),
)
