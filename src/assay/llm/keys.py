"""Provider keys: those stored for a project, and those in the server's environment."""

import logging
import os
import uuid
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Annotated, Any, Literal, NamedTuple
from urllib.parse import urlsplit

import sqlalchemy as sa
from pydantic import AfterValidator, AliasChoices, Field, SecretStr, StringConstraints

from assay.errors import InvalidInput, NotFound
from assay.events.prices import Prices, list_prices
from assay.llm.failures import NotReady
from assay.llm.providers import PROVIDERS, known_provider
from assay.model import Editable, Model
from assay.store.accounts.projects import Name
from assay.store.database import Database
from assay.store.tables.providers import active_provider_keys, provider_keys
from assay.store.vault import Vault
from assay.times import now, now_micros

log = logging.getLogger(__name__)

KeyState = Literal["unknown", "ok", "invalid", "error"]


def _base_url(text: str) -> str:
    text = text.strip()
    parts = urlsplit(text)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError("Give a whole address, such as http://localhost:11434/v1")
    if "@" in parts.netloc or parts.query or parts.fragment or not text.isprintable():
        raise ValueError("The address may hold no credentials and no query. A secret goes into `api_key`")
    return text.rstrip("/").removesuffix("/chat/completions")


def _header_value(secret: SecretStr) -> SecretStr:
    text = secret.get_secret_value().strip()
    if len(text) > 8192 or not (text.isascii() and text.isprintable()):
        raise ValueError("A key is one line of ASCII characters. Copy it again")
    return SecretStr(text)


ProviderName = Annotated[str, AfterValidator(known_provider), Field(json_schema_extra={"enum": [*PROVIDERS]})]
BaseUrl = Annotated[str, StringConstraints(max_length=2000), AfterValidator(_base_url)]
Secret = Annotated[SecretStr, AfterValidator(_header_value)]


class TokenPrices(Model):
    """US dollars for a million tokens."""

    input: float = Field(ge=0, le=1e6)
    output: float = Field(ge=0, le=1e6)


class KeySettings(Editable):
    provider: ProviderName
    name: Name
    base_url: BaseUrl | None = Field(None, validation_alias=AliasChoices("base_url", "azure_endpoint"))
    """Needed for `openai_compatible` and `azure_openai`. The default is the provider's own address."""
    api_version: str | None = Field(None, pattern=r"^[\w.-]{1,40}$")
    """For Azure."""
    default_model: str | None = Field(None, min_length=1, max_length=200)
    """While this key is the active one, reports are written with this model and templates start with it."""
    concurrency: int = Field(16, ge=1, le=1000)
    """The most calls at once to one model, from each server."""
    timeout_seconds: float = Field(60, gt=0, le=1800)
    """For one call."""
    prices: TokenPrices | None = None
    """In place of list prices: for a model that is not listed, or zeros for your own machine."""

    def written(self) -> dict[str, Any]:
        """These fields as JSON, without a subclass's."""
        return self.model_dump(mode="json", include=set(KeySettings.model_fields))


class ProviderKey(KeySettings):
    id: str
    base_url: str
    source: Literal["stored", "environment"] = "stored"
    state: KeyState = "unknown"
    """`invalid`: the provider refused the key. `error`: it could not be asked, or has no credit left."""
    error_message: str | None = None
    api_key_masked: str | None = None
    created_by: str | None = None
    created_at: datetime | None = None
    updated_at: datetime | None = None
    last_used_at: datetime | None = None

    def require_valid(self) -> None:
        if self.state == "invalid":
            raise NotReady(
                "provider_key_invalid", f"{self.error_message} Replace the key, or validate it again."
            )


def prices_of(key: ProviderKey | None, provider: str, model: str, prompt_tokens: float) -> Prices | None:
    if key and key.prices:
        return Prices(key.prices.input / 1e6, key.prices.output / 1e6)
    seller = PROVIDERS[provider].seller if provider in PROVIDERS else ""
    return list_prices(model, seller, now_micros(), prompt_tokens)


class KeyHealth(NamedTuple):
    state: KeyState
    error_message: str | None = None


class Keyring(NamedTuple):
    """The keys that a project can use, stored ones first."""

    keys: Sequence[ProviderKey]
    active: ProviderKey | None
    """The chosen one, or else the first."""
    created_at: datetime | None
    updated_at: datetime | None

    def get(self, id: str) -> ProviderKey:
        if key := next((key for key in self.keys if key.id == id), None):
            return key
        raise NotFound(f"There is no provider key {id[:40]!r} in this project. List them to find its id.")

    def find(self, provider: str, pinned: str | None) -> ProviderKey | None:
        """The key that a judge uses: the pinned one, else the active one, else the provider's first."""
        suitable = (key for key in (self.active, *self.keys) if key and key.provider == provider)
        return next((key for key in suitable if not pinned or key.id == pinned), None)

    def key_for(self, provider: str, pinned: str | None) -> ProviderKey:
        if key := self.find(provider, pinned):
            return key
        if pinned:
            raise NotReady(
                "provider_key_deleted",
                f"This project has no {provider} key {pinned[:40]!r}. Change or remove `provider_key_id`.",
            )
        variables = PROVIDERS[provider].key_variables if provider in PROVIDERS else ()
        raise NotReady(
            "provider_key_required",
            f"This project has no key for {provider}. Add one on the settings page, with"
            " `assay providers add` or with POST llm_analytics/provider_keys/"
            + (f", or set {variables[0]} where the server runs." if variables else "."),
        )


class ProviderKeys:
    def __init__(self, database: Database, vault: Vault) -> None:
        self._database = database
        self._vault = vault
        self._environment = {key.id: (key, secret) for key, secret in _from_environment()}

    def of_project(self, project_id: int) -> Keyring:
        stored = provider_keys.select().where(provider_keys.c.project_id == project_id)
        chosen = active_provider_keys.select().where(active_provider_keys.c.project_id == project_id)
        with self._database.read() as connection:
            keys = [_key(row) for row in connection.execute(stored.order_by(provider_keys.c.created_at))]
            choice = connection.execute(chosen).first()
        keys += [key for key, _ in self._environment.values()]
        first = keys[0] if keys else None
        if choice is None:
            return Keyring(keys, first, None, None)
        active = next((key for key in keys if key.id == choice.key_id), first)
        return Keyring(keys, active, choice.created_at, choice.updated_at)

    def secret(self, key: ProviderKey) -> str:
        if key.source == "environment":
            return self._environment[key.id][1]
        # Only with the address that `key` has: a secret saved since may belong to another.
        row = self._database.first(provider_keys.select().where(provider_keys.c.id == key.id))
        if row is None or row.settings["base_url"] != key.base_url:
            raise NotReady("provider_key_deleted", f"The key {key.name!r} was just changed or deleted.", 0)
        try:
            return self._vault.open(row.sealed_secret) if row.sealed_secret else ""
        except InvalidInput as failure:
            raise NotReady("provider_key_invalid", failure.detail) from None

    def add(self, project_id: int, settings: KeySettings, secret: str, health: KeyHealth, author: str) -> str:
        id = str(uuid.uuid4())
        identity = {"id": id, "project_id": project_id, "created_by": author, "created_at": now()}
        self._database.change(provider_keys.insert().values(identity | self._row(settings, secret, health)))
        return id

    def replace(self, before: ProviderKey, settings: KeySettings, secret: str, health: KeyHealth) -> bool:
        """False, with nothing saved, if the key was edited since `before` was read."""
        row = self._row(settings, secret, health)
        return bool(self._database.change(provider_keys.update().where(_unchanged(before)).values(row)))

    def delete(self, id: str) -> None:
        self._database.change(provider_keys.delete().where(provider_keys.c.id == id))

    def record_use(self, key: ProviderKey, health: KeyHealth) -> None:
        """Does nothing to a key that was edited since it was read."""
        self._database.change(
            provider_keys.update().where(_unchanged(key)).values(last_used_at=now(), **health._asdict())
        )

    def activate(self, project_id: int, id: str) -> None:
        choice = {"key_id": id, "updated_at": now()}
        self._database.change(
            self._database.upsert(active_provider_keys)
            .values(project_id=project_id, created_at=now(), **choice)
            .on_conflict_do_update(index_elements=["project_id"], set_=choice)
        )

    def _row(self, settings: KeySettings, secret: str, health: KeyHealth) -> dict[str, Any]:
        return health._asdict() | {
            "settings": settings.written(),
            "sealed_secret": self._vault.seal(secret) if secret else None,
            "api_key_masked": _masked(secret),
            "updated_at": now(),
        }


def _unchanged(key: ProviderKey) -> sa.ColumnElement[bool]:
    return (provider_keys.c.id == key.id) & (provider_keys.c.updated_at == key.updated_at)


def usual_url(provider: str) -> str | None:
    """Where a key goes that names no address."""
    row = PROVIDERS[provider]
    given = os.environ.get(row.url_variable)
    try:
        return _base_url(given) if given else row.url
    except ValueError as failure:
        raise InvalidInput(f"The server's {row.url_variable} cannot be used. {failure}.") from None


def _from_environment() -> Iterator[tuple[ProviderKey, str]]:
    for name, provider in PROVIDERS.items():
        variable = next((each for each in provider.key_variables if os.environ.get(each, "").strip()), None)
        try:
            if variable and (url := usual_url(name)):
                secret = os.environ[variable].strip()
                version = os.environ.get("OPENAI_API_VERSION") if provider.protocol == "azure" else None
                fields = {
                    "id": f"environment-{name}",
                    "source": "environment",
                    "provider": name,
                    "name": variable,
                    "base_url": url,
                    "api_version": version or None,
                    "api_key_masked": _masked(secret),
                }
                yield ProviderKey.parse(fields), secret
        except InvalidInput as failure:
            log.warning("%s is left unused. %s", variable, failure)


def _masked(secret: str) -> str | None:
    if not secret:
        return None
    # Eight characters of a short secret would be most of it.
    return f"{secret[:4]}...{secret[-4:]}" if len(secret) > 15 else "****"


def _key(row: sa.Row[Any]) -> ProviderKey:
    columns = {name: value for name, value in row._mapping.items() if name in ProviderKey.model_fields}
    return ProviderKey(**row.settings, **columns)
