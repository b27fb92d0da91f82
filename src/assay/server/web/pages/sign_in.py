"""Signing in and out, and the colour theme."""

import re

from starlette.responses import Response

from assay.errors import InvalidInput, NotAuthenticated
from assay.operations.context import authenticate
from assay.server.web.routing import page
from assay.server.web.sessions import SIGN_IN_PATH, key_of_link
from assay.server.web.visit import THEME_COOKIE, THEMES, Visit
from assay.store.api_keys import ApiKey

# Browsers read `//host` and `/\host` as another site, and drop tabs and line ends before they do.
_OWN_PATH = re.compile(r"/(?![/\\])[!-~]*")
_YEAR = 365 * 86_400


@page(SIGN_IN_PATH, public=True)
def sign_in(visit: Visit) -> Response:
    if token := visit.query("token"):
        if key := key_of_link(visit.services, token):
            return _enter(visit, key)
        if visit.cookies.session():
            return visit.redirect(_own_path(visit.query("next")))
    return visit.render("sign_in.html", link_expired=bool(token))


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
    visit.cookies.clear(response, "session")
    return response


@session.on("theme")
def _choose_theme(visit: Visit) -> Response:
    response = visit.redirect(_own_path(visit.posted.text("next")))
    if (theme := visit.posted.text("theme")) in THEMES:
        response.set_cookie(THEME_COOKIE, theme, _YEAR, httponly=True)
    return response
