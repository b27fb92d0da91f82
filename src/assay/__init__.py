"""Assay scores an LLM application's live traffic, and says what changed when it gets worse."""
