"""Signing in and out, and the colour theme."""

import re

from starlette.responses import Response

from assay.errors import InvalidInput, NotAuthenticated, PermissionDenied
from assay.operations.context import authenticate
from assay.server.web.routing import page
from assay.server.web.sessions import SIGN_IN_PATH
from assay.server.web.visit import THEME_COOKIE, THEMES, Visit, query_string
from assay.store.accounts.api_keys import ApiKey
from assay.store.accounts.sign_ins import SignIns

# Browsers read `//host` and `/\host` as another site, and drop tabs and line ends before they do.
_OWN_PATH = re.compile(r"/(?![/\\])[!-~]*")
_YEAR = 365 * 86_400
_REDIRECT_SECONDS = 60


@page(SIGN_IN_PATH, public=True)
def sign_in(visit: Visit) -> Response:
    token, opened = visit.query("token"), visit.query("opened")
    if visit.request.method != "GET" or not (token or opened):
        return visit.render("sign_in.html", link_problem=None)
    if "sec-purpose" in visit.request.headers:
        # A browser that loads ahead throws a refusal away, and asks again if the link is really opened.
        raise PermissionDenied("A sign-in link cannot be loaded ahead of time. Open it.")
    return _open_link(visit, token) if token else _use_link(visit)


def _open_link(visit: Visit, token: str) -> Response:
    """Chat programs fetch a link for its preview, and keep no cookies. So a link is used up only by the
    request that brings it back in a cookie, one redirect later.
    """
    if not SignIns(visit.services.store.database).key_of("link", token):
        return _turn_away(visit, "spent")
    response = visit.redirect(SIGN_IN_PATH + query_string({"opened": 1, "next": visit.query("next")}))
    visit.cookies.write(response, "link", token, _REDIRECT_SECONDS)
    return response


def _use_link(visit: Visit) -> Response:
    if not (token := visit.cookies.read("link", _REDIRECT_SECONDS)):
        return _turn_away(visit, "no_cookie")
    sign_ins = SignIns(visit.services.store.database)
    key = sign_ins.key_of("link", token)
    response = _enter(visit, key) if key and sign_ins.end("link", token) else _turn_away(visit, "spent")
    visit.cookies.clear(response, "link")
    return response


def _turn_away(visit: Visit, problem: str) -> Response:
    """Whoever clicks their own link a second time is signed in already, and just goes on."""
    if visit.cookies.session():
        return visit.redirect(_own_path(visit.query("next")))
    return visit.render("sign_in.html", link_problem=problem)


@sign_in.on("sign-in")
def _with_key(visit: Visit) -> Response:
    if not (value := visit.posted.optional("key")):
        raise InvalidInput("Paste an API key.", attr="key")
    try:
        return _enter(visit, authenticate(visit.services, value))
    except NotAuthenticated as failure:
        raise InvalidInput(failure.detail, attr="key") from None


def _enter(visit: Visit, key: ApiKey) -> Response:
    response = visit.redirect(_own_path(visit.query("next")))
    visit.cookies.start_session(response, key)
    return response


def _own_path(wanted: str) -> str:
    return wanted if _OWN_PATH.fullmatch(wanted) else "/"


@page("/session")
def session(visit: Visit) -> Response:
    return visit.redirect("/")


@session.on("sign-out")
def _sign_out(visit: Visit) -> Response:
    response = visit.redirect(SIGN_IN_PATH)
    visit.cookies.end_session(response)
    return response


@session.on("theme")
def _choose_theme(visit: Visit) -> Response:
    response = visit.redirect(_own_path(visit.posted.text("next")))
    if (theme := visit.posted.text("theme")) in THEMES:
        response.set_cookie(THEME_COOKIE, theme, _YEAR, httponly=True)
    return response
