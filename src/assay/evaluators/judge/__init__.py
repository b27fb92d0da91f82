"""A model grades the target against the author's prompt."""
