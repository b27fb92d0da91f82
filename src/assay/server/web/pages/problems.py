"""The banner of problems above every page, and the page that lists them all."""

from starlette.responses import Response

from assay.errors import Unavailable
from assay.operations.problems import acknowledge_problems, list_problems
from assay.server.web.routing import page
from assay.server.web.visit import Visit
from assay.store.problems import Problem


@page("/problems")
def problems(visit: Visit) -> Response:
    return visit.render("problems.html", problems=visit.ask(list_problems, include_acknowledged=True).results)


@problems.on("acknowledge-problem")
def _acknowledge(visit: Visit) -> Response:
    visit.ask(acknowledge_problems, keys=[visit.posted.text("subject")])
    return visit.redirect(visit.url("/problems"), "Acknowledged.")


def for_banner(visit: Visit) -> list[Problem]:
    try:
        listed = visit.ask_if_allowed(list_problems)
    except Unavailable:  # the page that tells of the outage must still be drawn
        return []
    return listed.results if listed else []
