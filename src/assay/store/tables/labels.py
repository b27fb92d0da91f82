"""People's labels on what an evaluation graded."""

import sqlalchemy as sa

from assay.store.tables import Instant, metadata

labels = sa.Table(
    "labels",
    metadata,
    sa.Column("evaluation_id", sa.ForeignKey("evaluations.id"), primary_key=True),
    sa.Column("target_id", sa.Text, primary_key=True),
    sa.Column("is_random", sa.Boolean, nullable=False),
    sa.Column("label", sa.Text),  # null: drawn for the queue, and not labelled yet
    sa.Column("blind_label", sa.Text),  # as it was before a review beside the evaluator's verdict
    sa.Column("note", sa.Text),
    sa.Column("created_by", sa.Text),
    sa.Column("created_at", Instant),
)
