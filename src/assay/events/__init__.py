"""The event, its messages in one normal form, and its cost."""
