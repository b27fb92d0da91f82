"""Nodes agree on which copy of a uuid is stored."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.create_table(
        "uuid_claims",
        sa.Column("project_id", sa.Integer(), nullable=False),
        sa.Column("uuid", sa.Uuid(as_uuid=False), nullable=False),
        sa.Column("variant", sa.BigInteger(), nullable=False),
        sa.Column("claimed_at", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("project_id", "uuid", name=op.f("pk_uuid_claims")),
    )
    op.create_index(op.f("ix_uuid_claims_claimed_at"), "uuid_claims", ["claimed_at"], unique=False)
