"""The banner of problems above every page, and the page that lists them all."""

from starlette.responses import Response

from assay.errors import Unavailable
from assay.operations.problems import acknowledge_problems, list_problems
from assay.server.web.page_request import PageRequest
from assay.server.web.routing import page
from assay.store.problems import Problem


@page("/problems")
def problems(request: PageRequest) -> Response:
    return request.render(
        "problems.html", problems=request.ask(list_problems, include_acknowledged=True).results
    )


@problems.on("acknowledge-problem")
def _acknowledge(request: PageRequest) -> Response:
    request.ask(acknowledge_problems, keys=[request.posted.text("subject")])
    return request.redirect(request.url("/problems"), "Acknowledged.")


def for_banner(request: PageRequest) -> list[Problem]:
    try:
        listed = request.ask_if_allowed(list_problems)
    except Unavailable:  # the page that tells of the outage must still be drawn
        return []
    return listed.results if listed else []
