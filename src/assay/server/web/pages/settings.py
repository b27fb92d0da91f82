"""The settings of a project and of the organisation."""

from typing import get_args
from zoneinfo import available_timezones

from starlette.responses import Response

from assay.operations import accounts, integrations, providers
from assay.operations.erasure import delete_project, erase
from assay.operations.set_aside import retry_set_aside
from assay.operations.spending import get_spending
from assay.server.web.forms import Fields
from assay.server.web.routing import page
from assay.server.web.visit import Visit
from assay.store.accounts.api_keys import NewApiKey, Scope

_ACCESS = {
    "read": [scope for scope in get_args(Scope) if scope.endswith(":read")],
    "evaluate": ["evaluation:write", "llm_analytics:write", "query:read", "project:read"],
    "all": ["*"],
}


def _change_project(visit: Visit, **changes: object) -> Response:
    visit.ask(accounts.update_project, **changes)
    return visit.redirect(notice="Saved.")


@page("/settings")
def project(visit: Visit) -> Response:
    return visit.render(
        "settings/project.html", project=visit.ask(accounts.get_project), zones=sorted(available_timezones())
    )


@project.on("project")
def _save_project(visit: Visit) -> Response:
    return _change_project(
        visit, name=visit.posted.text("name"), timezone=visit.posted.text("timezone").strip()
    )


@project.on("reset-token")
def _reset_token(visit: Visit) -> Response:
    visit.ask(accounts.reset_token)
    return visit.redirect(notice="The capture token is replaced.")


@project.on("delete-project")
def _delete_project(visit: Visit) -> Response:
    visit.ask(delete_project, confirm=visit.posted.text("confirm"))
    return visit.redirect("/", f"{visit.context.project.name} is deleted.")


@page("/settings/models")
def models(visit: Visit) -> Response:
    return visit.render(
        "settings/models.html",
        judging=visit.ask(providers.get_evaluation_config),
        keys=visit.ask_if_allowed(providers.list_provider_keys),
        spending=visit.ask(get_spending),
    )


@models.on("approval")
def _approve(visit: Visit) -> Response:
    approved = visit.posted.text("subject") == "approve"
    visit.ask(accounts.update_organization, is_ai_data_processing_approved=approved)
    return visit.redirect(notice="Approved." if approved else "The approval is withdrawn.")


@models.on("caps")
def _save_caps(visit: Visit) -> Response:
    caps = {name: visit.posted.number(name) for name in ("daily_cost_cap_usd", "daily_call_cap")}
    return _change_project(visit, **caps)


@models.on("provider-key")
def _save_provider_key(visit: Visit) -> Response:
    posted = visit.posted
    fields: Fields = {name: posted.optional(name) for name in ("base_url", "default_model", "api_version")}
    fields |= {name: text for name in ("provider", "name", "api_key") if (text := posted.optional(name))}
    if id := posted.text("subject"):
        saved = visit.ask(providers.update_provider_key, id=id, **fields)
    else:
        saved = visit.ask(providers.create_provider_key, **{"name": fields.get("provider")} | fields)
    return visit.redirect(notice=f"{saved.name} is saved.")


@models.on("validate")
def _validate(visit: Visit) -> Response:
    key = visit.ask(providers.validate_provider_key, id=visit.posted.text("subject"))
    return visit.redirect(notice=key.error_message or f"{key.name} works.")


@models.on("activate")
def _activate(visit: Visit) -> Response:
    visit.ask(providers.set_active_key, key_id=visit.posted.text("subject"))
    return visit.redirect(notice="That key is now the active one.")


@models.on("delete-provider-key")
def _delete_provider_key(visit: Visit) -> Response:
    visit.ask(providers.delete_provider_key, id=visit.posted.text("subject"))
    return visit.redirect(notice="The key is deleted.")


@page("/settings/keys")
def keys(visit: Visit) -> Response:
    return _show_keys(visit, None)


def _show_keys(visit: Visit, created: NewApiKey | None) -> Response:
    listed = visit.ask(accounts.list_api_keys, limit=1000).results
    return visit.render("settings/keys.html", keys=listed, created=created, scopes=get_args(Scope)[1:])


@keys.on("create-key")
def _create_key(visit: Visit) -> Response:
    posted = visit.posted
    scopes = _ACCESS.get(posted.text("access")) or posted.all("scopes")
    everywhere = "all_projects" in posted
    return _show_keys(
        visit,
        visit.ask(accounts.create_api_key, name=posted.text("name"), scopes=scopes, all_projects=everywhere),
    )


@keys.on("revoke")
def _revoke(visit: Visit) -> Response:
    visit.ask(accounts.revoke_api_key, id=visit.posted.text("subject"))
    return visit.redirect(notice="The key is revoked.")


@page("/settings/slack")
def slack(visit: Visit) -> Response:
    return visit.render("settings/slack.html", workspaces=visit.ask(integrations.list_integrations).results)


@slack.on("connect")
def _connect(visit: Visit) -> Response:
    added = visit.ask(integrations.create_integration, bot_token=visit.posted.text("bot_token"))
    return visit.redirect(notice=f"{added.display_name} is connected.")


@slack.on("disconnect")
def _disconnect(visit: Visit) -> Response:
    visit.ask(integrations.delete_integration, id=visit.posted.text("subject"))
    return visit.redirect(notice="The workspace is disconnected.")


@page("/settings/data")
def data(visit: Visit) -> Response:
    return _show_data(visit)


def _show_data(visit: Visit, **counted: object) -> Response:
    project, status = visit.ask(accounts.get_project), visit.ask(accounts.get_capture_status)
    return visit.render("settings/data.html", project=project, capture=status, **counted)


@data.on("retention")
def _save_retention(visit: Visit) -> Response:
    return _change_project(visit, retention_days=visit.posted.number("retention_days"))


@data.on("redaction")
def _save_redaction(visit: Visit) -> Response:
    return _change_project(visit, redaction_patterns=visit.posted.lines("redaction_patterns"))


@data.on("count")
def _count(visit: Visit) -> Response:
    return _show_data(visit, to_erase=visit.ask(erase, dry_run=True, **_whose(visit)))


@data.on("erase")
def _erase(visit: Visit) -> Response:
    erased = visit.ask(erase, **_whose(visit))
    return visit.redirect(notice=f"Erased. Events: {erased.events:,}. Results: {erased.results:,}.")


@data.on("retry-set-aside")
def _retry_set_aside(visit: Visit) -> Response:
    visit.ask(retry_set_aside)
    return visit.redirect(notice="They are back in line.")


def _whose(visit: Visit) -> Fields:
    return {"trace_id" if visit.posted.text("by") == "trace_id" else "distinct_id": visit.posted.text("id")}


@page("/settings/projects")
def projects(visit: Visit) -> Response:
    return visit.render("settings/projects.html")


@projects.on("create-project")
def _create_project(visit: Visit) -> Response:
    zone = visit.context.project.timezone
    created = visit.ask(accounts.create_project, name=visit.posted.text("name"), timezone=zone)
    return visit.redirect(f"/project/{created.id}/start", f"{created.name} is created.")
