"""What an operator must hear of: listing it, acknowledging it, and deleting detached parts."""

from pydantic import Field

from assay.erasure.eraser import Discarded
from assay.errors import NotFound, PermissionDenied
from assay.model import Model
from assay.operations.context import Context
from assay.operations.operation import operation
from assay.store import damage
from assay.store.accounts.api_keys import ApiKey
from assay.store.problems import Problem


class ListProblems(Model):
    include_acknowledged: bool = False


class ProblemList(Model):
    results: list[Problem]


class Acknowledge(Model):
    keys: list[str] = Field(min_length=1, max_length=10_000)
    """The `key` of each problem."""


class Discard(Model):
    dry_run: bool = False
    """Only list what would go."""


@operation(
    "GET problems/",
    # Whoever reads any figure must learn that it may be incomplete.
    scope=("project:read", "evaluation:read", "llm_analytics:read", "query:read", "organization:read"),
    tool="problems-list",
)
def list_problems(context: Context, request: ListProblems) -> ProblemList:
    """List what needs an operator, such as damaged files or a full disk, with what is lost and the way back.

    While one is listed, figures may be incomplete. It gives the server's own problems, and those of every
    project that the key opens.
    """
    wanted = [each for each in _visible(context) if request.include_acknowledged or not each.acknowledged_at]
    return ProblemList(results=wanted)


@operation("POST problems/acknowledge/", scope=("project:write", "organization:write"))
def acknowledge_problems(context: Context, request: Acknowledge) -> None:
    """Stop showing these problems. A damaged part is taken out of its table, and its files are kept.

    A problem of the whole server needs a key for all projects with the scope organization:write.
    """
    visible = {each.key: each for each in _visible(context)}
    for key in request.keys:
        if key not in visible:
            raise NotFound(f"There is no problem {key[:200]!r}. It may have cleared by itself.", attr="keys")
        if not may_acknowledge(context.key, visible[key]):
            raise PermissionDenied(
                "A problem of the whole server needs a key for all projects with the scope"
                " organization:write, and a project's problem needs project:write."
            )
    for key in request.keys:
        damage.acknowledge(context.store, visible[key])


@operation("POST problems/discard/", scope="organization:write", effect="destroy", whole_organization=True)
def discard_detached_parts(context: Context, request: Discard) -> Discarded:
    """Delete ClickHouse's detached parts for good, and the results whose events are lost.

    No erasure reaches the text in either.
    """
    return context.services.eraser.discard_damage(dry_run=request.dry_run)


def may_acknowledge(key: ApiKey, problem: Problem) -> bool:
    scope_allows = key.allows("organization:write" if problem.project_id is None else "project:write")
    return scope_allows and key.opens(problem.project_id)


def _visible(context: Context) -> list[Problem]:
    problems = damage.current_problems(context.store)
    return [each for each in problems if each.project_id is None or context.key.opens(each.project_id)]
