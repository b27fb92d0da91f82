"""The MCP SDK's server, over streamable HTTP. It keeps no session, so any machine can answer any request."""

from importlib.metadata import version
from typing import Any
from urllib.parse import urlsplit

import anyio
import mcp_types as types
from mcp import MCPError
from mcp.server import Server, ServerRequestContext
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.server.transport_security import TransportSecuritySettings
from starlette.types import Receive, Scope, Send

from assay.operations.context import Context
from assay.server.blocking import until_cancelled
from assay.server.mcp import tools
from assay.server.mcp.guide import INSTRUCTIONS, REFERENCES
from assay.server.rest import MAX_BODY_SIZE

_MARKDOWN = "text/markdown"


async def answer(context: Context, scope: Scope, receive: Receive, send: Send) -> None:
    public = urlsplit(context.services.settings.url)
    # A bearer key is always needed, so a rebound name gains nothing, and a proxy may send any Host.
    security = TransportSecuritySettings(
        validate_host=False,
        allowed_origins=[f"{public.scheme}://{public.netloc}", "http://127.0.0.1:*", "http://localhost:*"],
    )
    manager = StreamableHTTPSessionManager(
        _server,
        json_response=True,
        stateless=True,
        security_settings=security,
        max_request_body_size=MAX_BODY_SIZE,
        json_cancel_on_disconnect=True,
    )
    async with manager.run():
        await manager.handle_request({**scope, "assay": context}, receive, send)


def _context(call: ServerRequestContext[Any]) -> Context:
    assert call.request is not None
    context: Context = call.request.scope["assay"]
    return context


async def _list_tools(call: ServerRequestContext[Any], params: object) -> types.ListToolsResult:
    described = await anyio.to_thread.run_sync(tools.list_tools, _context(call).key)
    return types.ListToolsResult.model_validate({"tools": described})


async def _call_tool(
    call: ServerRequestContext[Any], params: types.CallToolRequestParams
) -> types.CallToolResult:
    result = await until_cancelled(
        lambda: tools.call_tool(_context(call), params.name, params.arguments or {})
    )
    structured: dict[str, Any] = {"structured_content": result.structured} if result.structured else {}
    return types.CallToolResult(
        content=[types.TextContent(text=result.text)], is_error=result.is_error, **structured
    )


async def _list_resources(call: object, params: object) -> types.ListResourcesResult:
    return types.ListResourcesResult(
        resources=[
            types.Resource(
                uri=each.uri,
                name=each.name,
                title=each.title,
                description=each.description,
                mime_type=_MARKDOWN,
            )
            for each in REFERENCES
        ]
    )


async def _list_templates(call: object, params: object) -> types.ListResourceTemplatesResult:
    return types.ListResourceTemplatesResult(resource_templates=[])


async def _read_resource(call: object, params: types.ReadResourceRequestParams) -> types.ReadResourceResult:
    for each in REFERENCES:
        if each.uri == params.uri:
            contents = types.TextResourceContents(uri=each.uri, mime_type=_MARKDOWN, text=each.read())
            return types.ReadResourceResult(contents=[contents])
    known = ", ".join(each.uri for each in REFERENCES)
    raise MCPError(types.INVALID_PARAMS, f"There is no such resource. These exist: {known}")


_server: Server[Any] = Server(
    "assay",
    title="Assay",
    version=version("assay"),
    instructions=INSTRUCTIONS,
    get_tool_input_schema=lambda name: None,  # no argument is mirrored in a header
    on_list_tools=_list_tools,
    on_call_tool=_call_tool,
    on_list_resources=_list_resources,
    on_list_resource_templates=_list_templates,
    on_read_resource=_read_resource,
)
