"""Accepted requests that could not be stored."""

from assay.errors import NotFound
from assay.model import Model
from assay.operations.context import Context
from assay.operations.operation import operation
from assay.operations.requests import Nothing, Page, Paged, page_of
from assay.store.inbox.set_aside import SetAsideRequest


@operation("GET set_aside/", scope=("project:read", "llm_analytics:read"))
def list_set_aside(context: Context, request: Paged) -> Page[SetAsideRequest]:
    """The accepted requests that failed each time they were to be stored, oldest first."""
    return page_of(context.store.set_aside.of(context.project.id), request)


class Retried(Model):
    requests: int


@operation("POST set_aside/retry/", scope="project:write")
def retry_set_aside(context: Context, request: Nothing) -> Retried:
    """Try to store them again. Those that still fail are set aside again."""
    return Retried(requests=context.store.set_aside.retry(context.project.id))


class OfRequest(Model):
    id: int


@operation("DELETE set_aside/{id}/", scope="project:write", status=204)
def discard_set_aside(context: Context, request: OfRequest) -> None:
    """Give up a request that was set aside. Its events are lost."""
    if not (0 < request.id < 2**63 and context.store.set_aside.discard(context.project.id, request.id)):
        raise NotFound("No such request is set aside in this project. List them to find its id.")
