"""The routes for whoever runs the server: health, metrics and backup. None of them answers with a model."""

from collections.abc import AsyncIterator, Generator

import anyio
from starlette.concurrency import iterate_in_threadpool, run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.routing import Route

from assay.errors import PermissionDenied
from assay.operations.context import authenticate
from assay.operations.services import Services
from assay.server.health import Health
from assay.server.replies import bearer_token
from assay.store.accounts.api_keys import Scope


def operating_routes(services: Services) -> list[Route]:
    health = Health(services)

    def authorize(request: Request, scope: Scope) -> None:
        key = authenticate(services, bearer_token(request))
        if not (key.allows(scope) and key.opens(None)):
            raise PermissionDenied(f"This needs a key for all projects with the scope {scope}.")

    def metrics(request: Request) -> Response:
        from assay.server.metrics import exposition

        authorize(request, "organization:read")
        return exposition(services)

    def backup(request: Request) -> Response:
        from assay.backup.snapshot import back_up

        authorize(request, "*")
        chunks = back_up(services.store)
        # The first chunk takes the snapshot, while a failure can still be the answer.
        return StreamingResponse(_closing(next(chunks), chunks), media_type="application/zstd")

    return [
        Route("/healthz", health.overall),
        Route("/readyz", health.ready),
        Route("/metrics", metrics),
        Route("/api/backup/", backup),
    ]


async def _closing(first: bytes, rest: Generator[bytes, None, None]) -> AsyncIterator[bytes]:
    try:
        yield first
        async for chunk in iterate_in_threadpool(rest):
            yield chunk
    finally:
        with anyio.CancelScope(shield=True):
            await run_in_threadpool(rest.close)
