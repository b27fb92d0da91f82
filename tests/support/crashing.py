"""What a client does when a crash has cost it an answer."""

from datetime import UTC, datetime


def stamped_anew(batch):
    """As from a client that gives every other event a new timestamp at each try."""
    now = datetime.now(UTC).isoformat()
    return [event | {"timestamp": now} if position % 2 else event for position, event in enumerate(batch)]
