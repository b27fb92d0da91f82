"""`/mcp`: checks the key, picks the project, and loads the SDK on first use."""

from collections.abc import Awaitable, Callable

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.routing import Route
from starlette.types import Message, Receive, Scope, Send

from assay.errors import InvalidInput
from assay.operations.context import Context, authenticate
from assay.operations.services import Services
from assay.server.bodies import read_body
from assay.server.replies import bearer_token
from assay.server.rest import MAX_BODY_SIZE, project_number

Answer = Callable[[Context, Scope, Receive, Send], Awaitable[None]]


def mcp_routes(services: Services) -> list[Route]:
    return [Route(path, _McpEndpoint(services), methods=["POST"]) for path in ("/mcp", "/mcp/")]


class _McpEndpoint:
    def __init__(self, services: Services) -> None:
        self._services = services

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        context, answer = await run_in_threadpool(self._open, Request(scope))
        unread = [await read_body(Request(scope, receive), MAX_BODY_SIZE, context.key.id)]

        async def replay() -> Message:
            return {"type": "http.request", "body": unread.pop()} if unread else await receive()

        await answer(context, scope, replay, send)

    def _open(self, request: Request) -> tuple[Context, Answer]:
        key = authenticate(self._services, bearer_token(request))
        # A misspelt parameter must not put an agent to work on the first project.
        if request.query_params.keys() - {"project_id"}:
            raise InvalidInput("/mcp takes one parameter, as in /mcp?project_id=2.", code="unknown_field")
        context = Context.open(
            self._services, key, project_number(request.query_params.get("project_id", "@current"))
        )
        from assay.server.mcp.protocol import answer

        return context, answer
