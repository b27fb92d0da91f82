"""One request for a page: who asks, with what, and the ways to answer."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any
from urllib.parse import urlencode

from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from assay.errors import AssayError, PermissionDenied, Unavailable
from assay.insights.links import Links
from assay.operations.accounts import list_projects
from assay.operations.context import Context
from assay.operations.operation import Operation, Reply
from assay.operations.problems import list_problems
from assay.operations.services import Services
from assay.server.web.forms import Fields, Form, PageRefusal, Posted
from assay.server.web.sessions import Cookies
from assay.store.accounts.projects import Project
from assay.store.problems import Problem

THEMES = ("auto", "light", "dark")
THEME_COOKIE = "assay_theme"
_NOTICE_SECONDS = 30


@dataclass
class PageRequest:
    services: Services
    http: Request
    posted: Posted
    signed_in: Context | None = None
    csrf_token: str = ""
    refusal: PageRefusal = field(default_factory=PageRefusal)

    @property
    def context(self) -> Context:
        assert self.signed_in, "only the sign-in and error pages are shown to strangers"
        return self.signed_in

    @cached_property
    def cookies(self) -> Cookies:
        return Cookies(self.services, self.http)

    def ask(self, operation: Operation[Any, Reply], **arguments: object) -> Reply:
        return operation.call(self.context, arguments)

    def ask_if_allowed(self, operation: Operation[Any, Reply], **arguments: object) -> Reply | None:
        """For a part of a page that is left out when the key may not read it."""
        try:
            return self.ask(operation, **arguments)
        except PermissionDenied:
            return None

    def ask_with_filters(self, operation: Operation[Any, Reply], **arguments: object) -> Reply | None:
        """With what the user typed into the page's filters: a refusal shows on the page, to be mended."""
        try:
            return self.ask(operation, **arguments)
        except AssayError as failure:
            if failure.status != 400:
                raise
            self.refusal.error = failure
            return None

    def path(self, name: str) -> str:
        """Empty where the page was reached by a path without it."""
        return str(self.http.path_params.get(name, ""))

    def query(self, name: str, default: str = "") -> str:
        return self.http.query_params.get(name) or default

    def given(self, *names: str) -> Fields:
        """Those of the query's parameters that have a value."""
        return {name: value for name in names if (value := self.query(name))}

    @property
    def period(self) -> Fields:
        return self.given("date_from", "date_to")

    @property
    def is_partial(self) -> bool:
        """A script asks, and takes only the page's live parts."""
        return "x-live" in self.http.headers

    @property
    def theme(self) -> str:
        chosen = self.http.cookies.get(THEME_COOKIE, "auto")
        return chosen if chosen in THEMES else "auto"

    @property
    def projects(self) -> list[Project]:
        listed = self.ask_if_allowed(list_projects, limit=1000)
        return listed.results if listed else [self.context.project]

    def open_problems(self) -> list[Problem]:
        """For the banner above every page."""
        try:
            listed = self.ask_if_allowed(list_problems)
        except Unavailable:  # the page that tells of the outage must still be drawn
            return []
        return listed.results if listed else []

    @cached_property
    def links(self) -> Links:
        """Without a host, so that a browser stays on the one that it signed in to."""
        return Links("", self.context.project.id)

    def local(self, url: str) -> str:
        return url.removeprefix(self.services.settings.url)

    def url(self, path: str, **query: object) -> str:
        return self.links.page(path) + query_string(query)

    def here(self, **changes: object) -> str:
        """This page with some filters changed, from its first row."""
        kept = {name: self.http.query_params.getlist(name) for name in self.http.query_params}
        return self.own_path + query_string(kept | {"offset": None} | changes)

    @property
    def own_path(self) -> str:
        return str(self.http.scope["raw_path"].decode("latin-1"))

    def form(self, action: str, subject: object = "") -> Form:
        return Form(self.posted, self.refusal, action, str(subject))

    def render(self, template: str, status: int = 200, /, **values: object) -> Response:
        from assay.server.web.templating import render  # late, so that a start does not load Jinja

        if self.refusal.error:
            status = self.refusal.error.status
        notice = "" if self.is_partial else self.cookies.read("notice", _NOTICE_SECONDS)
        html = render(template, self, THEMES=THEMES, notice=notice, **values)
        if self.is_partial and status == 400:
            # The script that asks for live parts shows a refusal itself. A browser would log 400 as a fault.
            status = 200
        response = HTMLResponse(html.encode(errors="replace"), status)
        if notice:
            self.cookies.clear(response, "notice")
        return response

    def redirect(self, url: str | None = None, notice: str = "") -> Response:
        """Without `url`, back to the page that sent the form."""
        response = RedirectResponse(url or self.here(offset=self.query("offset")), 303)
        if notice:
            self.cookies.write(response, "notice", notice[:300], _NOTICE_SECONDS)
        return response


def query_string(query: dict[str, Any]) -> str:
    given = {name: value for name, value in query.items() if value not in (None, "", [])}
    return f"?{urlencode(given, doseq=True)}" if given else ""
