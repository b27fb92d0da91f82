"""MCP over stdio, for clients that start a command. Each request is passed on to a running server."""

from collections.abc import Awaitable, Callable
from importlib.metadata import version
from typing import Any, TypeVar

import anyio
import mcp_types as types
from mcp import MCPError
from mcp.server import Server, ServerRequestContext
from mcp.server.stdio import stdio_server
from pydantic import BaseModel

from assay.errors import AssayError
from assay.server.mcp.guide import INSTRUCTIONS

Result = TypeVar("Result", bound=BaseModel)
Post = Callable[[dict[str, Any]], dict[str, Any]]
"""Sends one JSON-RPC message to `/mcp`, and returns the answer."""


def serve_stdio(post: Post) -> None:
    def passed_on(result: type[Result]) -> Callable[[ServerRequestContext[Any], Any], Awaitable[Result]]:
        async def handle(call: ServerRequestContext[Any], _: Any) -> Result:
            params = {name: value for name, value in (call.params or {}).items() if name != "_meta"}
            message = {"jsonrpc": "2.0", "id": 1, "method": call.method, "params": params}
            return result.model_validate(await _ask(post, message))

        return handle

    server: Server[Any] = Server(
        "assay",
        title="Assay",
        version=version("assay"),
        instructions=INSTRUCTIONS,
        on_list_tools=passed_on(types.ListToolsResult),
        on_call_tool=passed_on(types.CallToolResult),
        on_list_resources=passed_on(types.ListResourcesResult),
        on_list_resource_templates=passed_on(types.ListResourceTemplatesResult),
        on_read_resource=passed_on(types.ReadResourceResult),
    )
    anyio.run(_run, server)


async def _run(server: Server[Any]) -> None:
    async with stdio_server() as (incoming, outgoing):
        await server.run(incoming, outgoing, server.create_initialization_options())


async def _ask(post: Post, message: dict[str, Any]) -> Any:
    try:
        answer = await anyio.to_thread.run_sync(post, message, abandon_on_cancel=True)
    except AssayError as failure:
        raise MCPError(types.INTERNAL_ERROR, failure.detail) from None
    if "error" in answer:
        raise MCPError(answer["error"]["code"], answer["error"]["message"])
    return answer["result"]
