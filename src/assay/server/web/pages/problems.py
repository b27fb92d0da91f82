"""The page that lists all problems. It also takes the form of the banner that every page has."""

from starlette.responses import Response

from assay.operations.problems import acknowledge_problems, list_problems
from assay.server.web.page_request import PageRequest
from assay.server.web.routing import page


@page("/problems")
def problems(request: PageRequest) -> Response:
    return request.render(
        "problems.html", problems=request.ask(list_problems, include_acknowledged=True).results
    )


@problems.on("acknowledge-problem")
def _acknowledge(request: PageRequest) -> Response:
    request.ask(acknowledge_problems, keys=[request.posted.text("subject")])
    return request.redirect(request.url("/problems"), "Acknowledged.")
