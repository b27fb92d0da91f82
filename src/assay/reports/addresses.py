"""Checks recipients when they are saved, and keeps their secrets sealed."""

import base64
import secrets
from collections.abc import Sequence
from functools import cached_property

from pydantic import TypeAdapter

from assay.errors import InvalidInput
from assay.reports.channels import Channels
from assay.reports.channels.channel import Undeliverable
from assay.reports.recipients import MASK, Recipient, WebhookRecipient
from assay.store.vault import Vault

SavedRecipients = Sequence[tuple[Recipient, str]]
"""Each recipient twice: masked, as users see it, and sealed, with its secrets."""


class AddressBook:
    def __init__(self, vault: Vault, channels: Channels) -> None:
        self._vault = vault
        self._channels = channels

    def seal(
        self, project_id: int, recipients: Sequence[Recipient], known: SavedRecipients
    ) -> tuple[dict[str, str], list[Recipient]]:
        """The sealed recipients by id, and those for the reply: masked, but for a secret made just now."""
        sealed: dict[str, str] = {}
        shown: list[Recipient] = []
        for position, recipient in enumerate(recipients):
            try:
                before, kept = self._saved_as(recipient, known)
                recipient = recipient.model_copy(update={"id": before.id}) if before else recipient
                if recipient.id in sealed:
                    raise Undeliverable("It is listed twice.")
                # One that is unchanged is not checked, so that a broken recipient never blocks another edit.
                if kept and dict(recipient) == dict(before or ()):
                    sealed[recipient.id] = kept
                    for_reply = recipient
                else:
                    sealed[recipient.id], for_reply = self._seal_new(project_id, recipient, kept)
            except Undeliverable as failure:
                raise InvalidInput(
                    f"Cannot deliver to {recipient.label}. {failure}",
                    code="unusable_target",
                    attr=f"delivery_targets__{position}",
                ) from None
            shown.append(for_reply)
        return sealed, shown

    def open(self, sealed: str) -> Recipient:
        return self._adapter.validate_json(self._vault.open(sealed))

    def recipients(self, saved: SavedRecipients) -> list[tuple[Recipient, str]]:
        """One for each delivery, masked and sealed. Nobody is in it twice."""
        found: dict[str, tuple[Recipient, str]] = {}
        for masked, sealed in saved:
            try:
                for each in self.open(sealed).parts():
                    found.setdefault(
                        each.destination, (each.masked(), self._vault.seal(each.model_dump_json()))
                    )
            except InvalidInput:  # the secret key has changed, which its delivery will report
                found[sealed] = masked, sealed
        return list(found.values())

    def find(self, sealed: str, saved: SavedRecipients) -> str | None:
        """The one of the `saved` recipients that reaches the same people, sealed."""
        if not self._vault.opens(sealed):  # the secret key has changed, which its delivery will report
            return sealed
        wanted = self.open(sealed).destination
        for _, each in self.recipients(saved):
            if self._vault.opens(each) and self.open(each).destination == wanted:
                return each
        return None

    def _seal_new(self, project_id: int, recipient: Recipient, kept: str | None) -> tuple[str, Recipient]:
        if kept and isinstance(recipient, WebhookRecipient) and not recipient.secret:
            recipient = recipient.model_copy(update={"secret": MASK})  # its receiver still checks the old one
        if hidden := _masked_fields(recipient):
            before = dict(self.open(kept).masked()) if kept else {}
            if not kept or any(before.get(name) != getattr(recipient, name) for name in hidden):
                raise Undeliverable(f"`{hidden[0]}` is masked, and matches no saved target. Give it in full.")
            recipient = recipient.model_copy(update={name: getattr(self.open(kept), name) for name in hidden})
        self._channels[recipient.type].check(project_id, recipient)
        shown = recipient.masked()
        if isinstance(recipient, WebhookRecipient) and not recipient.secret:
            made = {"secret": f"whsec_{base64.b64encode(secrets.token_bytes(24)).decode()}"}
            recipient = recipient.model_copy(update=made)
            shown = shown.model_copy(update=made)
        return self._vault.seal(recipient.model_dump_json()), shown

    def _saved_as(
        self, recipient: Recipient, known: SavedRecipients
    ) -> tuple[Recipient, str] | tuple[None, None]:
        """The saved recipient of this type and id or, without an id, the only one with this destination."""
        if "id" in recipient.model_fields_set:
            found = [pair for pair in known if (pair[0].id, pair[0].type) == (recipient.id, recipient.type)]
        else:
            found = [pair for pair in known if recipient.destination in self._destinations(*pair)]
        return found[0] if len(found) == 1 else (None, None)

    def _destinations(self, masked: Recipient, sealed: str) -> list[str]:
        try:
            return [masked.destination, self.open(sealed).destination]
        except InvalidInput:  # after a change of the secret key, it must be possible to enter it anew
            return []

    @cached_property
    def _adapter(self) -> TypeAdapter[Recipient]:
        return TypeAdapter(Recipient)


def _masked_fields(recipient: Recipient) -> list[str]:
    return [name for name, value in recipient if isinstance(value, str) and value.endswith(MASK)]
