"""Provider keys, model calls, approval and the spending cap."""
