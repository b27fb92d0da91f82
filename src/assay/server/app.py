"""The ASGI application."""

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from assay.errors import AssayError
from assay.operations.services import Services
from assay.server.capture_routes import capture_routes
from assay.server.mcp.endpoint import mcp_routes
from assay.server.openapi import openapi_routes
from assay.server.operating import operating_routes
from assay.server.replies import error_response
from assay.server.rest import rest_routes
from assay.server.web import web_routes


def create_app(services: Services) -> Starlette:
    async def on_error(request: Request, failure: Exception) -> Response:
        return error_response(request, failure)

    return Starlette(
        # Routes are tried in order, so the busiest come first.
        routes=[
            *capture_routes(services.store),
            *operating_routes(services),
            *rest_routes(services),
            *mcp_routes(services),
            *openapi_routes(services.settings.url),
            *web_routes(services),
        ],
        exception_handlers=dict.fromkeys((AssayError, HTTPException, ClientDisconnect, Exception), on_error),
    )
