"""Recent erasures, by which results that were under way are turned back."""

import sqlalchemy as sa

from assay.store.tables import Serial, metadata, project_column

erasures = sa.Table(
    "erasures",
    metadata,
    sa.Column("id", Serial, primary_key=True),
    project_column(),
    sa.Column("field", sa.Text, nullable=False),  # distinct_id or trace_id
    sa.Column("digest", sa.Text, nullable=False),  # of its value, which may be personal itself
    sa.Column("erased_at", sa.BigInteger, nullable=False),
    sa.Index(None, "project_id", "erased_at"),
)
