"""Users' own SQL: the tables that it can read, and running it for a project."""
