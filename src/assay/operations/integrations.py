"""The Slack workspaces that reports and alerts can post to."""

from typing import Annotated, Literal

from pydantic import AliasChoices, Field, StringConstraints

from assay.errors import InvalidInput
from assay.model import Editable, Model
from assay.operations.context import Context
from assay.operations.operation import operation
from assay.operations.reports import READ, WRITE
from assay.operations.requests import Page, Paged, page_of
from assay.reports.channels.channel import Undeliverable
from assay.reports.integrations import Integration
from assay.reports.recipients import SlackRecipient
from assay.store.accounts.projects import Name

BotToken = Annotated[str, StringConstraints(strip_whitespace=True, max_length=500, pattern=r"^[!-~]+$")]
_TOKEN_NAMES = AliasChoices("bot_token", "token")
_NAME_NAMES = AliasChoices("display_name", "name")


@operation("GET integrations/", scope=READ, tool="integrations-list")
def list_integrations(context: Context, request: Paged) -> Page[Integration]:
    """List the project's Slack workspaces. A Slack target of a report or alert names one by its `id`."""
    return page_of(context.services.reporting.integrations.all(context.project.id), request)


class NewIntegration(Model):
    kind: Literal["slack"] = "slack"
    bot_token: BotToken = Field(validation_alias=_TOKEN_NAMES)
    """Of a Slack app with the scope chat:write. It begins with xoxb-, and is never shown again."""
    display_name: Name | None = Field(None, validation_alias=_NAME_NAMES)
    """The default is the workspace's name."""


@operation("POST integrations/", scope=WRITE, status=201)
def create_integration(context: Context, request: NewIntegration) -> Integration:
    """Connect a Slack workspace. The token is tried first, and stored encrypted."""
    workspace = _workspace_of(context, request.bot_token)
    return context.services.reporting.integrations.create(
        context.project.id, request.display_name or workspace, request.bot_token, context.key.name
    )


class OfIntegration(Model):
    id: int


class UpdateIntegration(OfIntegration, Editable):
    read_only = frozenset({"kind", "created_by", "created_at"})

    bot_token: BotToken | None = Field(None, validation_alias=_TOKEN_NAMES)
    display_name: Name | None = Field(None, validation_alias=_NAME_NAMES)


@operation("PATCH integrations/{id}/", scope=WRITE)
def update_integration(context: Context, request: UpdateIntegration) -> Integration:
    """Rename an integration, or replace its token."""
    if request.bot_token:
        _workspace_of(context, request.bot_token)
    return context.services.reporting.integrations.update(
        context.project.id, request.id, request.display_name, request.bot_token
    )


@operation("DELETE integrations/{id}/", scope=WRITE, status=204)
def delete_integration(context: Context, request: OfIntegration) -> None:
    """Disconnect a workspace that no enabled report or alert posts to."""
    reporting = context.services.reporting
    for source in reporting.subscriptions(context.project.id):
        targets = source.delivery_targets
        if any(isinstance(each, SlackRecipient) and each.integration_id == request.id for each in targets):
            raise InvalidInput(
                f"The report or alert {source.name or source.id} posts through it. Remove that target first.",
                code="in_use",
            )
    reporting.integrations.delete(context.project.id, request.id)


def _workspace_of(context: Context, token: str) -> str:
    try:
        return context.services.reporting.slack.workspace_of(token)
    except Undeliverable as failure:
        raise InvalidInput(f"The token could not be confirmed. {failure}", attr="bot_token") from None
