"""Accepted events on their way to ClickHouse."""
