"""Says which project sent a request, at little cost where none did."""

import asyncio
import math
import time
from concurrent.futures import ThreadPoolExecutor

from assay.capture import limits
from assay.capture.encoding import is_compressed, unpacked_pieces
from assay.capture.tokens import LONGEST_MATCH, find_project
from assay.runtime.memory import MEGABYTE
from assay.server.bodies import Body, in_thread
from assay.store.accounts.projects import TOKEN_CACHE_SECONDS, Accounts

_SECONDS_BETWEEN_READS = 0.1
_USUAL_BODY = 2 * MEGABYTE


class Tokens:
    """Keeps every project's token. Unknown ones share a read, which finds those that were just made."""

    def __init__(self, accounts: Accounts) -> None:
        self._accounts = accounts
        self._projects: dict[str, int] = {}
        self._read_at = -math.inf
        self._reading: asyncio.Task[None] | None = None
        self._reader = ThreadPoolExecutor(1, thread_name_prefix="tokens")
        # A thread each, so that no usual body waits while large ones are searched to their end.
        self._quick_searches = ThreadPoolExecutor(1, thread_name_prefix="tokens")
        self._whole_searches = ThreadPoolExecutor(1, thread_name_prefix="tokens")

    async def project_of(self, token: str | None) -> int | None:
        if not token:
            return None
        asked_at = time.monotonic()
        await self._read_since(asked_at - TOKEN_CACHE_SECONDS)
        if token not in self._projects:
            await self._read_since(asked_at)
        return self._projects.get(token)

    async def known_project_of(self, token: str | None) -> int | None:
        """Does not wait to learn whether the token is new."""
        await self._read_since(time.monotonic() - TOKEN_CACHE_SECONDS)
        return self._projects.get(token or "")

    async def project_named_in(self, body: Body, content_encoding: str) -> int | None:
        """Raises InvalidInput or TooLarge for a body that cannot be unpacked."""

        def search(most_bytes: int) -> int | None:
            return find_project(unpacked_pieces(body.open(), content_encoding), self._projects, most_bytes)

        asked_at = time.monotonic()
        await self._read_since(asked_at - TOKEN_CACHE_SECONDS)
        if not body.file and not is_compressed(content_encoding):
            text = await body.read()  # the SDKs put the token at its start or its end
            ends = [text[:LONGEST_MATCH], text[-LONGEST_MATCH:]]
            if project_id := find_project(ends, self._projects, 2 * LONGEST_MATCH):
                return project_id
        if project_id := await in_thread(self._quick_searches, lambda: search(_USUAL_BODY)):
            return project_id
        searched = self._projects
        await self._read_since(asked_at)
        if self._projects != searched and (
            project_id := await in_thread(self._quick_searches, lambda: search(_USUAL_BODY))
        ):
            return project_id
        return await in_thread(self._whole_searches, lambda: search(limits.MAX_BODY_BYTES + 1))

    async def _read_since(self, moment: float) -> None:
        while self._read_at < moment:
            if not self._reading or self._reading.done():
                self._reading = asyncio.create_task(self._read())
            await asyncio.shield(self._reading)

    async def _read(self) -> None:
        await asyncio.sleep(max(0, self._read_at + _SECONDS_BETWEEN_READS - time.monotonic()))
        began = time.monotonic()
        self._projects = await in_thread(self._reader, self._accounts.project_ids_by_token)
        self._read_at = began
