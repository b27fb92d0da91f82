"""The routes that SDKs send events to. A 200 follows an fsync."""

import asyncio
import time
from collections.abc import Callable
from functools import partial

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from assay.capture import limits
from assay.capture.batch import Batch
from assay.capture.encoding import decompress
from assay.capture.posthog import V0_ANSWER, read_batch, v1_answer
from assay.errors import InvalidInput, NotAuthenticated, TooLarge
from assay.server.replies import bearer_token, json_response, read_body
from assay.store.refusals import count_refusals
from assay.store.store import Store
from assay.times import now_micros

V1_PATHS = ("/i/v1/ai/events", "/i/v1/analytics/events")
V0_PATHS = ("/batch", "/i/v0/ai/batch", "/i/v0/e", "/e", "/capture", "/track")

_SMALL_BODY = 1 << 20
"""Up to this, reading a body takes less time than handing it to a thread would save."""
_TOKEN_CACHE_SECONDS = 2


def capture_routes(store: Store) -> list[Route]:
    capture = Capture(store)
    endpoints = dict.fromkeys(V1_PATHS, capture.posthog_v1) | dict.fromkeys(V0_PATHS, capture.posthog_v0)
    # The SDKs follow no redirect that could join the two spellings.
    return [
        Route(path + slash, endpoint, methods=["POST"])
        for path, endpoint in endpoints.items()
        for slash in ("", "/")
    ]


class Capture:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._projects: dict[str, tuple[int, float]] = {}

    async def posthog_v1(self, request: Request) -> Response:
        batch = await self._accept(request, read_batch)
        return json_response(
            v1_answer(batch), headers={limits.MAX_EVENT_BYTES_HEADER: str(limits.MAX_EVENT_BYTES)}
        )

    async def posthog_v0(self, request: Request) -> Response:
        await self._accept(request, read_batch)
        return json_response(V0_ANSWER)

    async def _accept(self, request: Request, read: Callable[[bytes, int], Batch]) -> Batch:
        token = bearer_token(request)
        project_id = await self._project_of(token) if token else None
        try:
            batch = await self._read(request, read)
        except (InvalidInput, TooLarge) as failure:
            if project_id:
                await self._count(project_id, [(failure.code, failure.detail)])
            raise
        project_id = project_id or await self._project_of(batch.token)
        if batch.events:
            await asyncio.wrap_future(self._store.inbox.append(project_id, batch.events))
        if batch.refusals:
            await self._count(project_id, [(refusal.reason, refusal.detail) for refusal in batch.refusals])
        return batch

    async def _read(self, request: Request, read: Callable[[bytes, int], Batch]) -> Batch:
        body = await read_body(request, limits.MAX_BODY_BYTES)
        if encoding := request.headers.get("content-encoding"):
            body = await run_in_threadpool(decompress, body, encoding)
        parse = partial(read, body, now_micros())
        return parse() if len(body) <= _SMALL_BODY else await run_in_threadpool(parse)

    async def _project_of(self, token: str | None) -> int:
        if not token:
            raise NotAuthenticated("Send the project's token as a bearer token, or as `api_key` in the body.")
        if (known := self._projects.get(token)) and time.monotonic() < known[1]:
            return known[0]
        project_id = await run_in_threadpool(self._store.accounts.project_id_of, token)
        if project_id is None:
            raise NotAuthenticated("No project has this token. An API key (phx_...) cannot send events.")
        self._projects[token] = project_id, time.monotonic() + _TOKEN_CACHE_SECONDS
        return project_id

    async def _count(self, project_id: int, refused: list[tuple[str, str]]) -> None:
        await run_in_threadpool(count_refusals, self._store.database, project_id, refused)
