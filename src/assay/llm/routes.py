"""Keeps a route for each key and model, and closes it once the key has been edited or deleted."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import datetime
from typing import NamedTuple

from assay.llm.budget import Budget
from assay.llm.failures import NotReady
from assay.llm.keys import Keyring, ProviderKey, ProviderKeys
from assay.llm.requests import provider_message
from assay.llm.route import Route


class _Address(NamedTuple):
    project_id: int | None
    """None for a key from the environment, whose route all projects share."""
    key: tuple[str, datetime | None]
    model: str


class Routes:
    def __init__(self, keys: ProviderKeys, budget: Budget) -> None:
        self._keys, self._budget = keys, budget
        self._current: dict[_Address, Route] = {}
        self._holders = Counter[Route]()
        """The questions on each route, and one more while it is current."""
        self._connecting = asyncio.Lock()

    @asynccontextmanager
    async def using(
        self, project_id: int, keyring: Keyring, key: ProviderKey, model: str
    ) -> AsyncIterator[Route]:
        address = _Address(project_id if key.source == "stored" else None, _edition(key), model)
        async with self._connecting:
            if (route := self._current.get(address)) is None:
                await self._drop_outdated(project_id, keyring)
                route = self._current[address] = await asyncio.to_thread(self._connect, key, model)
                self._holders[route] = 1
            self._holders[route] += 1
        try:
            yield route
        finally:
            await self._release(route)

    def _connect(self, key: ProviderKey, model: str) -> Route:
        from assay.llm.client import Client

        secret = self._keys.secret(key)
        try:
            return Route(Client(key, secret, model), self._budget, key.concurrency)
        except Exception as failure:
            detail = f"{model!r} cannot be used with {key.name!r}: {provider_message(failure, secret)}"
            raise NotReady("model_not_supported", detail) from None

    async def _drop_outdated(self, project_id: int, keyring: Keyring) -> None:
        editions = set(map(_edition, keyring.keys))
        for address in list(self._current):
            if address.project_id == project_id and address.key not in editions:
                await self._release(self._current.pop(address))

    async def _release(self, route: Route) -> None:
        self._holders[route] -= 1
        if not self._holders[route]:
            del self._holders[route]
            await route.close()


def _edition(key: ProviderKey) -> tuple[str, datetime | None]:
    return key.id, key.updated_at
