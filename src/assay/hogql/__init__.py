"""HogQL, compiled to ClickHouse SQL."""
