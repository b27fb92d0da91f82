"""Reports, alerts, the messages that they make, and each message's deliveries."""

import sqlalchemy as sa

from assay.store.tables import Instant, metadata, project_column


def _subscription_columns() -> list[sa.Column]:  # type: ignore[type-arg]
    return [
        sa.Column("id", sa.Text, primary_key=True),
        project_column(),
        sa.Column("evaluation_id", sa.ForeignKey("evaluations.id"), nullable=False, index=True),
        sa.Column("definition", sa.JSON, nullable=False),  # with secrets masked
        sa.Column("sealed_targets", sa.JSON, nullable=False),  # by target id
        sa.Column("enabled", sa.Boolean, nullable=False),
        # Rises with every change, so that of two nodes that decide the same thing only one acts.
        sa.Column("revision", sa.Integer, nullable=False),
        sa.Column("created_by", sa.Text, nullable=False),
        sa.Column("created_at", Instant, nullable=False),
        sa.Column("updated_at", Instant, nullable=False),
    ]


reports = sa.Table(
    "reports",
    metadata,
    *_subscription_columns(),
    sa.Column("next_delivery_date", Instant),
    sa.Column("covered_until", Instant),  # where the last automatic period ended
)

alerts = sa.Table(
    "alerts",
    metadata,
    *_subscription_columns(),
    sa.Column("firing_since", Instant),
    sa.Column("memory", sa.JSON(none_as_null=True)),  # what the detector has seen
)

messages = sa.Table(
    "messages",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    project_column(),
    sa.Column("evaluation_id", sa.ForeignKey("evaluations.id"), nullable=False),
    sa.Column("source_id", sa.Text, nullable=False),  # the report or alert; for a notice, the evaluation
    sa.Column("kind", sa.Text, nullable=False),
    sa.Column("trigger", sa.Text),
    sa.Column("period_start", Instant, nullable=False),
    sa.Column("period_end", Instant, nullable=False),
    sa.Column("content", sa.JSON(none_as_null=True)),  # null until it is written
    sa.Column("quoted", sa.JSON, nullable=False),  # the targets that it quotes or that a model was shown
    sa.Column("erasures", sa.Integer, nullable=False),  # while it was being written
    sa.Column("created_at", Instant, nullable=False),
    sa.Index(None, "source_id", "created_at"),
)

deliveries = sa.Table(
    "deliveries",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("message_id", sa.ForeignKey("messages.id"), nullable=False, index=True),
    sa.Column("type", sa.Text, nullable=False),
    sa.Column("target", sa.Text, nullable=False),
    sa.Column("sealed_target", sa.Text),  # null once there is nothing more to try
    sa.Column("status", sa.Text, nullable=False),
    sa.Column("attempts", sa.Integer, nullable=False),
    sa.Column("error", sa.Text),
    sa.Column("delivered_at", Instant),
)

integrations = sa.Table(
    "integrations",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    project_column(),
    sa.Column("kind", sa.Text, nullable=False),
    sa.Column("display_name", sa.Text, nullable=False),
    sa.Column("sealed_token", sa.Text, nullable=False),
    sa.Column("created_by", sa.Text, nullable=False),
    sa.Column("created_at", Instant, nullable=False),
    sqlite_autoincrement=True,
)
