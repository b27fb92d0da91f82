"""The HTTP app: capture, REST, MCP and pages."""
