"""Signing in and out, and the colour theme."""

import re

from starlette.responses import Response

from assay.errors import InvalidInput, NotAuthenticated, PermissionDenied
from assay.operations.context import authenticate
from assay.server.web.page_request import THEME_COOKIE, THEMES, PageRequest, query_string
from assay.server.web.routing import page
from assay.server.web.sessions import SIGN_IN_PATH
from assay.store.accounts.api_keys import ApiKey
from assay.store.accounts.sign_ins import SignIns

# Browsers read `//host` and `/\host` as another site, and drop tabs and line ends before they do.
_OWN_PATH = re.compile(r"/(?![/\\])[!-~]*")
_YEAR = 365 * 86_400
_REDIRECT_SECONDS = 60


@page(SIGN_IN_PATH, public=True)
def sign_in(request: PageRequest) -> Response:
    token = request.query("token")
    opened = request.query("opened")
    if request.http.method != "GET" or not (token or opened):
        return request.render("sign_in.html", link_problem=None)
    if "sec-purpose" in request.http.headers:
        # A browser that loads ahead throws a refusal away, and asks again if the link is really opened.
        raise PermissionDenied("A sign-in link cannot be loaded ahead of time. Open it.")
    return _open_link(request, token) if token else _use_link(request)


def _open_link(request: PageRequest, token: str) -> Response:
    """Chat programs fetch a link for its preview, and keep no cookies. So a link is used up only by the
    request that brings it back in a cookie, one redirect later.
    """
    if not SignIns(request.services.store.database).key_of("link", token):
        return _turn_away(request, "spent")
    response = request.redirect(SIGN_IN_PATH + query_string({"opened": 1, "next": request.query("next")}))
    request.cookies.write(response, "link", token, _REDIRECT_SECONDS)
    return response


def _use_link(request: PageRequest) -> Response:
    if not (token := request.cookies.read("link", _REDIRECT_SECONDS)):
        return _turn_away(request, "no_cookie")
    sign_ins = SignIns(request.services.store.database)
    key = sign_ins.key_of("link", token)
    response = _enter(request, key) if key and sign_ins.end("link", token) else _turn_away(request, "spent")
    request.cookies.clear(response, "link")
    return response


def _turn_away(request: PageRequest, problem: str) -> Response:
    """Whoever clicks their own link a second time is signed in already, and just goes on."""
    if request.cookies.session():
        return request.redirect(_own_path(request.query("next")))
    return request.render("sign_in.html", link_problem=problem)


@sign_in.on("sign-in")
def _with_key(request: PageRequest) -> Response:
    if not (value := request.posted.optional("key")):
        raise InvalidInput("Paste an API key.", attr="key")
    try:
        return _enter(request, authenticate(request.services, value))
    except NotAuthenticated as failure:
        raise InvalidInput(failure.detail, attr="key") from None


def _enter(request: PageRequest, key: ApiKey) -> Response:
    response = request.redirect(_own_path(request.query("next")))
    request.cookies.start_session(response, key)
    return response


def _own_path(wanted: str) -> str:
    return wanted if _OWN_PATH.fullmatch(wanted) else "/"


@page("/session")
def session(request: PageRequest) -> Response:
    return request.redirect("/")


@session.on("sign-out")
def _sign_out(request: PageRequest) -> Response:
    response = request.redirect(SIGN_IN_PATH)
    request.cookies.end_session(response)
    return response


@session.on("theme")
def _choose_theme(request: PageRequest) -> Response:
    response = request.redirect(_own_path(request.posted.text("next")))
    if (theme := request.posted.text("theme")) in THEMES:
        response.set_cookie(THEME_COOKIE, theme, _YEAR, httponly=True)
    return response
