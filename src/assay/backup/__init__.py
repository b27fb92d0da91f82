"""A backup of a running node as one stream, and its restoring into either kind of store."""
