"""The routes that SDKs send events to. A 200 follows an fsync."""

import asyncio
import time
from collections.abc import Callable
from functools import partial

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from assay.capture import limits, otlp
from assay.capture.batch import Batch
from assay.capture.encoding import decompress
from assay.capture.posthog import read_batch, token_in, v0_answer, v1_answer
from assay.errors import InvalidInput, NotAuthenticated, TooLarge
from assay.events import prices
from assay.server.replies import bearer_token, json_response, read_body
from assay.store.accounts.projects import TOKEN_CACHE_SECONDS
from assay.store.refusals import count_refusals
from assay.store.store import Store
from assay.times import now_micros

Answer = Response | InvalidInput
"""An error, where a 200 would pass for "kept" although nothing was."""
Reader = Callable[[bytes, str], tuple[Batch, Answer]]
"""From a body and its content type to the events, and the answer to give once they are kept."""

_SMALL_BODY = 1 << 20
"""Up to this, reading a body takes less time than handing it to a thread would save."""

_NO_TOKEN = "Send the project's token as a bearer token, or as `api_key` in the body."
_UNKNOWN_TOKEN = "No project has this token. An API key (phx_...) cannot send events."


def _posthog_v1(body: bytes, content_type: str) -> tuple[Batch, Answer]:
    batch = read_batch(body, now_micros())
    # This protocol refuses by uuid within a 200, and the SDKs need that to send a large event again.
    if batch.is_all_refused and not any(refusal.uuid for refusal in batch.refusals):
        return batch, batch.failure()
    headers = {limits.MAX_EVENT_BYTES_HEADER: str(limits.MAX_EVENT_BYTES)}
    return batch, json_response(v1_answer(batch), headers=headers)


def _posthog_v0(body: bytes, content_type: str) -> tuple[Batch, Answer]:
    batch = read_batch(body, now_micros())
    return batch, batch.failure() if batch.is_all_refused else json_response(v0_answer(batch))


def _otlp_traces(body: bytes, content_type: str) -> tuple[Batch, Answer]:
    batch, reply, media_type = otlp.read_traces(body, content_type, now_micros())
    return batch, batch.failure() if batch.is_all_refused else Response(reply, media_type=media_type)


def _otlp_logs(body: bytes, content_type: str) -> tuple[Batch, Answer]:
    export = otlp.read_logs(body, content_type)
    return export.batch, Response(export.reply, media_type=export.media_type)


_PATHS: dict[Reader, tuple[str, ...]] = {
    _posthog_v1: ("/i/v1/ai/events", "/i/v1/analytics/events"),
    _otlp_traces: ("/v1/traces", "/i/v0/ai/otel"),
    _posthog_v0: ("/batch", "/i/v0/ai/batch", "/i/v0/e", "/e", "/capture", "/track"),
    _otlp_logs: ("/v1/logs",),
}


def capture_routes(store: Store) -> list[Route]:
    capture = Capture(store)
    # The SDKs follow no redirect that could join the two spellings.
    return [
        Route(path + slash, partial(capture.accept, read), methods=["POST"])
        for read, paths in _PATHS.items()
        for path in paths
        for slash in ("", "/")
    ]


async def _body_of(request: Request) -> bytes:
    body = await read_body(request, limits.MAX_BODY_BYTES)
    encoding = request.headers.get("content-encoding")
    return await run_in_threadpool(decompress, body, encoding) if encoding else body


async def _read(read: Reader, body: bytes, content_type: str) -> tuple[Batch, Answer]:
    if len(body) <= _SMALL_BODY and prices.are_loaded():
        return read(body, content_type)
    return await run_in_threadpool(read, body, content_type)


class Capture:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._projects: dict[str, tuple[int, float]] = {}

    async def accept(self, read: Reader, request: Request) -> Response:
        token = bearer_token(request)
        project_id = await self._project_of(token)
        body = b""
        try:
            body = await _body_of(request)
            batch, answer = await _read(read, body, request.headers.get("content-type", ""))
        except (InvalidInput, TooLarge) as failure:
            if project_id := project_id or await self._project_of(await run_in_threadpool(token_in, body)):
                await self._count(project_id, [(failure.code, failure.detail)])
            raise
        # A script with one client for everything sends an API key as the bearer, and the token in the body.
        if not (project_id := project_id or await self._project_of(batch.token)):
            raise NotAuthenticated(_UNKNOWN_TOKEN if token or batch.token else _NO_TOKEN)
        if batch.events:
            await asyncio.wrap_future(self._store.inbox.append(project_id, batch.events))
        if batch.refusals:
            await self._count(project_id, [(refusal.reason, refusal.detail) for refusal in batch.refusals])
        if isinstance(answer, InvalidInput):
            raise answer
        return answer

    async def _project_of(self, token: str | None) -> int | None:
        if not token:
            return None
        if (known := self._projects.get(token)) and time.monotonic() < known[1]:
            return known[0]
        project_id = await run_in_threadpool(self._store.accounts.project_id_of, token)
        if project_id:
            self._projects[token] = project_id, time.monotonic() + TOKEN_CACHE_SECONDS
        return project_id

    async def _count(self, project_id: int, refused: list[tuple[str, str]]) -> None:
        await run_in_threadpool(count_refusals, self._store.database, project_id, refused)
