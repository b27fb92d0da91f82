"""The `results` table: the one place that writes it, and the one that says how to read it."""
