"""Keeps a caller for each key and model, and closes it once the key has been edited or deleted."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import datetime
from typing import NamedTuple

from assay.llm.budget import Budget
from assay.llm.caller import ModelCaller
from assay.llm.failures import NotReady
from assay.llm.keys import Keyring, ProviderKey, ProviderKeys
from assay.llm.requests import provider_message


class _Address(NamedTuple):
    project_id: int | None
    """None for a key from the environment, whose caller all projects share."""
    key: tuple[str, datetime | None]
    model: str


class CallerPool:
    def __init__(self, keys: ProviderKeys, budget: Budget) -> None:
        self._keys = keys
        self._budget = budget
        self._current: dict[_Address, ModelCaller] = {}
        self._holders = Counter[ModelCaller]()
        """The questions on each caller, and one more while it is current."""
        self._connecting = asyncio.Lock()

    @asynccontextmanager
    async def using(
        self, project_id: int, keyring: Keyring, key: ProviderKey, model: str
    ) -> AsyncIterator[ModelCaller]:
        address = _Address(project_id if key.source == "stored" else None, _edition(key), model)
        async with self._connecting:
            if (caller := self._current.get(address)) is None:
                await self._drop_outdated(project_id, keyring)
                caller = self._current[address] = await asyncio.to_thread(self._connect, key, model)
                self._holders[caller] = 1
            self._holders[caller] += 1
        try:
            yield caller
        finally:
            await self._release(caller)

    def _connect(self, key: ProviderKey, model: str) -> ModelCaller:
        from assay.llm.client import ModelClient

        secret = self._keys.secret(key)
        try:
            return ModelCaller(ModelClient(key, secret, model), self._budget, key.concurrency)
        except Exception as failure:
            detail = f"{model!r} cannot be used with {key.name!r}: {provider_message(failure, secret)}"
            raise NotReady("model_not_supported", detail) from None

    async def _drop_outdated(self, project_id: int, keyring: Keyring) -> None:
        editions = set(map(_edition, keyring.keys))
        for address in list(self._current):
            if address.project_id == project_id and address.key not in editions:
                await self._release(self._current.pop(address))

    async def _release(self, caller: ModelCaller) -> None:
        self._holders[caller] -= 1
        if not self._holders[caller]:
            del self._holders[caller]
            await caller.close()


def _edition(key: ProviderKey) -> tuple[str, datetime | None]:
    return key.id, key.updated_at
