"""Where data is kept: ClickHouse, the relational database, the inbox and the job queue."""
