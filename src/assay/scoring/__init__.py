"""Running evaluators on stored targets: for the queue, for backfills, and while a user waits."""
