"""Work that waits: accepted events, jobs, and the count of what capture refused."""

import sqlalchemy as sa

from assay.store.tables import Instant, Serial, metadata, project_column

inbox = sa.Table(
    "inbox",
    metadata,
    sa.Column("id", Serial, primary_key=True),
    sa.Column("project_id", sa.Integer, nullable=False),
    sa.Column("received_at", sa.BigInteger, nullable=False),
    # `received_at` until it is first claimed, then the end of its lease or pause, or SET_ASIDE. All have the
    # same width, so SQLite rewrites one page and not the body.
    sa.Column("available_at", sa.BigInteger, nullable=False),
    sa.Column("event_count", sa.Integer, nullable=False),
    sa.Column("size", sa.Integer, nullable=False),
    sa.Column("body", sa.LargeBinary, nullable=False),
    sa.Index(None, "project_id", "id"),
    sqlite_autoincrement=True,
)

SET_ASIDE = 2**62
IS_SET_ASIDE = inbox.c.available_at == SET_ASIDE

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
