"""What nodes agree on: which stores and key belong together, and which copy of a uuid counts."""

import sqlalchemy as sa

from assay.store.tables import metadata

installation = sa.Table(
    "installation",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("paired", sa.Boolean, nullable=False),  # a ClickHouse holds this id
    sa.Column("restoring", sa.Boolean, nullable=False),
    sa.Column("key_check", sa.Text),  # opens with the secret key
    # A restored copy reaches nobody outside until it is told that it is the live one.
    sa.Column("standby", sa.Boolean, nullable=False, server_default=sa.false()),
    sa.Column("trusted_time", sa.BigInteger),  # the last reading of the clock that retention believed
)

uuid_claims = sa.Table(
    "uuid_claims",
    metadata,
    sa.Column("project_id", sa.Integer, primary_key=True),
    sa.Column("uuid", sa.Uuid(as_uuid=False), primary_key=True),
    sa.Column("variant", sa.BigInteger, nullable=False),  # a digest of the copy's timestamp and name
    sa.Column("claimed_at", sa.BigInteger, nullable=False, index=True),
)
