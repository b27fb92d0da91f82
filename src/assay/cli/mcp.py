"""`assay mcp`."""

from dataclasses import replace
from typing import Any

from assay.cli.client import DEFAULT, Client


def mcp(*, client: Client = DEFAULT) -> None:
    """Speak MCP over stdio, as a bridge to a running server."""
    from assay.server.mcp.bridge import serve_stdio

    def post(message: dict[str, Any]) -> Any:
        # An agent's session outlives a server, so each request looks for the server anew.
        fresh = replace(client)
        with fresh.http:
            return fresh.request(
                "POST",
                "/mcp",
                json=message,
                params={"project_id": client.project or "@current"},
                headers={"Accept": "application/json, text/event-stream"},
            )

    serve_stdio(post)
