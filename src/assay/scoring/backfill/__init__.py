"""Scores stored traffic: the record of a backfill, its estimate, and the job that does it."""
