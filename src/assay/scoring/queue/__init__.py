"""Works off the targets that live scoring has queued."""
