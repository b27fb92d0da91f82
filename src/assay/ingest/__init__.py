"""From the inbox to ClickHouse: new events are scored, freed of duplicates, and written."""
