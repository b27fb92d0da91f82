"""The routes that SDKs send events to. A 200 follows an fsync."""

import asyncio
from collections import Counter
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from assay.capture import limits
from assay.capture.encoding import is_compressed, unpack_up_to
from assay.capture.request import Prepared, Protocol, RawRequest, least_room, prepare, warm_up
from assay.errors import InvalidInput, NotAuthenticated, TooLarge
from assay.operations.services import Services
from assay.runtime.memory import MEGABYTE, SCRATCH, beyond_the_budget, give_back_free_memory
from assay.runtime.turns import Account
from assay.runtime.worker_process import WorkerDied
from assay.runtime.workers import Length
from assay.server.bodies import Bodies, Body, granted, in_thread
from assay.server.capture_tokens import Tokens
from assay.server.replies import bearer_token
from assay.store.refusals import count_refusals

_PATHS: dict[Protocol, tuple[str, ...]] = {
    "posthog_v1": ("/i/v1/ai/events", "/i/v1/analytics/events"),
    "otlp_traces": ("/v1/traces", "/i/v0/ai/otel"),
    "posthog_v0": ("/batch", "/i/v0/ai/batch", "/i/v0/e", "/e", "/capture", "/track"),
    "otlp_logs": ("/v1/logs",),
}

_SMALL_BODY = 32 << 10
"""Unpacked. A hand-over to a worker costs as much as parsing 25 KB of spans, or 90 KB of an SDK's events."""
_ROOM_OF_A_SMALL_BODY = 4 * MEGABYTE
_USUAL_COMPRESSION = 5
_ROOM_OF_A_SHORT_TASK = 12 * MEGABYTE

_NO_PROJECT = (
    "No project has this request's token, or it has none. Send the capture token as a bearer token, or to"
    " PostHog's paths as `api_key` in the JSON body. An API key (phx_...) cannot send events. If the body is"
    " compressed, name the method in Content-Encoding."
)


class Capture:
    """It uses none of the threads that serve the API, so nothing that waits there can hold it up."""

    def __init__(self, services: Services, bodies: Bodies) -> None:
        self._store, self._workers, self._memory = services.store, services.workers, services.memory
        self._bodies, self._clock = bodies, services.eraser.clock
        self._tokens = Tokens(services.store.accounts)
        self._threads = ThreadPoolExecutor(4, thread_name_prefix="capture")
        self._warming_up: Future[None] | None = None

    def routes(self) -> list[Route]:
        # The SDKs follow no redirect that could join the two spellings.
        return [
            Route(path + slash, partial(self.accept, protocol), methods=["POST"])
            for protocol, paths in _PATHS.items()
            for path in paths
            for slash in ("", "/")
        ]

    def warm_up(self) -> Future[None]:
        self._warming_up = self._warming_up or self._threads.submit(warm_up)
        return self._warming_up

    async def accept(self, protocol: Protocol, request: Request) -> Response:
        bearer = bearer_token(request)
        # A script with one client for everything sends an API key as the bearer, and the token in the body.
        if bearer and bearer.startswith("phx_"):
            project_id = await self._tokens.known_project_of(bearer)
        else:
            project_id = await self._tokens.project_of(bearer)
        if not project_id and protocol in ("otlp_traces", "otlp_logs"):
            raise NotAuthenticated(_NO_PROJECT)

        with ExitStack() as until_kept:
            prepared = await self._receive(protocol, request, project_id, until_kept)
            project_id = project_id or await self._tokens.project_of(prepared.token)
            if not project_id:
                raise NotAuthenticated(_NO_PROJECT)
            if prepared.entries:
                await asyncio.wrap_future(self._store.inbox.appender.append(project_id, prepared.entries))
                prepared.entries.clear()

        if prepared.refused:
            await self._count(project_id, prepared.refused, prepared.details)
        if isinstance(answer := prepared.answer, InvalidInput):
            raise answer
        return Response(answer.body, headers=answer.headers, media_type=answer.media_type)

    async def _receive(
        self, protocol: Protocol, request: Request, project_id: int | None, until_kept: ExitStack
    ) -> Prepared:
        encoding = request.headers.get("content-encoding", "")
        try:
            async with self._bodies.receive(request, limits.MAX_BODY_BYTES, project_id) as body:
                project_id = project_id or await self._tokens.project_named_in(body, encoding)
                if not project_id:
                    raise NotAuthenticated(_NO_PROJECT)
                content_type = request.headers.get("content-type", "")
                head = RawRequest(protocol, b"", encoding, content_type, self._clock.time_of_arrival())
                prepared = await self._prepare_if_small(head, body)
                return prepared or await self._prepare_in_worker(head, body, project_id, until_kept)
        except (InvalidInput, TooLarge) as failure:
            if project_id:
                await self._count(project_id, Counter([failure.code]), {failure.code: failure.detail})
            raise

    async def _prepare_if_small(self, head: RawRequest, body: Body) -> Prepared | None:
        if body.size > _SMALL_BODY or body.file:
            return None
        unpacked = unpack_up_to(body.open(), head.content_encoding, _SMALL_BODY)
        if unpacked is None:
            return None
        work = partial(prepare, head._replace(body=unpacked, content_encoding=""), _ROOM_OF_A_SMALL_BODY)
        # Until the prices are loaded, the work may have to wait for them, and the event loop must not.
        prepared = work() if self.warm_up().done() else await in_thread(self._threads, work)
        return prepared if isinstance(prepared, Prepared) else None

    async def _prepare_in_worker(
        self, head: RawRequest, body: Body, project_id: int, until_kept: ExitStack
    ) -> Prepared:
        """Starts with a guess of the memory. A body that needs more gives it back, and lines up again."""
        most = self._memory.largest_body
        growth = _USUAL_COMPRESSION if is_compressed(head.content_encoding) else 1
        needed = least_room(body.size, body.size)
        room = least_room(body.size, min(growth * body.size, limits.MAX_BODY_BYTES))
        while needed <= most + SCRATCH:
            if room > self._memory.capture.most // 2:
                room = most  # no second body of its size would fit beside it, and it need not ask again
            with ExitStack() as held:
                held.enter_context(await granted(self._memory.capture, room, project_id))
                if room > _ROOM_OF_A_SHORT_TASK:
                    held.callback(self._threads.submit, give_back_free_memory)
                outcome = await self._run(head._replace(body=await body.read()), project_id, room)
                if isinstance(outcome, Prepared):
                    until_kept.push(held.pop_all())
                    return outcome
            needed = outcome
            room = max(needed, room + room // 2)
        raise beyond_the_budget("This request", needed, most + SCRATCH, "Send smaller batches")

    async def _run(self, sent: RawRequest, project_id: int, room: int) -> Prepared | int:
        length: Length = "short" if room <= _ROOM_OF_A_SHORT_TASK else "long"
        try:
            return await self._workers.run(
                Account(project_id, "capture"), length, prepare, sent, room + SCRATCH
            )
        except WorkerDied:
            raise TooLarge(
                "Each worker that read this request crashed, hung or ran out of memory, and no event was"
                " stored. Send smaller batches, or give the server more memory.",
                code="worker_died",
            ) from None

    async def _count(self, project_id: int, refused: Counter[str], details: Mapping[str, str]) -> None:
        await in_thread(
            self._threads, lambda: count_refusals(self._store.database, project_id, refused, details)
        )
