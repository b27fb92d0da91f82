"""Ends the connections of clients that stop sending their request or reading their reply.

uvicorn limits only the pause between two requests. This lies below the routes, so it holds for all of them.
"""

import asyncio
from typing import Any, Literal

import msgspec
from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol

from assay.errors import AssayError
from assay.server.replies import error_fields

MIN_BYTES_PER_SECOND = 1000
MAX_HEAD_BYTES = 1 << 20

Awaited = Literal["request", "reading"]


class RequestTimeout(AssayError):
    status, type, default_code = 408, "invalid_request", "request_timeout"


class HeadTooLarge(AssayError):
    status, type, default_code = 431, "invalid_request", "too_large"


class WatchedConnection(HttpToolsProtocol):
    """Looks every `patience` seconds, and gives up on a client that has kept it waiting since the last look.

    The limit is on speed and not on total time, so a large upload over a slow line gets through. The time
    that the server itself takes never counts.
    """

    def __init__(self, *, patience: float, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._patience = patience
        self._awaited_before: Awaited | None = None
        self._head_size = 0

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._begin_period()

    def connection_lost(self, exc: Exception | None) -> None:
        self._next_look.cancel()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        self._received += len(data)
        self._head_size += len(data)
        super().data_received(data)
        if self._head_size > MAX_HEAD_BYTES:
            self._refuse(HeadTooLarge(f"The request's headers are over {MAX_HEAD_BYTES >> 20} MiB."))

    def on_message_begin(self) -> None:
        self._awaited_before = None  # each request gets its own time
        super().on_message_begin()

    def on_body(self, body: bytes) -> None:
        self._head_size = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._head_size = 0
        super().on_message_complete()

    def on_response_complete(self) -> None:
        self._awaited_before = None  # each reply gets its own time
        super().on_response_complete()

    def resume_writing(self) -> None:
        self._awaited_before = None  # the client has read what was waiting
        super().resume_writing()

    def _begin_period(self) -> None:
        self._awaited_before = self._awaited()
        self._received = 0
        self._unsent_before = self.transport.get_write_buffer_size()
        self._next_look: asyncio.TimerHandle = self.loop.call_later(self._patience, self._look)

    def _awaited(self) -> Awaited | None:
        """What the client owes just now."""
        if self.transport.get_write_buffer_size():
            return "reading"
        if self.timeout_keep_alive_task:  # between two requests
            return None
        if (cycle := self.cycle) and not cycle.response_complete:
            is_held_back = self.flow.read_paused or self.pipeline or cycle.waiting_for_100_continue
            if is_held_back or not cycle.more_body:
                return None
        return "request"

    def _look(self) -> None:
        still_awaited = self._awaited_before if self._awaited_before == self._awaited() else None
        if still_awaited == "reading" and self.transport.get_write_buffer_size() == self._unsent_before:
            self.transport.abort()  # closing would wait for the reply to be read
        elif still_awaited == "request" and self._received < MIN_BYTES_PER_SECOND * self._patience:
            detail = (
                f"The request came at under {MIN_BYTES_PER_SECOND:,} bytes a second"
                f" for {self._patience:g} seconds. Send it again."
            )
            self._refuse(RequestTimeout(detail))
        self._begin_period()

    def _refuse(self, error: AssayError) -> None:
        # A client that has asked nothing would take the error for the answer to its next request.
        is_answered = self.cycle and self.cycle.scope is self.scope and self.cycle.response_started
        if self.scope and not is_answered and not self.transport.is_closing():
            body = msgspec.json.encode(error_fields(error))
            head = (
                f"content-type: application/json\r\ncontent-length: {len(body)}\r\nconnection: close\r\n\r\n"
            )
            self.transport.write(STATUS_LINE[error.status] + head.encode() + body)
        self.transport.close()
