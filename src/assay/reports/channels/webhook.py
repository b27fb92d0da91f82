"""A JSON webhook, signed as the Standard Webhooks specification describes."""

import base64
import hmac
import time

from assay.reports.channels.channel import Undeliverable
from assay.reports.channels.outbound import Outbound
from assay.reports.content import Letter
from assay.reports.recipients import WebhookRecipient


class Webhook:
    def __init__(self, outbound: Outbound) -> None:
        self._outbound = outbound

    def check(self, project_id: int, recipient: WebhookRecipient) -> None:
        _key(recipient)
        self._outbound.check(recipient.url)

    async def send(self, recipient: WebhookRecipient, letter: Letter) -> None:
        body = letter.model_dump_json().encode()
        timestamp = int(time.time())
        signature = hmac.digest(_key(recipient), f"{letter.id}.{timestamp}.".encode() + body, "sha256")
        headers = {
            "webhook-id": letter.id,
            "webhook-timestamp": str(timestamp),
            "webhook-signature": f"v1,{base64.b64encode(signature).decode()}",
        }
        await self._outbound.post(recipient.url, body, headers)


def _key(recipient: WebhookRecipient) -> bytes:
    secret = recipient.secret or ""
    if not secret.startswith("whsec_"):
        return secret.encode()
    try:
        return base64.b64decode(secret.removeprefix("whsec_"), validate=True)
    except ValueError:
        raise Undeliverable("What follows `whsec_` in a secret must be base64.") from None
