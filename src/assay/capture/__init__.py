"""Wire formats and files, turned into events."""
