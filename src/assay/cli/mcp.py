"""`assay mcp`."""

from dataclasses import asdict
from typing import Any

from assay.cli.client import DEFAULT, AgentClient, Client


def mcp(*, client: Client = DEFAULT) -> None:
    """Speak MCP over stdio, as a bridge to a running server.

    Without ASSAY_API_KEY, the agent can read, and change evaluations and their reports.
    """
    from assay.server.mcp.bridge import serve_stdio

    def post(message: dict[str, Any]) -> Any:
        # An agent's session outlives a server, so each request looks for the server anew.
        fresh = AgentClient(**asdict(client))
        with fresh.http:
            return fresh.request(
                "POST",
                "/mcp",
                json=message,
                params={"project_id": client.project or "@current"},
                headers={"Accept": "application/json, text/event-stream"},
            )

    serve_stdio(post)
