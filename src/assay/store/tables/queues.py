"""Work that waits: accepted events, jobs, and the count of what capture refused."""

import sqlalchemy as sa

from assay.store.tables import Instant, Serial, metadata, project_column

inbox = sa.Table(
    "inbox",
    metadata,
    sa.Column("id", Serial, primary_key=True),
    sa.Column("project_id", sa.Integer, nullable=False),
    sa.Column("received_at", sa.BigInteger, nullable=False),
    # Starts as `received_at`. A lease keeps its width, so SQLite rewrites one page and not the body.
    sa.Column("available_at", sa.BigInteger, nullable=False),
    sa.Column("event_count", sa.Integer, nullable=False),
    sa.Column("size", sa.Integer, nullable=False),
    sa.Column("body", sa.LargeBinary, nullable=False),
    sqlite_autoincrement=True,
)

jobs = sa.Table(
    "jobs",
    metadata,
    sa.Column("id", Serial, primary_key=True),
    sa.Column("kind", sa.Text, nullable=False),
    sa.Column("subject", sa.Text, nullable=False),
    sa.Column("key", sa.Text, nullable=False),
    sa.Column("long_key", sa.Text),  # if it is too long for PostgreSQL to index; `key` is then its digest
    sa.Column("project_id", sa.Integer, nullable=False),
    sa.Column("payload", sa.LargeBinary, nullable=False),
    sa.Column("run_at", sa.BigInteger, nullable=False),  # under a lease, when the lease ends
    sa.Column("lease", sa.Text),
    sa.Column("attempts", sa.Integer, nullable=False),
    sa.UniqueConstraint("kind", "subject", "key"),
    sa.Index(None, "kind", "subject", "run_at"),
    sqlite_autoincrement=True,
)

refusals = sa.Table(
    "refusals",
    metadata,
    project_column(primary_key=True),
    sa.Column("day", sa.Date, primary_key=True),
    sa.Column("reason", sa.Text, primary_key=True),
    sa.Column("total", sa.BigInteger, nullable=False),
    sa.Column("last_detail", sa.Text, nullable=False),
    sa.Column("last_at", Instant, nullable=False),
)
