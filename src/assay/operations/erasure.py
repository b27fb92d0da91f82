"""Erasing a user or a trace."""

from typing import Annotated

from pydantic import Field

from assay.errors import InvalidInput
from assay.model import Model
from assay.operations.context import Context
from assay.operations.operation import operation
from assay.scoring.erasure import Erased
from assay.store.cancellation import current_cancellation

Id = Annotated[str, Field(min_length=1, max_length=10_000, coerce_numbers_to_str=True)]


class Erase(Model):
    distinct_id: Id | None = None
    trace_id: Id | None = None
    dry_run: bool = False
    """Only count what would go."""


@operation("POST erasures/", scope="project:write", effect="destroy")
def erase(context: Context, request: Erase) -> Erased:
    """Delete the events of one user or one trace for good, with their results, labels and report quotations.

    If the call fails, make it again: it finishes what is left.
    """
    id = request.distinct_id or request.trace_id
    if id is None or (request.distinct_id and request.trace_id):
        raise InvalidInput("Give either `distinct_id` or `trace_id`.", attr="distinct_id")
    if request.dry_run:
        context.catch_up()
    else:
        current_cancellation.set(None)  # a client that leaves must not stop it half way
    return context.services.eraser.erase(
        context.project.id, "distinct_id" if request.distinct_id else "trace_id", id, request.dry_run
    )
