"""The table of pages, and what every request for one goes through."""

import hmac
import logging
from collections.abc import Callable
from dataclasses import dataclass, field

from starlette.convertors import StringConvertor, register_url_convertor
from starlette.datastructures import FormData, Headers
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Match, Route
from starlette.types import Message, Scope

from assay.errors import AssayError, InvalidInput, NotAuthenticated, NotFound, PermissionDenied
from assay.operations.context import Context, authenticate
from assay.operations.services import Services
from assay.server.blocking import while_connected
from assay.server.bodies import read_body
from assay.server.replies import as_assay_error, bearer_token
from assay.server.rest import MAX_BODY_SIZE, project_number
from assay.server.web.forms import Posted
from assay.server.web.page_request import PageRequest, query_string
from assay.server.web.sessions import SIGN_IN_PATH

log = logging.getLogger(__name__)

Handler = Callable[[PageRequest], Response]

_MAX_FIELDS = 50_000
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self';"
    " connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class _ProjectPrefix(StringConvertor):
    regex = "(?:project/[^/]+(?:/|$))?"


class _AnyPath(StringConvertor):
    regex = r"[\s\S]+"


class _Slash(StringConvertor):
    regex = "/?"


register_url_convertor("project_prefix", _ProjectPrefix())
register_url_convertor("any_text", _AnyPath())
register_url_convertor("slash", _Slash())


@dataclass
class WebPage:
    show: Handler
    paths: tuple[str, ...]
    public: bool
    actions: dict[str, Handler] = field(default_factory=dict)

    def on(self, action: str) -> Callable[[Handler], Handler]:
        """Handle a form of this page. If that raises, the page shows the input again, with the error."""

        def register(handler: Handler) -> Handler:
            self.actions[action] = handler
            return handler

        return register


pages: list[WebPage] = []


def page(*paths: str, public: bool = False) -> Callable[[Handler], WebPage]:
    """Each path also answers under `/project/{id}`. Paths are tried in the order of their definition."""

    def register(show: Handler) -> WebPage:
        registered = WebPage(show, paths, public)
        pages.append(registered)
        return registered

    return register


def page_routes(services: Services) -> list[Route]:
    routes = [
        Route(_pattern(path), _PageEndpoint(services, each).answer, methods=["GET", "POST"])
        for each in pages
        for path in each.paths
    ]
    return [
        *routes,
        _ForBrowsers("/{rest:path}", _PageEndpoint(services, WebPage(_missing, (), False)).answer),
    ]


def _pattern(path: str) -> str:
    return f"/{{project:project_prefix}}{path[1:]}{{slash:slash}}"


def _missing(request: PageRequest) -> Response:
    raise NotFound("There is no page at this address.")


class _ForBrowsers(Route):
    """Programs keep getting JSON for an unknown address."""

    def matches(self, scope: Scope) -> tuple[Match, Scope]:
        browsing = scope.get("method") == "GET" and "text/html" in Headers(scope=scope).get("accept", "")
        if browsing and not scope["path"].startswith("/api/"):
            return super().matches(scope)
        return Match.NONE, {}


class _PageEndpoint:
    def __init__(self, services: Services, page: WebPage) -> None:
        self._services = services
        self._page = page

    async def answer(self, http: Request) -> Response:
        form = await _read_form(http) if http.method == "POST" else FormData()
        request = PageRequest(self._services, http, Posted(form))
        try:
            response = await while_connected(http, lambda: self._respond(request))
        finally:
            await form.close()
        response.headers.update(_HEADERS)
        return response

    def _respond(self, request: PageRequest) -> Response:
        try:
            if not self._page.public:
                _admit(request)
            return self._act(request) if request.http.method == "POST" else self._page.show(request)
        except Exception as failure:
            if not isinstance(failure, AssayError):
                log.exception("%s %s failed", request.http.method, request.http.url.path)
            error = as_assay_error(request.http, failure)
        if isinstance(error, NotAuthenticated) and not bearer_token(request.http):
            return request.redirect(SIGN_IN_PATH + query_string({"next": request.here()}))
        request.refusal.error = None
        return request.render("error.html", error.status, error=error)

    def _act(self, request: PageRequest) -> Response:
        if request.http.headers.get("sec-fetch-site", "none") not in ("same-origin", "none"):
            raise PermissionDenied("This form was sent from another site.")
        # A button can name another action than its form's.
        name = (request.posted.text("action") or request.posted.text("form")).partition(" ")[0]
        if not (action := self._page.actions.get(name)):
            raise InvalidInput("This page has no such form. Load it again.")
        try:
            return action(request)
        except AssayError as failure:
            request.refusal.error = failure
            return self._page.show(request)


def _admit(request: PageRequest) -> None:
    if bearer := bearer_token(request.http):
        key = authenticate(request.services, bearer)
    elif session := request.cookies.session():
        key = session.key
        request.csrf_token = session.csrf_token
    else:
        raise NotAuthenticated("Sign in first.")
    # An error page about the named project is drawn in the key's own.
    request.signed_in = Context.open(request.services, key)
    if named := request.http.path_params.get("project"):
        request.signed_in = Context.open(request.services, key, project_number(named.split("/")[1]))
    sent = request.posted.text("csrf_token").encode(errors="replace")
    if (
        request.http.method == "POST"
        and not bearer
        and not hmac.compare_digest(sent, request.csrf_token.encode())
    ):
        raise PermissionDenied("This form is from an earlier sign-in. Load the page again.")


async def _read_form(request: Request) -> FormData:
    body = await read_body(request, MAX_BODY_SIZE)

    async def replay() -> Message:
        return {"type": "http.request", "body": body}

    return await Request(request.scope, replay).form(max_fields=_MAX_FIELDS, max_part_size=MAX_BODY_SIZE)
