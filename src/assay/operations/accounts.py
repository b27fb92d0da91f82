"""The organisation, projects and API keys."""

from datetime import timedelta
from typing import ClassVar

from pydantic import Field

from assay.errors import InvalidInput, NotFound, PermissionDenied
from assay.llm.redaction import check_pattern
from assay.model import Model
from assay.operations.context import Context
from assay.operations.operation import operation
from assay.operations.requests import Nothing, Page, Paged, page_of, patch_of
from assay.store.accounts.api_keys import ApiKey, NewApiKey, Scope
from assay.store.accounts.projects import Name, Organization, Project, ProjectSettings
from assay.store.refusals import RefusalCount, refusals_since
from assay.times import SECOND, now, now_micros


@operation("GET /api/organizations/@current/", scope=("organization:read", "llm_analytics:read"))
def get_organization(context: Context, request: Nothing) -> Organization:
    """The organisation, and whether it lets evaluated text go to a model."""
    return context.store.accounts.organization()


class UpdateOrganization(patch_of(Organization)):  # type: ignore[misc]
    pass


@operation("PATCH /api/organizations/@current/", scope="organization:write", whole_organization=True)
def update_organization(context: Context, request: UpdateOrganization) -> Organization:
    """Approve AI data processing, or withdraw the approval, which stops model calls at once."""
    accounts, changes = context.store.accounts, request.changes()
    changed = Organization.parse(accounts.organization().model_dump() | changes)
    saved = accounts.save_organization(changed, set(changes))
    context.services.reconsider(None)
    return saved


@operation("GET /api/projects/", scope="project:read")
def list_projects(context: Context, request: Paged) -> Page[Project]:
    """The projects that this key opens."""
    return page_of(
        [each for each in context.store.accounts.projects() if context.key.opens(each.id)], request
    )


@operation("POST /api/projects/", scope="project:write", status=201, whole_organization=True)
def create_project(context: Context, request: ProjectSettings) -> Project:
    """Create a project, with a capture token of its own."""
    return context.store.accounts.create_project(_checked(request))


@operation("GET /api/projects/{project_id}/", scope="project:read")
def get_project(context: Context, request: Nothing) -> Project:
    """A project's settings and capture token."""
    return context.project


class UpdateProject(patch_of(ProjectSettings)):  # type: ignore[misc]
    read_only: ClassVar[frozenset[str]] = frozenset({"id", "api_token", "created_at"})


@operation("PATCH /api/projects/{project_id}/", scope="project:write")
def update_project(context: Context, request: UpdateProject) -> Project:
    """Change a project's name, time zone, daily caps, retention or redaction patterns."""
    current, changes = (
        context.project.model_dump(include=set(ProjectSettings.model_fields)),
        request.changes(),
    )
    changed = _checked(ProjectSettings.parse(current | changes))
    saved = context.store.accounts.save_project(context.project.id, changed, set(changes))
    context.services.reconsider(context.project.id)
    return saved


def _checked(settings: ProjectSettings) -> ProjectSettings:
    try:
        for pattern in settings.redaction_patterns:
            check_pattern(pattern)
    except ValueError as failure:
        raise InvalidInput(f"{failure}.", attr="redaction_patterns") from None
    return settings


@operation("POST reset_token/", scope="project:write", effect="destroy")
def reset_token(context: Context, request: Nothing) -> Project:
    """Replace the capture token. Clients that send the old one are refused."""
    return context.store.accounts.replace_token(context.project.id)


class CaptureStatus(Model):
    waiting_events: int
    """Accepted, and not yet in ClickHouse."""
    oldest_waiting_seconds: float
    set_aside_events: int
    """Accepted, and kept, but they failed each time they were to be stored. `set_aside/` lists them."""
    refusals: list[RefusalCount]
    """What capture refused in the last 30 days, by UTC day and reason."""


@operation("GET capture_status/", scope=("project:read", "llm_analytics:read"), tool="llma-capture-status")
def get_capture_status(context: Context, request: Nothing) -> CaptureStatus:
    """Why events are missing: how many wait to be stored, and which were refused for what reason."""
    backlog = context.store.inbox.backlog(context.project.id)
    return CaptureStatus(
        waiting_events=backlog.events,
        oldest_waiting_seconds=round((now_micros() - backlog.oldest) / SECOND, 1) if backlog.oldest else 0,
        set_aside_events=context.store.set_aside.count_events(context.project.id),
        refusals=refusals_since(
            context.store.database, context.project.id, (now() - timedelta(days=30)).date()
        ),
    )


@operation("GET api_keys/", scope="api_key:read")
def list_api_keys(context: Context, request: Paged) -> Page[ApiKey]:
    """The API keys that open this project, masked."""
    return page_of(_visible_keys(context), request)


class CreateApiKey(Model):
    name: Name
    scopes: list[Scope] = Field(min_length=1)
    """A write scope includes reading, and `*` is everything."""
    all_projects: bool = False


@operation("POST api_keys/", scope="api_key:write", status=201)
def create_api_key(context: Context, request: CreateApiKey) -> NewApiKey:
    """Create an API key for this project, with no more rights than the key that asks."""
    project_id = None if request.all_projects else context.project.id
    _require_rights(context, project_id, request.scopes)
    return context.store.keys.create(request.name, project_id, request.scopes)


class OfApiKey(Model):
    id: str


@operation("DELETE api_keys/{id}/", scope="api_key:write", status=204)
def revoke_api_key(context: Context, request: OfApiKey) -> None:
    """Revoke an API key, and with it the browser sessions that it signed in."""
    key = next((key for key in _visible_keys(context) if key.id == request.id), None)
    if key is None:
        raise NotFound("There is no such key in this project.")
    if key.id == context.key.id:
        raise InvalidInput("A key cannot revoke itself. Create another and revoke this one with it.")
    _require_rights(context, key.project_id, key.scopes)
    context.store.keys.revoke(key.id)


def _visible_keys(context: Context) -> list[ApiKey]:
    return [
        key
        for key in context.store.keys.all()
        if key.opens(context.project.id) and context.key.opens(key.project_id)
    ]


def _require_rights(context: Context, project_id: int | None, scopes: list[Scope]) -> None:
    if lacking := [scope for scope in scopes if not context.key.allows(scope)]:
        raise PermissionDenied(f"The key {context.key.name!r} lacks the scope {lacking[0]}.", attr="scopes")
    if not context.key.opens(project_id):
        raise PermissionDenied("Only a key for all projects can make another.", attr="all_projects")
