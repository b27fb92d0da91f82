"""A client of the capture routes that costs little CPU."""

import http.client
import time
from collections import Counter
from contextlib import suppress
from typing import NamedTuple

from tests.support.servers import PROJECT_TOKEN


class Wire(NamedTuple):
    path: str
    content_type: str


SDK = Wire("/i/v1/ai/events", "application/json")
OTLP = Wire("/v1/traces", "application/x-protobuf")

# In place of a status: the server hung up and its answer was lost, or it never answered.
CLOSED, TIMED_OUT = "closed", "timed out"
_PATIENCE_SECONDS = 900


class Sender:
    """One connection, for one thread."""

    def __init__(self, port, wire, token=PROJECT_TOKEN, gzipped=False, timeout=_PATIENCE_SECONDS):
        self.answers = Counter()
        self._connection = http.client.HTTPConnection("127.0.0.1", port, timeout=timeout)
        self._path = wire.path
        self._headers = {"Content-Type": wire.content_type}
        if token:
            self._headers["Authorization"] = f"Bearer {token}"
        if gzipped:
            self._headers["Content-Encoding"] = "gzip"
        self._retry_after = 1.0
        self._reply = b""

    def send(self, body, expected=200):
        """Tries again as an SDK does, while the server is too busy."""
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while (status := self.try_once(body)) in (503, CLOSED) and time.monotonic() < deadline:
            time.sleep(self._retry_after)
        assert status == expected, f"Capture answered {status}: {self._reply[:300]!r}"

    def try_once(self, body):
        """Returns the status."""
        # A server that refuses a large body may answer and hang up before it has read all of it.
        with suppress(BrokenPipeError, ConnectionResetError):
            self._connection.request("POST", self._path, body, self._headers)
        try:
            reply = self._connection.getresponse()
            status, self._reply = reply.status, reply.read()
            self._retry_after = float(reply.getheader("Retry-After", "1"))
        except ConnectionError:
            status, self._reply = CLOSED, b""
        except TimeoutError:
            status, self._reply = TIMED_OUT, b""
        if status != 200:
            self._connection.close()  # the next request opens a new one
        self.answers[status] += 1
        return status
