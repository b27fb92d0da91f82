"""Erasing a user or a trace, and deleting a project."""

from typing import Annotated

from pydantic import Field

from assay.capture.limits import MAX_EVENT_BYTES
from assay.errors import InvalidInput
from assay.model import Model
from assay.operations.context import Context
from assay.operations.operation import operation
from assay.store import damage
from assay.store.deletions import Erased, ErasureKind

# Whatever capture has ever taken as an id can be erased by it.
Id = Annotated[str, Field(min_length=1, max_length=MAX_EVENT_BYTES, coerce_numbers_to_str=True)]


_NOTHING_MATCHES: dict[ErasureKind, str] = {
    "user": "This project holds nothing under that id. A user is looked for in `distinct_id`, in a span's"
    " `user.id` or `enduser.id`, and in properties and metadata with a name such as `user_id`. Letter case"
    " counts. Some integrations do not send the id that they were given (see docs/retention.md): then erase"
    " by trace id.",
    "trace": "This project holds nothing under that id. A trace is looked for in `$ai_trace_id`, and letter"
    " case counts.",
}


class Erase(Model):
    distinct_id: Id | None = None
    """The user. Their traces go too, also where only one step or its metadata names them."""
    trace_id: Id | None = None
    dry_run: bool = False
    """Only count what would go."""


class ErasureOutcome(Erased):
    notes: list[str]
    """Why text may remain: nothing matched, or damaged files are out of reach."""


@operation("POST erasures/", scope="project:write", effect="destroy")
def erase(context: Context, request: Erase) -> ErasureOutcome:
    """Delete the events of one user or one trace for good, with their results, labels and report quotations.

    It answers when the text is gone. Once begun, it finishes by itself, also after a crash.
    """
    id = request.distinct_id or request.trace_id or ""
    if not id.strip() or (request.distinct_id and request.trace_id):
        raise InvalidInput("Give either `distinct_id` or `trace_id`.", attr="distinct_id")
    kind: ErasureKind = "user" if request.distinct_id else "trace"
    if request.dry_run:
        context.catch_up()
        erased = context.services.eraser.preview(context.project.id, kind, id)
    else:
        erased = context.services.eraser.erase(context.project.id, kind, id)
    counts = erased.model_dump()
    notes = [] if any(counts.values()) else [_NOTHING_MATCHES[kind]]
    return ErasureOutcome(**counts, notes=notes + damage.out_of_reach(context.store))


class DeleteProject(Model):
    confirm: str = Field(max_length=1000)
    """The project's name."""


@operation("DELETE /api/projects/{project_id}/", scope="project:write", status=204, whole_organization=True)
def delete_project(context: Context, request: DeleteProject) -> None:
    """Delete a project for good, with its events, results, evaluations, reports and keys."""
    if request.confirm.strip() != context.project.name:
        raise InvalidInput(
            f"To delete project {context.project.id} for good, confirm with its name: {context.project.name}",
            attr="confirm",
        )
    context.services.eraser.delete_project(context.project.id)
