"""The first visit: how to send events, and whether they arrive."""

from starlette.responses import Response

from assay.operations.accounts import get_capture_status, get_project
from assay.operations.evaluations import list_evaluations
from assay.operations.runs import sample_traffic
from assay.server.web.routing import page
from assay.server.web.visit import Visit


@page("/")
def home(visit: Visit) -> Response:
    if not (evaluations := visit.ask_if_allowed(list_evaluations, limit=1)):
        return visit.redirect(visit.url("/ai-observability/traces"))
    in_use = evaluations.count or visit.ask(sample_traffic, count=1).results
    return visit.redirect(visit.url("/ai-evals/evaluations" if in_use else "/start"))


@page("/start")
def start(visit: Visit) -> Response:
    project, newest = visit.ask_if_allowed(get_project), visit.ask_if_allowed(sample_traffic, count=1)
    return visit.render(
        "start.html",
        token=project.api_token if project else "YOUR_CAPTURE_TOKEN",
        newest=newest.results[0] if newest and newest.results else None,
        capture=visit.ask_if_allowed(get_capture_status),
    )
