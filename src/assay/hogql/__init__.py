"""HogQL to ClickHouse SQL. The user's text is never passed on: it is parsed, checked and printed anew."""
