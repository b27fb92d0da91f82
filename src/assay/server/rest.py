"""The REST routes, made from the table of operations."""

from collections import defaultdict
from typing import Any

import msgspec
from pydantic import BaseModel
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import URL
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from assay.capture.limits import check_json_values
from assay.errors import InvalidInput, NotFound
from assay.operations.context import Context, authenticate
from assay.operations.operation import PROJECT_PREFIX, Operation, all_operations
from assay.operations.requests import Page
from assay.operations.services import Services
from assay.server.blocking import while_connected
from assay.server.bodies import read_body
from assay.server.replies import bearer_token, json_response
from assay.store.accounts.api_keys import ApiKey

MAX_BODY_SIZE = 32 << 20
_OLDER_PREFIX = "/api/environments/{project_id}/"


def rest_routes(services: Services) -> list[Route]:
    by_path: dict[str, dict[str, Operation[Any, Any]]] = defaultdict(dict)
    for operation in all_operations():
        for route in operation.routes:
            by_path[route.path][route.method] = operation
    # A fixed segment such as `overview` must be tried before `{id}`.
    paths = sorted(by_path, key=lambda path: [segment.startswith("{") for segment in path.split("/")])
    return [
        Route(spelling, _Endpoint(services, by_path[path]).answer, methods=list(by_path[path]))
        for path in paths
        for prefixed in dict.fromkeys([path, path.replace(PROJECT_PREFIX, _OLDER_PREFIX)])
        for spelling in (prefixed, prefixed.rstrip("/"))
    ]


def project_number(segment: str) -> int | None:
    """None stands for the key's own project."""
    if segment == "@current":
        return None
    if segment.isascii() and segment.isdigit() and len(segment) < 10:
        return int(segment)
    raise NotFound("A project is named by its number, or as @current.")


class _Endpoint:
    def __init__(self, services: Services, operations: dict[str, Operation[Any, Any]]) -> None:
        self._services, self._operations = services, operations

    async def answer(self, request: Request) -> Response:
        # Nobody without a key gets to fill the server's memory with bodies.
        key = await run_in_threadpool(authenticate, self._services, bearer_token(request))
        body = await read_body(request, MAX_BODY_SIZE, key.id)
        return await while_connected(request, lambda: self._run(request, key, body))

    def _run(self, request: Request, key: ApiKey, body: bytes) -> Response:
        operation = self._operations["GET" if request.method == "HEAD" else request.method]
        in_path = dict(request.path_params)
        context = Context.open(self._services, key, project_number(in_path.pop("project_id", "@current")))
        arguments = _query_arguments(request) | _body_arguments(body) | in_path
        reply: BaseModel | None = operation.call(context, arguments)
        if reply is None:
            return Response(status_code=operation.status)
        if isinstance(reply, Page) and request.method == "GET":
            _link_neighbours(reply, self._address(request), operation.request.parse(arguments))
        return json_response(reply.model_dump_json(by_alias=True).encode(), operation.status)

    def _address(self, request: Request) -> URL:
        """As the client can reach it: behind a proxy, the request itself names the inner host."""
        asked, settings = request.url, self._services.settings
        return URL(f"{settings.url}{asked.path}?{asked.query}") if settings.public_url else asked


def _query_arguments(request: Request) -> dict[str, Any]:
    given = {
        name: [value for value in request.query_params.getlist(name) if value]
        for name in request.query_params
    }
    return {name: values if len(values) > 1 else values[0] for name, values in given.items() if values}


def _body_arguments(body: bytes) -> dict[str, Any]:
    check_json_values(body)
    try:
        return msgspec.json.decode(body, type=dict[str, Any]) if body.strip() else {}
    except (ValueError, RecursionError) as failure:
        raise InvalidInput(f"The body must be a JSON object: {failure}", code="invalid_json") from None


def _link_neighbours(page: Page[Any], url: URL, asked: Any) -> None:
    limit, offset = asked.limit, asked.offset
    if offset + limit < page.count:
        page.next = str(url.include_query_params(limit=limit, offset=offset + limit))
    if offset:
        page.previous = str(url.include_query_params(limit=limit, offset=max(0, offset - limit)))
