"""Signing a browser in. A link and a cookie each hold a sealed key id, so revoking the key ends both."""

import secrets
from dataclasses import dataclass
from urllib.parse import urlencode, urlsplit

from starlette.requests import Request
from starlette.responses import Response

from assay.errors import InvalidInput
from assay.operations.services import Services
from assay.store.api_keys import ApiKey

SIGN_IN_PATH = "/sign-in"
LINK_SECONDS = 15 * 60
SESSION_SECONDS = 30 * 86_400


@dataclass(frozen=True)
class Session:
    key: ApiKey
    csrf_token: str


def sign_in_link(services: Services, key_id: str) -> str:
    """For 15 minutes, opening it signs a browser in with this key's rights."""
    token = services.store.vault.seal(f"link {key_id}")
    return f"{services.settings.url}{SIGN_IN_PATH}?{urlencode({'token': token.rstrip('=')})}"


def key_of_link(services: Services, token: str) -> ApiKey | None:
    # Terminals leave a closing `=` out of a clickable address, so the link has no padding.
    key_id = _unseal(services, "link", token + "=" * (-len(token) % 4), LINK_SECONDS)
    return services.store.keys.by_id(key_id) if key_id else None


class Cookies:
    """Sealed cookies. Each is sealed with its name, so none can stand in for another or for a link."""

    def __init__(self, services: Services, request: Request) -> None:
        self._services, self._request = services, request

    def session(self) -> Session | None:
        key_id, _, csrf_token = self.read("session", SESSION_SECONDS).partition(" ")
        key = self._services.store.keys.by_id(key_id) if key_id else None
        return Session(key, csrf_token) if key else None

    def start_session(self, response: Response, key: ApiKey) -> None:
        self.write(response, "session", f"{key.id} {secrets.token_urlsafe()}", SESSION_SECONDS)

    def read(self, name: str, seconds: int) -> str:
        sealed = self._request.cookies.get(self._full(name))
        return _unseal(self._services, name, sealed, seconds) if sealed else ""

    def write(self, response: Response, name: str, text: str, seconds: int) -> None:
        sealed = self._services.store.vault.seal(f"{name} {text}")
        response.set_cookie(self._full(name), sealed, seconds, secure=self._over_tls(), httponly=True)

    def clear(self, response: Response, name: str) -> None:
        response.delete_cookie(self._full(name), secure=self._over_tls(), httponly=True)

    def _full(self, name: str) -> str:
        # Browsers share cookies between the ports of a host, and a demo often runs beside a real server.
        return f"assay_{name}_{self._services.settings.port}"

    def _over_tls(self) -> bool:
        asked, public = self._request.url, urlsplit(self._services.settings.url)
        return asked.scheme == "https" or (public.scheme == "https" and public.hostname == asked.hostname)


def _unseal(services: Services, purpose: str, sealed: str, seconds: int) -> str:
    try:
        found, _, text = services.store.vault.open(sealed, seconds).partition(" ")
    except (InvalidInput, ValueError):
        return ""
    return text if found == purpose else ""
