"""Signing a browser in. A link and a session each stand for an API key, so revoking the key ends both."""

import secrets
from dataclasses import dataclass
from urllib.parse import urlsplit

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from assay.errors import InvalidInput
from assay.operations.context import authenticate
from assay.operations.services import Services
from assay.server.replies import bearer_token
from assay.store.accounts.api_keys import ApiKey
from assay.store.accounts.sign_ins import LIFETIMES, SignIns

SIGN_IN_PATH = "/sign-in"
_SESSION_SECONDS = int(LIFETIMES["session"].total_seconds())


@dataclass(frozen=True)
class Session:
    key: ApiKey
    csrf_token: str


def sign_in_link(services: Services, key_id: str) -> str:
    """It signs one browser in with this key's rights, if that opens it within 15 minutes."""
    token = SignIns(services.store.database).create("link", key_id)
    return f"{services.settings.url}{SIGN_IN_PATH}?token={token}"


def link_routes(services: Services) -> list[Route]:
    """For `assay sign-in`. It needs no scope, since whoever holds a key can also paste it into the page."""

    def link_for(bearer: str | None) -> str:
        return sign_in_link(services, authenticate(services, bearer).id)

    async def create(request: Request) -> Response:
        return JSONResponse({"url": await run_in_threadpool(link_for, bearer_token(request))}, 201)

    return [Route(path, create, methods=["POST"]) for path in ("/api/sign_in_links", "/api/sign_in_links/")]


class Cookies:
    """Sealed cookies. Each is sealed with its name, so none can stand in for another."""

    def __init__(self, services: Services, request: Request) -> None:
        self._services = services
        self._request = request
        self._sign_ins = SignIns(services.store.database)

    def session(self) -> Session | None:
        secret, csrf_token = self._session_secrets()
        key = self._sign_ins.key_of("session", secret) if secret else None
        return Session(key, csrf_token) if key else None

    def start_session(self, response: Response, key: ApiKey) -> None:
        self._end_on_server()  # the new cookie replaces the old, whose session nobody could then sign out of
        secret = self._sign_ins.create("session", key.id)
        self.write(response, "session", f"{secret} {secrets.token_urlsafe()}", _SESSION_SECONDS)

    def end_session(self, response: Response) -> None:
        self._end_on_server()
        self.clear(response, "session")

    def read(self, name: str, seconds: int) -> str:
        sealed = self._request.cookies.get(self._full(name))
        return _unseal(self._services, name, sealed, seconds) if sealed else ""

    def write(self, response: Response, name: str, text: str, seconds: int) -> None:
        sealed = self._services.store.vault.seal(f"{name} {text}")
        response.set_cookie(self._full(name), sealed, seconds, secure=self._over_tls(), httponly=True)

    def clear(self, response: Response, name: str) -> None:
        response.delete_cookie(self._full(name), secure=self._over_tls(), httponly=True)

    def _session_secrets(self) -> tuple[str, str]:
        secret, _, csrf_token = self.read("session", _SESSION_SECONDS).partition(" ")
        return secret, csrf_token

    def _end_on_server(self) -> None:
        secret, _ = self._session_secrets()
        if secret:
            self._sign_ins.end("session", secret)

    def _full(self, name: str) -> str:
        # Browsers share cookies between the ports of a host, and a demo often runs beside a real server.
        return f"assay_{name}_{self._services.settings.port}"

    def _over_tls(self) -> bool:
        asked = self._request.url
        public = urlsplit(self._services.settings.url)
        return asked.scheme == "https" or (public.scheme == "https" and public.hostname == asked.hostname)


def _unseal(services: Services, purpose: str, sealed: str, seconds: int) -> str:
    try:
        found, _, text = services.store.vault.open(sealed, seconds).partition(" ")
    except (InvalidInput, ValueError):
        return ""
    return text if found == purpose else ""
