"""The HTTP client that commands share. A command takes `*, client: Client = DEFAULT`, and so its options."""

import os
import re
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any
from urllib.parse import quote

from cyclopts import Parameter

from assay.cli import local
from assay.cli.output import Column, print_json, say, table
from assay.errors import (
    AssayError,
    InvalidInput,
    NotAuthenticated,
    NotFound,
    PermissionDenied,
    TooLarge,
    Unavailable,
)

if TYPE_CHECKING:
    import httpx2

DEFAULT_URL = "http://127.0.0.1:8000"
_PAGE_SIZE = 1000
_SHORTEST_ID = 8
_ERRORS = {
    error.status: error
    for error in (InvalidInput, NotAuthenticated, PermissionDenied, NotFound, TooLarge, Unavailable)
}


class NoServer(Unavailable):
    default_code = "no_server"


@Parameter(name="*", group="Connection and output")
@dataclass(frozen=True)
class Client:
    """A path without a leading slash lies under the project. A refusal is raised as the server's own error.

    Parameters
    ----------
    url
        The server's address, by default the one on this machine. Its key is read from ASSAY_API_KEY.
    project
        The project's number. The default is the key's own project, or the first.
    data
        The data folder of a server on this machine, in place of its address.
    json
        Print the server's reply as JSON.
    """

    url: Annotated[str | None, Parameter(env_var="ASSAY_URL")] = None
    project: Annotated[str | None, Parameter(env_var="ASSAY_PROJECT")] = None
    data: Annotated[Path | None, Parameter(env_var="ASSAY_DATA")] = None
    json: Annotated[bool, Parameter(show_default=False)] = False

    def get(self, path: str, **query: Any) -> Any:
        return self.request("GET", path, params=_given(query))

    def post(self, path: str, **body: Any) -> Any:
        return self.request("POST", path, json=_given(body))

    def patch(self, path: str, **body: Any) -> Any:
        return self.request("PATCH", path, json=_given(body))

    def delete(self, path: str, **query: Any) -> Any:
        return self.request("DELETE", path, params=_given(query))

    def all(self, path: str, **query: Any) -> list[Any]:
        """The items of every page."""
        items: list[Any] = []
        while True:
            page = self.get(path, limit=_PAGE_SIZE, offset=len(items), **query)
            items += page["results"]
            if not page["results"] or len(items) >= page["count"]:
                return items

    def request(self, method: str, path: str, **options: Any) -> Any:
        """The reply's JSON, or None without a body. `options` are httpx's."""
        response = self.send(method, path, **options)
        try:
            return response.json() if response.content else None
        except ValueError:
            raise self._not_assay(response) from None

    def send(self, method: str, path: str, *, stream: bool = False, **options: Any) -> "httpx2.Response":
        """With `stream`, the caller reads the body and closes the response."""
        import httpx2

        prefix = "" if path.startswith("/") else f"/api/projects/{segment(self.project or '@current')}/"
        try:
            request = self.http.build_request(method, prefix + path, **options)
        except (ValueError, httpx2.InvalidURL) as failure:
            raise InvalidInput(f"An argument cannot be sent: {failure}.") from None
        try:
            response = self.http.send(request, stream=stream)
        except httpx2.TransportError as failure:
            raise _no_server(self.address, str(failure) or type(failure).__name__) from None
        if not response.is_success:
            response.read()
            raise self._refusal(response)
        return response

    def show(self, reply: Any, for_people: Callable[[Any], None]) -> None:
        (print_json if self.json else for_people)(reply)

    def show_list(self, rows: list[Any], columns: Mapping[str, Column], empty: str = "None.") -> None:
        """As JSON, a whole list has the shape of a page."""
        self.show({"count": len(rows), "results": rows}, lambda _: table(rows, columns, empty))

    def show_page(self, page: dict[str, Any], columns: Mapping[str, Column], empty: str = "None.") -> None:
        self.show(page, lambda _: table(page["results"], columns, empty))

    def show_done(self, message: str) -> None:
        """For a reply without a body."""
        self.show({"ok": True}, lambda _: say(message))

    def wait_until_stored(self, seconds: float) -> int:
        """Wait for the events that were accepted before now. Gives the backlog if time runs out, else 0."""
        began = time.monotonic()
        while True:
            waited = time.monotonic() - began
            status = self.get("capture_status/")
            # The age is rounded to a tenth. What has waited less than this call came later.
            if not status["waiting_events"] or status["oldest_waiting_seconds"] + 0.1 < waited:
                return 0
            if waited >= seconds:
                return int(status["waiting_events"])
            time.sleep(0.1)

    def evaluation(self, name: str, *, deleted: bool = False) -> dict[str, Any]:
        return choose(self.all("evaluations/", deleted=deleted), name, "evaluation")

    def evaluation_path(self, evaluation: str, path: str = "") -> str:
        """A path under the evaluation of this name or id."""
        return f"evaluations/{self.evaluation(evaluation)['id']}/{path}"

    @property
    def address(self) -> str:
        return str(self.http.base_url).rstrip("/")

    @cached_property
    def http(self) -> "httpx2.Client":
        import httpx2

        key = os.environ.get("ASSAY_API_KEY", "").strip()
        here = self._local_server()
        url = here.url if here else self.url or DEFAULT_URL
        key = key or (self._key_of(here) if here else "")
        if not re.match("https?://[^/:]", url):
            raise InvalidInput(f"{url!r} is not an address. Write it as http://host:port or https://host.")
        if not (key.isascii() and key.isprintable()):
            raise NotAuthenticated("ASSAY_API_KEY holds characters that no key has. Copy the key again.")
        try:
            return httpx2.Client(
                base_url=url,
                headers={"Authorization": f"Bearer {key}"} if key else {},
                timeout=httpx2.Timeout(600, connect=5),
                # A proxy named in the environment must not get a key that is meant for this machine.
                trust_env=not here and httpx2.URL(url).host not in ("127.0.0.1", "localhost", "::1"),
            )
        except httpx2.InvalidURL as failure:
            raise InvalidInput(f"{url!r} is not an address: {failure}.") from None

    def _key_of(self, server: local.LocalServer) -> str:
        return server.key

    def _local_server(self) -> local.LocalServer | None:
        servers = local.running(self.data)
        if self.url:
            return next((server for server in servers if server.url == self.url.rstrip("/")), None)
        if len(servers) > 1:
            choices = ", ".join(f"{server.url} ({server.data})" for server in servers)
            raise InvalidInput(f"Several servers run on this machine: {choices}. Choose one with --url.")
        if self.data and not servers:
            raise NoServer(f"No server is running on {self.data}. Start it: assay serve --data {self.data}")
        return servers[0] if servers else None

    def _refusal(self, response: "httpx2.Response") -> AssayError:
        try:
            body = response.json()
            detail = body["detail"]
            code = body["code"]
            attr = body["attr"]
        except (ValueError, KeyError, TypeError):
            return self._not_assay(response)
        if response.status_code == 401:
            detail = detail if "authorization" in self.http.headers else f"{self.address} needs a key."
            detail += " Set ASSAY_API_KEY. On the server's machine, `assay keys recover` makes a new key."
        return _ERRORS.get(response.status_code, AssayError)(detail, code=code, attr=attr)

    def _not_assay(self, response: "httpx2.Response") -> NoServer:
        moved = f", and points to {response.headers['location']}" if response.has_redirect_location else ""
        return _no_server(self.address, f"what is there answers {response.status_code}{moved}")


class AgentClient(Client):
    """Acts for an AI agent. Where no key is given, it gets an agent's scopes and not every scope."""

    def _key_of(self, server: local.LocalServer) -> str:
        return server.agent_key


DEFAULT = Client()


def choose(items: list[dict[str, Any]], name: str, kind: str) -> dict[str, Any]:
    """The one item with this id or name. A name in another letter case, or the start of an id, will do."""
    tests: list[Callable[[dict[str, Any]], bool]] = [
        lambda item: name in (str(item["id"]), item.get("name")),
        lambda item: item.get("name", "").casefold() == name.casefold(),
        lambda item: len(name) >= _SHORTEST_ID and str(item["id"]).startswith(name),
    ]
    for test in tests:
        if len(found := list(filter(test, items))) == 1:
            return found[0]
        if found:
            ids = ", ".join(str(item["id"]) for item in found)
            raise InvalidInput(f"More than one {kind} is called {name!r}. Give one of their ids: {ids}")
    from assay.syntax.errors import did_you_mean

    hint = did_you_mean(name, [item["name"] for item in items if "name" in item])
    raise NotFound(f"No {kind} has the name or id {name!r}. {hint or ''}".strip())


def segment(text: str) -> str:
    """A user's text as one segment of a path."""
    if not text:
        raise InvalidInput("An id or a name is empty.")
    return quote(text, safe="@", errors="replace").replace(".", "%2E")


def _given(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}


def _no_server(url: str, why: str) -> NoServer:
    return NoServer(
        f"No Assay server answers at {url} ({why}). Start one with `assay serve`, or name yours with --url or"
        " ASSAY_URL."
    )
