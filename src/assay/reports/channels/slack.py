"""Slack, by a bot's token or by an incoming webhook. A report is one message, so a retry repeats no part."""

import asyncio
import re
from collections.abc import Iterable, Iterator
from http.client import HTTPException
from typing import Any

import msgspec

from assay.errors import NotFound
from assay.reports.channels.channel import TIMEOUT_SECONDS, Undeliverable, waiting_on_network
from assay.reports.channels.outbound import Outbound, retry_after
from assay.reports.content import Content, Letter
from assay.reports.integrations import Integrations
from assay.reports.markup import lines_of
from assay.reports.outline import OutlinePart, TextSpan, one_line, outline, period_of
from assay.reports.recipients import SlackRecipient

Block = dict[str, Any]

_LONGEST_HEADER = 150
_LONGEST_SECTION = 3000
_LONGEST_PART = 4000
"""With six parts at most, this keeps a message readable and far from Slack's 50 blocks."""
_CUT = "… The rest is in Assay."
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})
# Slack has no escape for its formatting signs, so they are swapped for ones that look alike.
_LOOKALIKES = str.maketrans({"*": "∗", "~": "∼", "`": "ʼ"})
_PASSING_ERRORS = {"ratelimited", "rate_limited", "internal_error", "fatal_error", "service_unavailable"}
_NEW_TOKEN = "Give the integration a working bot token."
_ADVICE = {
    "not_in_channel": "Invite the bot to the channel.",
    "channel_not_found": "Check the channel's id, and invite the bot if the channel is private.",
    "is_archived": "The channel is archived.",
    "missing_scope": "Give the bot the scope chat:write.",
    **dict.fromkeys(("invalid_auth", "token_revoked", "token_expired", "account_inactive"), _NEW_TOKEN),
}


class SlackApi:
    def __init__(self, url: str) -> None:
        self._url = url.rstrip("/") + "/"

    def workspace_of(self, token: str) -> str:
        return str(self.call(token, "auth.test", {}).get("team") or "Slack")

    def call(self, token: str, method: str, arguments: dict[str, Any]) -> dict[str, Any]:
        from slack_sdk import WebClient
        from slack_sdk.errors import SlackApiError

        client = WebClient(token, self._url, TIMEOUT_SECONDS, retry_handlers=[])
        try:
            answer = client.api_call(method, json=arguments).data
        except SlackApiError as failure:
            raise _refusal(failure.response) from None
        except (OSError, HTTPException) as failure:
            reason = getattr(failure, "reason", None) or type(failure).__name__
            raise Undeliverable(f"Could not reach Slack: {reason}.", retry=True) from None
        return answer if isinstance(answer, dict) else {}


class Slack:
    def __init__(self, api: SlackApi, integrations: Integrations, outbound: Outbound) -> None:
        self._api = api
        self._integrations = integrations
        self._outbound = outbound

    def check(self, project_id: int, recipient: SlackRecipient) -> None:
        if recipient.webhook_url:
            self._outbound.check(recipient.webhook_url)
        else:
            self._token(project_id, recipient)

    async def send(self, recipient: SlackRecipient, letter: Letter) -> None:
        message = slack_message(letter.content)
        if recipient.webhook_url:
            return await self._outbound.post(recipient.webhook_url, msgspec.json.encode(message), {})
        token = await asyncio.to_thread(self._token, letter.project_id, recipient)
        message["channel"] = str(recipient.channel).partition("|")[0]  # PostHog's clients write `id|#name`
        message["metadata"] = {"event_type": f"assay_{letter.type}", "event_payload": {"id": letter.id}}
        await waiting_on_network(lambda: self._api.call(token, "chat.postMessage", message))
        return None

    def _token(self, project_id: int, recipient: SlackRecipient) -> str:
        try:
            return self._integrations.token(project_id, recipient.integration_id or 0)
        except NotFound as failure:
            raise Undeliverable(failure.detail) from None


def slack_message(content: Content) -> dict[str, Any]:
    subject = f"{one_line(content.evaluation_name, 80)}: {one_line(content.title)}"
    header = _cut(subject.translate(_ENTITIES), _LONGEST_HEADER)
    footer = " · ".join(
        filter(None, [period_of(content), _mrkdwn(TextSpan("Open in Assay", url=content.url))])
    )
    return {
        "text": header,
        "mrkdwn": False,
        "parse": "none",
        "unfurl_links": False,
        "unfurl_media": False,
        "blocks": [
            {"type": "header", "text": {"type": "plain_text", "text": header, "emoji": False}},
            *(block for part in outline(content) for block in _sections(part)),
            {"type": "context", "elements": [_text(footer)]},
        ],
    }


def _sections(part: OutlinePart) -> Iterator[Block]:
    text = f"*{part.title}*"
    for line in _within(lines_of(part, _mrkdwn, "• "), _LONGEST_PART):
        if len(text) + len(line) >= _LONGEST_SECTION:
            yield {"type": "section", "text": _text(text)}
            text = ""
        text = f"{text}\n{line}".lstrip()
    if text:
        yield {"type": "section", "text": _text(text)}


def _within(lines: Iterable[str], room: int) -> Iterator[str]:
    for line in (_cut(line, _LONGEST_SECTION - 1) for line in lines):
        if (room := room - len(line)) < 0:
            yield _CUT
            return
        yield line


def _cut(text: str, limit: int) -> str:
    """Never inside an entity or a link."""
    return text if len(text) <= limit else re.sub(r"&\w*$|<[^>]*$", "", text[: limit - 1]) + "…"


def _text(mrkdwn: str) -> Block:
    # Without `verbatim`, Slack would turn @here and bare addresses into mentions and links.
    return {"type": "mrkdwn", "text": mrkdwn, "verbatim": True}


def _mrkdwn(span: TextSpan) -> str:
    text = re.sub(r"(?<![^\W_])_", "ˍ", span.text.translate(_ENTITIES | _LOOKALIKES))
    if span.url:
        return f"<{span.url}|{text}>"
    return f"*{text}*" if span.strong else text


def _refusal(response: Any) -> Undeliverable:
    """`response` is the SDK's, or its raw form where the body was no JSON."""
    if isinstance(response, dict):
        status = response["status"]
        headers = response["headers"]
        error = "no JSON"
    else:
        status = response.status_code
        headers = response.headers
        error = str(response.get("error"))[:60]
    asked = next((value for name, value in headers.items() if name.lower() == "retry-after"), None)
    return Undeliverable(
        f"Slack answered {error if status == 200 else status}. {_ADVICE.get(error, '')}".strip(),
        retry=status == 429 or status >= 500 or error in _PASSING_ERRORS,
        wait_seconds=retry_after(asked),
    )
