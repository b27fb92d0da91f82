"""The ASGI application."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from assay.errors import AssayError
from assay.operations.services import Services
from assay.server.blocking import WithCaller
from assay.server.bodies import Bodies
from assay.server.capture_routes import Capture
from assay.server.mcp.endpoint import mcp_routes
from assay.server.openapi import openapi_routes
from assay.server.operating import operating_routes
from assay.server.replies import error_response
from assay.server.rest import rest_routes
from assay.server.web import web_routes


def create_app(services: Services) -> Starlette:
    async def on_error(request: Request, failure: Exception) -> Response:
        return error_response(request, failure)

    bodies = Bodies(services.store.folder.path)
    capture = Capture(services, bodies)

    @asynccontextmanager
    async def lifespan(app: Starlette) -> AsyncIterator[None]:
        asyncio.get_running_loop().call_later(1, capture.warm_up)  # not at once, which would slow the start
        yield

    app = Starlette(
        # Routes are tried in order, so the busiest come first.
        routes=[
            *capture.routes(),
            *operating_routes(services),
            *rest_routes(services),
            *mcp_routes(services),
            *openapi_routes(services.settings.url),
            *web_routes(services),
        ],
        exception_handlers=dict.fromkeys((AssayError, HTTPException, ClientDisconnect, Exception), on_error),
        lifespan=lifespan,
        middleware=[Middleware(WithCaller)],
    )
    app.state.bodies = bodies
    app.state.api_memory = services.memory.api
    return app
