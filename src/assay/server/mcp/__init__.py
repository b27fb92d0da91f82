"""MCP, made from the table of operations. The SDK is slow to import, so only `protocol` and `bridge` do."""
