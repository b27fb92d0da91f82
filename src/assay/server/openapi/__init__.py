"""The OpenAPI document and its page. Both describe the program and hold no data, so they need no key."""

from functools import cache

import msgspec
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import Route

from assay.server.openapi.document import build_document
from assay.server.replies import json_response

_NO_SCRIPTS = {"Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'"}


def openapi_routes(url: str) -> list[Route]:
    document = cache(lambda: build_document(url))

    @cache
    def page() -> str:
        from assay.server.openapi.page import render_page

        return render_page(document())

    def serve_document(request: Request) -> Response:
        return json_response(msgspec.json.encode(document()))

    def serve_page(request: Request) -> Response:
        return HTMLResponse(page(), headers=_NO_SCRIPTS)

    return [
        Route("/api/openapi.json", serve_document),
        Route("/api/docs", serve_page),
        Route("/api/docs/", serve_page),
    ]
