"""What a user can do, each once. REST, MCP and the pages are thin adapters over this."""
