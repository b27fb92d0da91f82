"""The ways of delivering a message. A new one is a recipient model, a module here and a row below."""

from collections.abc import Mapping
from typing import Any

from assay.reports.channels.channel import Channel
from assay.reports.channels.mail import Mail
from assay.reports.channels.outbound import Outbound
from assay.reports.channels.slack import Slack, SlackApi
from assay.reports.channels.webhook import Webhook
from assay.reports.integrations import Integrations
from assay.settings import Settings

Channels = Mapping[str, Channel[Any]]


def open_channels(settings: Settings, integrations: Integrations, slack: SlackApi) -> Channels:
    """By the type of recipient."""
    outbound = Outbound(settings.allow_private_webhooks)
    return {
        "email": Mail(settings),
        "slack": Slack(slack, integrations, outbound),
        "webhook": Webhook(outbound),
    }
