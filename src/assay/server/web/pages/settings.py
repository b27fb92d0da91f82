"""The settings of a project and of the organisation."""

from typing import get_args
from zoneinfo import available_timezones

from starlette.responses import Response

from assay.operations import accounts, integrations, providers
from assay.operations.erasure import delete_project, erase
from assay.operations.set_aside import retry_set_aside
from assay.operations.spending import get_spending
from assay.server.web.forms import Fields
from assay.server.web.page_request import PageRequest
from assay.server.web.routing import page
from assay.store.accounts.api_keys import NewApiKey, Scope

_ACCESS = {
    "read": [scope for scope in get_args(Scope) if scope.endswith(":read")],
    "evaluate": ["evaluation:write", "llm_analytics:write", "query:read", "project:read"],
    "all": ["*"],
}


def _change_project(request: PageRequest, **changes: object) -> Response:
    request.ask(accounts.update_project, **changes)
    return request.redirect(notice="Saved.")


@page("/settings")
def project(request: PageRequest) -> Response:
    return request.render(
        "settings/project.html",
        project=request.ask(accounts.get_project),
        zones=sorted(available_timezones()),
    )


@project.on("project")
def _save_project(request: PageRequest) -> Response:
    return _change_project(
        request, name=request.posted.text("name"), timezone=request.posted.text("timezone").strip()
    )


@project.on("reset-token")
def _reset_token(request: PageRequest) -> Response:
    request.ask(accounts.reset_token)
    return request.redirect(notice="The capture token is replaced.")


@project.on("delete-project")
def _delete_project(request: PageRequest) -> Response:
    request.ask(delete_project, confirm=request.posted.text("confirm"))
    return request.redirect("/", f"{request.context.project.name} is deleted.")


@page("/settings/models")
def models(request: PageRequest) -> Response:
    return request.render(
        "settings/models.html",
        judging=request.ask(providers.get_evaluation_config),
        keys=request.ask_if_allowed(providers.list_provider_keys),
        spending=request.ask(get_spending),
    )


@models.on("approval")
def _approve(request: PageRequest) -> Response:
    approved = request.posted.text("subject") == "approve"
    request.ask(accounts.update_organization, is_ai_data_processing_approved=approved)
    return request.redirect(notice="Approved." if approved else "The approval is withdrawn.")


@models.on("caps")
def _save_caps(request: PageRequest) -> Response:
    caps = {name: request.posted.number(name) for name in ("daily_cost_cap_usd", "daily_call_cap")}
    return _change_project(request, **caps)


@models.on("provider-key")
def _save_provider_key(request: PageRequest) -> Response:
    posted = request.posted
    fields: Fields = {name: posted.optional(name) for name in ("base_url", "default_model", "api_version")}
    fields |= {name: text for name in ("provider", "name", "api_key") if (text := posted.optional(name))}
    if id := posted.text("subject"):
        saved = request.ask(providers.update_provider_key, id=id, **fields)
    else:
        saved = request.ask(providers.create_provider_key, **{"name": fields.get("provider")} | fields)
    return request.redirect(notice=f"{saved.name} is saved.")


@models.on("validate")
def _validate(request: PageRequest) -> Response:
    key = request.ask(providers.validate_provider_key, id=request.posted.text("subject"))
    return request.redirect(notice=key.error_message or f"{key.name} works.")


@models.on("activate")
def _activate(request: PageRequest) -> Response:
    request.ask(providers.set_active_key, key_id=request.posted.text("subject"))
    return request.redirect(notice="That key is now the active one.")


@models.on("delete-provider-key")
def _delete_provider_key(request: PageRequest) -> Response:
    request.ask(providers.delete_provider_key, id=request.posted.text("subject"))
    return request.redirect(notice="The key is deleted.")


@page("/settings/keys")
def keys(request: PageRequest) -> Response:
    return _show_keys(request, None)


def _show_keys(request: PageRequest, created: NewApiKey | None) -> Response:
    listed = request.ask(accounts.list_api_keys, limit=1000).results
    return request.render("settings/keys.html", keys=listed, created=created, scopes=get_args(Scope)[1:])


@keys.on("create-key")
def _create_key(request: PageRequest) -> Response:
    posted = request.posted
    scopes = _ACCESS.get(posted.text("access")) or posted.all("scopes")
    everywhere = "all_projects" in posted
    return _show_keys(
        request,
        request.ask(
            accounts.create_api_key, name=posted.text("name"), scopes=scopes, all_projects=everywhere
        ),
    )


@keys.on("revoke")
def _revoke(request: PageRequest) -> Response:
    request.ask(accounts.revoke_api_key, id=request.posted.text("subject"))
    return request.redirect(notice="The key is revoked.")


@page("/settings/slack")
def slack(request: PageRequest) -> Response:
    return request.render(
        "settings/slack.html", workspaces=request.ask(integrations.list_integrations).results
    )


@slack.on("connect")
def _connect(request: PageRequest) -> Response:
    added = request.ask(integrations.create_integration, bot_token=request.posted.text("bot_token"))
    return request.redirect(notice=f"{added.display_name} is connected.")


@slack.on("disconnect")
def _disconnect(request: PageRequest) -> Response:
    request.ask(integrations.delete_integration, id=request.posted.text("subject"))
    return request.redirect(notice="The workspace is disconnected.")


@page("/settings/data")
def data(request: PageRequest) -> Response:
    return _show_data(request)


def _show_data(request: PageRequest, **counted: object) -> Response:
    project = request.ask(accounts.get_project)
    status = request.ask(accounts.get_capture_status)
    return request.render("settings/data.html", project=project, capture=status, **counted)


@data.on("retention")
def _save_retention(request: PageRequest) -> Response:
    return _change_project(request, retention_days=request.posted.number("retention_days"))


@data.on("redaction")
def _save_redaction(request: PageRequest) -> Response:
    return _change_project(request, redaction_patterns=request.posted.lines("redaction_patterns"))


@data.on("count")
def _count(request: PageRequest) -> Response:
    return _show_data(request, to_erase=request.ask(erase, dry_run=True, **_whose(request)))


@data.on("erase")
def _erase(request: PageRequest) -> Response:
    erased = request.ask(erase, **_whose(request))
    return request.redirect(notice=f"Erased. Events: {erased.events:,}. Results: {erased.results:,}.")


@data.on("retry-set-aside")
def _retry_set_aside(request: PageRequest) -> Response:
    request.ask(retry_set_aside)
    return request.redirect(notice="They are back in line.")


def _whose(request: PageRequest) -> Fields:
    return {
        "trace_id" if request.posted.text("by") == "trace_id" else "distinct_id": request.posted.text("id")
    }


@page("/settings/projects")
def projects(request: PageRequest) -> Response:
    return request.render("settings/projects.html")


@projects.on("create-project")
def _create_project(request: PageRequest) -> Response:
    zone = request.context.project.timezone
    created = request.ask(accounts.create_project, name=request.posted.text("name"), timezone=zone)
    return request.redirect(f"/project/{created.id}/start", f"{created.name} is created.")
