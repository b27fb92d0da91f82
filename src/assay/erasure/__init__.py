"""Deleting for good: erasing a user or a trace, retention, and deleting a project."""
