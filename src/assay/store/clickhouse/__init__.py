"""ClickHouse, embedded or as a server: its drivers, its tables, and the files that hold them."""
