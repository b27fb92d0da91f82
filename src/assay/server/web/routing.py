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
from assay.server.replies import as_assay_error, bearer_token, read_body
from assay.server.rest import MAX_BODY_SIZE, project_number
from assay.server.web.forms import Posted
from assay.server.web.sessions import SIGN_IN_PATH
from assay.server.web.visit import Visit, query_string

log = logging.getLogger(__name__)

Handler = Callable[[Visit], Response]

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


class _AnyText(StringConvertor):
    regex = r"[\s\S]+"


class _Slash(StringConvertor):
    regex = "/?"


register_url_convertor("project_prefix", _ProjectPrefix())
register_url_convertor("any_text", _AnyText())
register_url_convertor("slash", _Slash())


@dataclass
class Page:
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


pages: list[Page] = []


def page(*paths: str, public: bool = False) -> Callable[[Handler], Page]:
    """Each path also answers under `/project/{id}`. Paths are tried in the order of their definition."""

    def register(show: Handler) -> Page:
        pages.append(registered := Page(show, paths, public))
        return registered

    return register


def page_routes(services: Services) -> list[Route]:
    routes = [
        Route(_pattern(path), _Endpoint(services, each).answer, methods=["GET", "POST"])
        for each in pages
        for path in each.paths
    ]
    return [*routes, _ForBrowsers("/{rest:path}", _Endpoint(services, Page(_missing, (), False)).answer)]


def _pattern(path: str) -> str:
    return f"/{{project:project_prefix}}{path[1:]}{{slash:slash}}"


def _missing(visit: Visit) -> Response:
    raise NotFound("There is no page at this address.")


class _ForBrowsers(Route):
    """Programs keep getting JSON for an unknown address."""

    def matches(self, scope: Scope) -> tuple[Match, Scope]:
        browsing = scope.get("method") == "GET" and "text/html" in Headers(scope=scope).get("accept", "")
        if browsing and not scope["path"].startswith("/api/"):
            return super().matches(scope)
        return Match.NONE, {}


class _Endpoint:
    def __init__(self, services: Services, page: Page) -> None:
        self._services, self._page = services, page

    async def answer(self, request: Request) -> Response:
        form = await _read_form(request) if request.method == "POST" else FormData()
        visit = Visit(self._services, request, Posted(form))
        try:
            response = await while_connected(request, lambda: self._respond(visit))
        finally:
            await form.close()
        response.headers.update(_HEADERS)
        return response

    def _respond(self, visit: Visit) -> Response:
        try:
            if not self._page.public:
                _admit(visit)
            return self._act(visit) if visit.request.method == "POST" else self._page.show(visit)
        except Exception as failure:
            if not isinstance(failure, AssayError):
                log.exception("%s %s failed", visit.request.method, visit.request.url.path)
            error = as_assay_error(visit.request, failure)
        if isinstance(error, NotAuthenticated) and not bearer_token(visit.request):
            return visit.redirect(SIGN_IN_PATH + query_string({"next": visit.here()}))
        visit.failure = None
        return visit.render("error.html", error.status, error=error)

    def _act(self, visit: Visit) -> Response:
        if visit.request.headers.get("sec-fetch-site", "none") not in ("same-origin", "none"):
            raise PermissionDenied("This form was sent from another site.")
        # A button can name another action than its form's.
        name = (visit.posted.text("action") or visit.posted.text("form")).partition(" ")[0]
        if not (action := self._page.actions.get(name)):
            raise InvalidInput("This page has no such form. Load it again.")
        try:
            return action(visit)
        except AssayError as failure:
            visit.failure = failure
            return self._page.show(visit)


def _admit(visit: Visit) -> None:
    request = visit.request
    if bearer := bearer_token(request):
        key = authenticate(visit.services, bearer)
    elif session := visit.cookies.session():
        key, visit.csrf_token = session.key, session.csrf_token
    else:
        raise NotAuthenticated("Sign in first.")
    # An error page about the named project is drawn in the key's own.
    visit.signed_in = Context.open(visit.services, key)
    if named := request.path_params.get("project"):
        visit.signed_in = Context.open(visit.services, key, project_number(named.split("/")[1]))
    sent = visit.posted.text("csrf_token").encode(errors="replace")
    if request.method == "POST" and not bearer and not hmac.compare_digest(sent, visit.csrf_token.encode()):
        raise PermissionDenied("This form is from an earlier sign-in. Load the page again.")


async def _read_form(request: Request) -> FormData:
    body = await read_body(request, MAX_BODY_SIZE)

    async def replay() -> Message:
        return {"type": "http.request", "body": body}

    return await Request(request.scope, replay).form(max_fields=_MAX_FIELDS, max_part_size=MAX_BODY_SIZE)
