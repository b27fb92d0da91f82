"""The first request: how to send events, and whether they arrive."""

from starlette.responses import Response

from assay.operations.accounts import get_capture_status, get_project
from assay.operations.evaluations import list_evaluations
from assay.operations.runs import sample_traffic
from assay.server.web.page_request import PageRequest
from assay.server.web.routing import page


@page("/")
def home(request: PageRequest) -> Response:
    if not (evaluations := request.ask_if_allowed(list_evaluations, limit=1)):
        return request.redirect(request.url("/ai-observability/traces"))
    in_use = evaluations.count or request.ask(sample_traffic, count=1).results
    return request.redirect(request.url("/ai-evals/evaluations" if in_use else "/start"))


@page("/start")
def start(request: PageRequest) -> Response:
    project = request.ask_if_allowed(get_project)
    newest = request.ask_if_allowed(sample_traffic, count=1)
    return request.render(
        "start.html",
        token=project.api_token if project else "YOUR_CAPTURE_TOKEN",
        newest=newest.results[0] if newest and newest.results else None,
        capture=request.ask_if_allowed(get_capture_status),
    )
